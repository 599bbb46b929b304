"""How a search chooses, ranks and carries on, with scores from a formula."""

import csv
import json
import math
from collections import Counter
from itertools import count
from statistics import median

import optuna
import pytest

import tiltyard
from tests.experiments.scripted import Killed, Scripted
from tiltyard.config.loading import load_settings, read_raw_config
from tiltyard.errors import ConfigError, RunError
from tiltyard.experiments.jobs import Progress
from tiltyard.experiments.search import run_search
from tiltyard.experiments.space import Space

RATE = "hyperparameters.learning_rate"
RATES = {RATE: {"low": 1e-6, "high": 1, "log": True}}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config(**search):
    search = {"method": "grid", "parameters": {"time_horizon": [1, 2, 3, 4]}, "reruns": 0} | search
    return {"behaviors": {"A": {}}, "env_settings": {"env_path": "game:ball"}, "search": search}


def search(flags=(), **settings):
    return tiltyard.search(config(**settings), quiet=True, **{"seed": 1} | dict(flags))


def horizon(settings):
    return float(settings.behaviors["A"].time_horizon)


def closeness(settings):
    return 9 - abs(math.log10(settings.behaviors["A"].hyperparameters.learning_rate) + 3)


def ranking(result):
    return json.loads((result.folder / "search.json").read_text())["trials"]


def test_a_lucky_trial_loses_on_fresh_seeds(monkeypatch, tmp_path):
    def score(settings):
        is_lucky = settings.checkpoint_settings.run_id == "ppo_01"
        return horizon(settings) + 10 * is_lucky + settings.env_settings.seed % 3 / 10

    executor = Scripted(monkeypatch, score, slots=2)
    result = search({"export_path": "Assets", "base_port": 6000, "num_envs": 4}, reruns=3)

    assert (result.winner, result.parameters) == ("ppo_03", {"time_horizon": 4})
    assert result.score == pytest.approx(4.1)
    assert [each["run_id"] for each in ranking(result)] == ["ppo_03", "ppo_02", "ppo_01", "ppo_00"]
    seeds = [each.env_settings.seed for each in executor.started]
    assert seeds[:4] == [1, 5, 9, 13]
    assert set(Counter(seeds[4:]).values()) == {3}
    assert not set(seeds[:4]) & set(seeds[4:])
    assert {each.env_settings.base_port for each in executor.started} == {6000, 6004}

    best = load_settings(result.config)
    assert (horizon(best), best.search, best.env_settings.env_path) == (4, None, "game:ball")
    for folder in (result.folder, tmp_path / "Assets"):
        assert (folder / "A.onnx").read_text() == "ppo_03-0"  # whose seed adds 0.2


def test_a_crashed_trial_is_failed_and_beats_no_negative_score(monkeypatch):
    outcomes = {1: "failed", 2: -7.0, 3: "lost", 4: None}
    executor = Scripted(monkeypatch, lambda settings: outcomes[horizon(settings)])
    result = search()
    assert (result.winner, result.score) == ("ppo_01", -7)
    assert [each["state"] for each in ranking(result)] == ["complete", *["failed"] * 3]
    assert Counter(executor.ended) == {"ppo_00": 1, "ppo_01": 1, "ppo_02": 3, "ppo_03": 1}

    executor = Scripted(monkeypatch, horizon)  # the cause has been put right
    assert [each["score"] for each in ranking(search())] == [4, 3, 1, -7]
    assert executor.ended == ["ppo_00", "ppo_02", "ppo_03"]


def test_a_trial_that_is_lost_again_before_its_next_update_still_resumes(monkeypatch):
    executor, updates = Scripted(monkeypatch, lambda settings: "lost"), iter([True, False, False])
    monkeypatch.setattr(
        "tests.experiments.scripted.Progress", lambda *fields: Progress(*fields, next(updates))
    )
    with pytest.raises(RunError):
        search(parameters={"time_horizon": [1]})
    resumes = [each.checkpoint_settings.resume_if_exists for each in executor.started]
    assert resumes == [False, True, True]


def test_a_fault_that_all_trials_share_ends_the_search_and_can_be_corrected(monkeypatch):
    Scripted(monkeypatch, lambda settings: "failed")
    with pytest.raises(RunError, match="first 3 trials all failed"):
        search({"env": "game:bal"})
    Scripted(monkeypatch, horizon)
    assert search().winner == "ppo_03"


def test_a_lower_score_can_be_the_better(monkeypatch):
    executor = Scripted(monkeypatch, horizon)
    assert search(objective={"stat": "Lap time", "minimize": True}, reruns=1).winner == "ppo_00"
    assert executor.started[0].behaviors["A"].objective.stat == "Lap time"


