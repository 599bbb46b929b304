"""`tiltyard.report` and its command."""

import html
import math
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tiltyard
from tests.reports.folders import trial, write_run, write_search, write_seeds, write_state
from tests.training.synthetic import small
from tiltyard.cli.main import main
from tiltyard.reports.history import read_history
from tiltyard.runs.reporting.statistics import ELO, GROUP_REWARD, REWARD


def words(page):
    text = re.sub("<style.*?</style>|<wbr>", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split())


def test_a_real_run_that_was_resumed(tmp_path):
    options = {"env": "game:ball", "run_id": "a", "results_dir": str(tmp_path), "quiet": True}
    for steps in (600, 1200):
        config = {"behaviors": {"3DBall": small(max_steps=steps, summary_freq=300)}}
        tiltyard.train(config, seed=1, resume=steps > 600, **options)
    page = tiltyard.report("a", results_dir=tmp_path)
    assert page == tmp_path / "a/report.html"
    for part in ("Steps 1200", "Reward by time", "Entropy", "Value Loss", "Where the time went"):
        assert part in words(page)


def test_a_short_run_has_a_curve_up_to_its_last_step(tmp_path):
    config = {"behaviors": {"3DBall": small(max_steps=1500, summary_freq=1000)}}
    run = tiltyard.train(config, env="game:ball", results_dir=tmp_path, seed=1, quiet=True)
    last = run.behaviors["3DBall"].steps
    series = read_history(run.folder.glob("3DBall/events.*")).series
    assert len(series[REWARD].steps) >= 10
    assert series[REWARD].steps[-1] > 1400
    assert series["Policy/Entropy"].steps.tolist() == [1000, last]
    summaries = EventAccumulator(str(run.folder / "3DBall")).Reload().Scalars(REWARD)
    assert [each.step for each in summaries] == [1000, last]
    means = [each.value for each in summaries]
    assert series[REWARD].values.mean() == pytest.approx(np.mean(means), rel=0.2)


def test_a_crashed_run_shows_its_error_but_no_secret(tmp_path):
    write_state(tmp_path / "early", "failed", error="It has no level. Its token=made-up")
    late = write_run(tmp_path / "late")
    write_state(late, "running", pid=2**31 - 1, behaviors={"Ball": {"steps": 3100}})
    text = words(tiltyard.report(tmp_path))
    assert "early failed. It has no level. Its token=REDACTED It has no trained model" in text
    assert "late failed at step 3,100. It was killed" in text
    assert "no statistics" not in text


def test_a_run_in_progress_is_not_said_to_have_ended(tmp_path):
    write_run(tmp_path, [*range(10), *[10] * 30])
    assert "levelled off by the end" in words(tiltyard.report(write_state(tmp_path)))
    text = words(tiltyard.report(write_state(tmp_path, "running")))
    assert "is still running" in text
    assert "It has been level of late." in text
    assert "the end" not in text


def test_a_page_shows_no_secret(tmp_path):
    for name in "a", "b":
        write_run(tmp_path / name, env_settings={"env_args": ["size=4", f"token=made-up-{name}"]})
    error = "It failed to start with the options {'token': 'made-up-c'}"
    write_search(tmp_path, {}, [trial("c", None, {}, state="failed", error=error)])
    alone, together = (words(tiltyard.report(each)) for each in (tmp_path / "a", tmp_path))
    assert "made-up" not in alone + together
    assert alone.count('["size=4", "token=REDACTED"]') == 1
    assert together.count("token=REDACTED") == 2  # the runs are not taken for seeds
    assert "{'token': REDACTED}" in together