@pytest.mark.parametrize("method", ["grid", "bayesian"])
def test_killed_again_and_again_every_run_finishes_exactly_once(monkeypatch, method):
    ended, resumed, flags = [], 0, {"force": True, "timestamp": method == "grid"}
    for attempt in count():
        executor = Scripted(monkeypatch, horizon, slots=2, kill_at=3 + 5 * attempt)
        try:
            result = search(flags, method=method, trials=4, reruns=2, finalists=2, prune=False)
            break
        except Killed:
            with open("results/ppo_search/study.log", "ab") as journal:  # noqa: PTH123
                journal.write(b'{"op_code": 4, "wor')
        finally:
            ended += executor.ended
            resumed += sum(each.checkpoint_settings.resume_if_exists for each in executor.started)
    assert attempt > 5
    assert resumed > 5
    assert len(ended) == len(set(ended)) == 4 + 2 * 2
    assert [each["state"] for each in ranking(result)] == ["complete"] * 4


def test_with_many_jobs_at_once_each_point_runs_exactly_once(monkeypatch):
    executor = Scripted(monkeypatch, horizon, slots=32)
    search(parameters={"time_horizon": list(range(1, 35))})
    assert sorted(map(horizon, executor.started)) == list(range(1, 35))


def test_optuna_itself_can_read_the_study_meanwhile(monkeypatch):
    seen = []

    def score(settings):
        backend = optuna.storages.journal.JournalFileBackend("results/ppo_search/study.log")
        study = optuna.load_study(study_name=None, storage=optuna.storages.JournalStorage(backend))
        seen.append([(each.params["time_horizon"], each.value) for each in study.trials])
        return horizon(settings)

    Scripted(monkeypatch, score)
    search()
    assert seen[2] == [(1, 1), (2, 2), (3, None)]


def test_guided_trials_close_in_where_random_ones_do_not(monkeypatch):
    def late_scores(method):
        executor = Scripted(monkeypatch, closeness)
        search({"run_id": method}, method=method, parameters=RATES, trials=30, prune=False)
        return median(map(closeness, executor.started[15:]))

    # Random draws miss by 1.5 powers of ten, at the median.
    assert late_scores("bayesian") > 8 > late_scores("random")


def test_hopeless_trials_are_pruned_and_the_best_never_is(monkeypatch):
    executor = Scripted(monkeypatch, closeness)
    trials = ranking(search(method="random", parameters=RATES, trials=20))
    assert Counter(each["state"] for each in trials)["pruned"] >= 8
    assert trials[0]["score"] == max(map(closeness, executor.started))
    assert executor.polls < 0.7 * 20 * 22


def test_more_trials_carry_on_the_numbering_and_repeat_no_draw(monkeypatch):
    executor = Scripted(monkeypatch, closeness)
    settings = {"method": "random", "parameters": RATES, "prune": False}
    search(trials=2, **settings)
    search(trials=3, **settings)
    run_search(
        Space(read_raw_config(config(trials=2, **settings), seed=1)), extend=True, quiet=True
    )
    assert executor.ended == [f"ppo_0{index}" for index in range(5)]
    assert len(set(map(closeness, executor.started))) == 5


def test_results_from_elsewhere_compete_and_are_loaded_once(monkeypatch, caplog):
    Scripted(monkeypatch, closeness)
    space = Space(read_raw_config(config(method="bayesian", parameters=RATES, trials=2), seed=1))
    known = [({RATE: 1e-3}, 9.0), ({RATE: 50}, 99.0), ({"other": 1}, 99.0)]
    for _ in range(2):
        result = run_search(space, known=known, quiet=True)
    assert (result.parameters, len(ranking(result))) == ({RATE: 1e-3}, 3)
    assert "2 earlier results lie outside" in caplog.text


def test_another_search_or_run_is_never_overwritten_unasked(monkeypatch, tmp_path):
    Scripted(monkeypatch, horizon)
    search()
    other = {"parameters": {"time_horizon": [5, 6]}}
    with pytest.raises(RunError, match="holds a search with other settings"):
        search(**other)
    assert search({"force": True}, **other).score == 6
    assert len(list(tmp_path.glob("results/ppo_search/earlier-*/ranking.csv"))) == 1

    (tmp_path / "results" / "ppo_00").rename(tmp_path / "results" / "mine_00")
    with pytest.raises(RunError, match="mine_00 already holds a run"):
        search({"run_id": "mine"})


def test_a_ranking_that_is_open_in_a_spreadsheet_costs_nothing(monkeypatch, tmp_path, hold, log):
    (folder := tmp_path / "results/ppo_search").mkdir(parents=True)
    for name in ("ranking.csv", "A.onnx"):
        (folder / name).write_text("old")
        hold(folder / name)
    Scripted(monkeypatch, horizon)
    assert horizon(load_settings(search().config)) == 4
    assert "ppo_03" in (folder / "ranking.pending.csv").read_text(encoding="utf-8")
    assert (folder / "A.pending.onnx").read_text() == "ppo_03"
    assert "ranking.pending.csv. Close that program" in log.text

    assert search({"force": True}, parameters={"time_horizon": [7, 6]}).winner == "ppo_00"
    assert (folder / "A.pending.onnx").read_text() == "ppo_00"
    assert [x.read_text() for x in folder.glob("earlier-*/A.pending.onnx")] == ["ppo_03"]