def test_the_command_prints_the_path_and_needs_no_torch(tmp_path):
    write_run(tmp_path / "results/a")
    script = "import sys, tiltyard.cli.main as m; m.main(); sys.exit('torch' in sys.modules)"
    command = [sys.executable, "-c", script, "report", "a", "-o", "page.html"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "page.html\n"
    assert "Reward went from 1 to 3." in words(tmp_path / "page.html")


def test_errors(tmp_path, capsys):
    assert main(["report", "a\x1b[2J", "--results-dir", str(tmp_path)]) == 1
    assert r"no run called 'a\x1b[2J'" in capsys.readouterr().err
    with pytest.raises(tiltyard.RunError, match="Name a run"):
        tiltyard.report()
    (tmp_path / "a/run_logs").mkdir(parents=True)
    (tmp_path / "file").touch()
    with pytest.raises(tiltyard.RunError, match="with -o"):
        tiltyard.report(tmp_path / "a", output=tmp_path / "file/page.html")


def test_the_output_may_be_a_new_folder_but_not_a_model(tmp_path):
    write_run(run := tmp_path / "a")
    (model := run / "Ball.onnx").write_bytes(b"weights")
    with pytest.raises(tiltyard.RunError, match="would replace"):
        tiltyard.report(run, output=model)
    assert model.read_bytes() == b"weights"
    assert tiltyard.report(run, output=f"{tmp_path}/new/") == tmp_path / "new/report.html"


def test_seeds_are_merged_and_differences_are_shown(tmp_path):
    for seed, end in enumerate([4, 8]):
        write_run(tmp_path / f"a-{seed}", [0, end], own={"beta": 0.5}, env_settings={"seed": seed})
    write_seeds(tmp_path / "a-0", tmp_path / "a-1")
    write_run(tmp_path / "b", [0, 5], own={"beta": 0.25})
    page = tiltyard.report("a", "b", "b", results_dir=tmp_path)
    assert page == tmp_path / "report.html"
    assert "a 2 seeds 6 seeds from 4 to 8 2000 20 s 100 b 5 2000" in words(page)
    assert "Setting a b beta 0.5 0.25 Settings in common" in words(page)
    assert page.read_text(encoding="utf-8").count("fill-opacity: 0.16") == 2  # by step and by time


def test_each_behavior_is_judged_on_its_own_measure(tmp_path):
    write_run(tmp_path, behavior="Duel", also={ELO: 1300})
    write_run(tmp_path, behavior="Team", also={GROUP_REWARD: 7})
    behaviors = {name: {"trainer_type": "ppo"} for name in ("Duel", "Team", "Solo")}
    write_run(tmp_path, behavior="Solo", also={GROUP_REWARD: 0}, behaviors=behaviors)
    text = words(tiltyard.report(tmp_path))
    for headline in ("Duel ELO stayed at 1,300", "Team Group reward stayed", "Solo Reward went"):
        assert headline in text


def test_lessons_and_game_statistics(tmp_path):
    lessons = {"Environment/Lesson Number/height": 0, "Environment/Lesson Number/fixed": 0}
    curriculum = {"height": {"curriculum": [{"name": "low"}, {"name": "high"}]}}
    write_run(tmp_path, also=lessons | {"Coins/Gold": 2}, environment_parameters=curriculum)
    text = words(tiltyard.report(tmp_path))
    assert "Lesson of height" in text
    assert "Statistics from the game Coins/Gold" in text
    assert "fixed" not in text


def test_unfinished_and_damaged_runs_get_notes(tmp_path):
    (tmp_path / "new/run_logs").mkdir(parents=True)
    (write_run(tmp_path / "killed", [1, math.nan]) / "run_logs/timers.json").unlink()
    write_search(tmp_path, {}, []).write_text('{"format": 2}')
    text = words(tiltyard.report(tmp_path))
    for note in ("new has no statistics", "killed has no timers.json", "NaN", "upgrade Tiltyard"):
        assert note in text
    assert "Reward was 1 in the only summary" in text
    with pytest.raises(tiltyard.RunError, match=r"search\.json \(format"):
        tiltyard.report("tune", results_dir=tmp_path)


def test_a_search_with_no_trials_yet(tmp_path):
    write_search(tmp_path, {"x": {"low": 0, "high": 1}}, [])
    assert "There is no winner" in words(tiltyard.report("tune", results_dir=tmp_path))


def test_a_large_search_makes_a_small_page(tmp_path):
    trials = [trial(f"tune_{n}", -n, {"h.rate": 1e-5 * (n + 1)}) for n in range(2000)]
    reruns = [{"run_id": "tune_0-0", "score": -1}, {"run_id": "tune_0-1", "score": -3}]
    trials[0] |= {"reruns": reruns, "rerun_mean": -2, "rerun_interval": [-3, -1]}
    trials[1] |= {"rerun_mean": -4, "rerun_interval": [-6, -2.5]}
    trials[5] |= {"state": "failed", "score": math.nan, "error": "The game crashed."}
    write_search(tmp_path, {"h.rate": {"low": 1e-5, "high": 1, "log": True}}, trials)
    for n in (0, *range(2, 9)):
        write_run(tmp_path / f"tune_{n}", own={"rate": n})
    write_run(tmp_path / "tune_0-1", own={"rate": 0})

    page = tiltyard.report(tmp_path)
    text = words(page)
    assert "tune_0 ranks first, with a mean score of -2 over 2 fresh seeds." in text
    assert "overlap those of tune_1" in text
    assert "tune_5 failed The game crashed." in text
    assert "search.json lists the other 1800" in text
    assert "Setting tune_0 tune_2 tune_3 tune_4 rate 0 2 3 4" in text
    assert page.stat().st_size < 200_000


def test_a_long_run_makes_a_small_page_whatever_the_matplotlibrc(tmp_path):
    write_run(tmp_path, np.random.default_rng(0).normal(size=10_000))
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        page = tiltyard.report(tmp_path)
    assert "10M steps" in words(page)
    assert "hours of training" in words(page)
    assert page.stat().st_size < 50_000


def test_of_many_runs_the_best_are_charted(tmp_path):
    for n in range(10):
        write_run(tmp_path / f"r{n}", [n], own={"n": n})
    text = words(tiltyard.report(tmp_path))
    assert "n 2 3 4 5 6 7 8 9 " in text
    assert "leave out the lowest 2 rows" in text