def test_the_csv_keeps_text_as_text_and_numbers_as_numbers(monkeypatch):
    Scripted(monkeypatch, lambda settings: -1.5)
    widths = {"network_settings.hidden_units": [[8, 4]], "init_path": ["=cmd()"]}
    result = search({"run_id": "@a"}, parameters=widths)
    with (result.folder / "ranking.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert [row[key] for key in ("run_id", "score", *widths)] == [
        "'@a_00",
        "-1.5",
        "[8, 4]",
        "'=cmd()",
    ]


def test_the_editor_serves_one_trial_at_a_time(monkeypatch):
    Scripted(monkeypatch, horizon, slots=2)
    with pytest.raises(ConfigError, match="only one Editor"):
        tiltyard.search(config() | {"env_settings": {}}, quiet=True)


def test_a_point_that_is_drawn_again_is_only_one_finalist(monkeypatch):
    executor = Scripted(monkeypatch, horizon)
    search(method="random", trials=20, prune=False, reruns=1)
    assert [horizon(each) for each in executor.started[:20]].count(4) > 1
    assert [horizon(each) for each in executor.started[20:]] == [4, 3, 2]


def test_a_finalist_does_not_win_on_the_seeds_that_it_survived(monkeypatch, capsys):
    def score(settings):
        return "failed" if settings.checkpoint_settings.run_id == "ppo_03-1" else horizon(settings)

    Scripted(monkeypatch, score)
    assert tiltyard.search(config(reruns=2)).winner == "ppo_02"
    assert "ppo_03 failed on 1 of its fresh seeds" in capsys.readouterr().out
    Scripted(monkeypatch, horizon)
    assert search(reruns=2).winner == "ppo_03"


def test_a_rerun_does_not_overwrite_the_users_own_run(monkeypatch, tmp_path):
    Scripted(monkeypatch, horizon)
    search()
    (own := tmp_path / "results/ppo_03-0").mkdir()  # as `--run-id ppo_03 --num-runs 5` would
    (own / "configuration.yaml").touch()
    with pytest.raises(RunError, match="ppo_03-0 already holds a run"):
        search(reruns=1)


def test_a_search_is_unfinished_until_its_results_are_written(monkeypatch, tmp_path):
    executor, flags = Scripted(monkeypatch, horizon), {"timestamp": True, "export_path": "Assets"}
    (obstacle := tmp_path / "results/ppo_search/ranking.csv").mkdir(parents=True)
    with pytest.raises(RunError, match=r"ranking\.csv"):
        search(flags)
    obstacle.rmdir()
    search(flags)
    assert len(executor.started) == 4
    assert (tmp_path / "Assets/A.onnx").is_file()


def test_a_wrong_index_leaves_the_earlier_search_in_place(monkeypatch):
    Scripted(monkeypatch, horizon)
    result = search()
    with pytest.raises(ConfigError, match="no grid point 5"):
        run_search(Space(read_raw_config(config(), timestamp=True)), first_index=5, quiet=True)
    assert result.config.is_file()


def test_scores_under_another_time_limit_do_not_compare(monkeypatch):
    Scripted(monkeypatch, horizon)
    search({"time_limit": 60})
    with pytest.raises(RunError, match="other settings"):
        search({"time_limit": 600})


def test_resuming_without_a_config_says_how_a_search_carries_on():
    with pytest.raises(ConfigError, match="run the same command again, with its config"):
        tiltyard.search(None, resume=True)


def test_a_trial_killed_before_its_first_update_is_not_resumed(monkeypatch):
    monkeypatch.setattr(
        "tests.experiments.scripted.Progress", lambda *fields: Progress(*fields, has_begun=False)
    )
    Scripted(monkeypatch, lambda settings: 1.0, kill_at=3)
    with pytest.raises(Killed):
        tiltyard.search(config(), quiet=True)
    executor = Scripted(monkeypatch, lambda settings: 1.0)
    tiltyard.search(config(), quiet=True)
    start = executor.started[0].checkpoint_settings
    assert (start.force, start.resume_if_exists) == (True, False)


@pytest.mark.parametrize("flags", [{}, {"max_steps": 1000}, {"time_limit": "1m"}])
def test_it_warns_if_auto_has_no_budget(monkeypatch, log, flags):
    monkeypatch.setattr("tiltyard.experiments.search.open_executor", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tiltyard.search(env="game:ball", quiet=True, **flags)
    assert ("add --max-steps" in log.text) == (not flags)
