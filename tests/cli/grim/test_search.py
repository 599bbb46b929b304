import json
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.training.synthetic import small
from tiltyard.cli.grim import search, searches
from tiltyard.cli.main import main as tiltyard
from tiltyard.config.files.reader import read_file
from tiltyard.config.legacy.grimagents import read_search
from tiltyard.config.loading import load_settings
from tiltyard.experiments import search as searching
from tiltyard.experiments.jobs import JobResult
from tiltyard.experiments.space import Space

PLAYER = str(Path(sys.executable).parent / "tiltyard-player")
GAME = {"--env": "game:ball", "--seed": 1}
RATE, BATCH = "hyperparameters.learning_rate", "hyperparameters.batch_size"


@pytest.fixture
def searching_over(project):
    def write(parameters, keys=GAME, **others):
        section = {"behavior_name": "3DBall", "search_parameters": parameters, "finalists": 0}
        return project(keys, **section | others)

    return write


class Killed(BaseException):
    """Ends a search at once, as a kill would."""


class MockTrainer:
    """An executor whose runs take no time, and score their learning rate."""

    slots = 1

    def __init__(self):
        self.names, self.rates, self.events = [], [], {}

    def start(self, job, slot):
        self.names.append(job.name)
        self.rates.append(job.settings["behaviors"]["3DBall"]["hyperparameters"]["learning_rate"])
        event = self.events.pop(job.name, lambda: None)
        self._result = event() or JobResult(job.name, "finished", self.rates[-1])

    def poll(self, seconds):
        return self._result

    def stop(self, slot):
        pass

    def close(self):
        pass


@pytest.fixture
def trainer(monkeypatch):
    mock = MockTrainer()
    monkeypatch.setattr(searching, "open_executor", lambda settings, slots: mock)
    return mock


def logged():
    files = sorted(Path("config/ball_bayes").glob("ball_*.json"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_the_real_3dball_files_run_as_a_search_against_a_player(shared):
    real, folder = shared / "real-files/configs/grimagents", Path("grim-agents/etc")
    folder.mkdir(parents=True)
    (folder / "3DBall.yaml").write_text((real / "3DBall.yaml").read_text().replace("500000", "600"))
    shutil.copyfile(real / "3DBall_grimagents.json", "3DBall.json")
    arguments = ["3DBall.json", "--resume", "63", "--seed", "1", "--env", PLAYER]
    assert search.main([*arguments, "--env-args", "game:ball"]) == 0

    (trial,) = json.loads(Path("results/3DBall_search/search.json").read_text())["trials"]
    assert trial["state"] == "complete"
    assert re.fullmatch(r"3DBall_63-\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d", trial["run_id"])
    run = Path("results", trial["run_id"])
    settings = load_settings(run / "configuration.yaml")
    behavior = settings.behaviors["3DBall"]
    assert (behavior.hyperparameters.buffer_size, behavior.time_horizon) == (51200, 2048)
    assert list(settings.environment_parameters) == ["mass", "gravity", "scale"]
    exported = Path("Project/Assets/ML-Agents/Examples/3DBall/TFModels/3DBall.onnx")
    assert exported.read_bytes() == (run / "3DBall.onnx").read_bytes()
    assert [file.name for file in folder.iterdir()] == ["3DBall.yaml"]


def test_the_real_template_loads_despite_its_trailing_comma(shared, capsys):
    template = shared / "real-files/configs/grimagents/Template_grimagents.json"
    assert search.main([str(template), "--search-count"]) == 1
    assert "Template_grimagents.json:2: trainer-config-path is empty" in capsys.readouterr().err

    filled = template.read_text().replace('""', '"config/ball.yaml"', 1)
    Path("game.json").write_text(filled.replace("BEHAVIOR_NAME", "3DBall"))
    assert search.main(["game.json", "--search-count"]) == 0
    output = capsys.readouterr()
    assert output.out == f"{2**12}\n"
    assert "game.json:37: network_settings.memory.memory_size is left out" in output.err
    steps = Space(read_search("game.json", "random")).axes["max_steps"]
    assert (steps.low, steps.high, steps.integer) == (500_000, 10_000_000, True)


def test_a_grid_runs_in_order_from_the_index_given(searching_over, trainer, capsys):
    file = searching_over({BATCH: [8, 16], RATE: [0.3, 0.1, 0.2]})
    assert search.main([file, "--resume", "7"]) == 1
    assert "no grid point 7" in capsys.readouterr().err
    assert search.main([file, "--resume", "2"]) == 0
    assert trainer.names == ["ball_02", "ball_03", "ball_04", "ball_05"]
    assert trainer.rates == [0.2, 0.3, 0.1, 0.2]
    assert "The winner is ball_03" in Path("logs/grimagents.log").read_text()


def test_zero_launches_nothing(searching_over, trainer):
    file = searching_over({RATE: [0.1, 0.2]})
    assert search.main([file, "--export-index", "0"]) == search.main([file, "-r", "0"]) == 0
    assert trainer.names == []
    assert Path("config/search_config.yaml").is_file()


def test_an_exported_point_is_a_whole_config_in_the_users_order(searching_over, capsys):
    file = searching_over({BATCH: [8, 32], "hyperparameters.buffer_size_multiple": [3, 5]})
    assert search.main([file, "--export-index", "2"]) == 0
    exported = Path("config/search_config.yaml")
    sizes = load_settings(exported).behaviors["3DBall"].hyperparameters
    assert (sizes.batch_size, sizes.buffer_size) == (32, 96)
    assert list(read_file(exported)[0]["behaviors"]["3DBall"])[:5] == list(small())

    assert search.main([file, "--export-index", "4"]) == 1
    assert "they run from 0 to 3" in capsys.readouterr().err
    searching_over({BATCH: [8]}, {"trainer-config-path": str(exported)})
    assert search.main([file, "--export-index", "0"]) == 1
    assert "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "values", "random", "bayesian"),
    [
        (BATCH, [64, 8, 16], (8, 64, True), (8, 64, True)),
        (BATCH, [7.5, "1e2"], (8, 100, True), (8, 100, True)),
        (RATE, ["1e-4", 1], (1e-4, 1, False), (1e-4, 1, False)),
        ("reward_signals.extrinsic.strength", [1, 3], (1, 3, True), (1, 3, False)),
        ("buffer_size_multiple", [2.0, 4], (2, 4, False), (2, 4, True)),
        (RATE, [0.5], (0.5,), (0.5,)),
        ("network_settings.normalize", [True, False], (True, False), (True, False)),
        (RATE, {"low": 0.1, "high": 0.2}, (0.1, 0.2, False), (0.1, 0.2, False)),
    ],
)
def test_lists_become_ranges(searching_over, path, values, random, bayesian):
    file = searching_over({path: values})
    for method, expected in (("random", random), ("bayesian", bayesian)):
        (axis,) = Space(read_search(file, method)).axes.values()
        assert (axis.choices or (axis.low, axis.high, axis.integer)) == expected
        assert not axis.log


def test_the_older_spelling_with_a_flat_trainer_file(project):
    flat = {"default": {"trainer": "ppo", "use_curiosity": True}, "Old": {"use_recurrent": True}}
    Path("config/ball.yaml").write_text(json.dumps(flat))
    values = {"batch_size": 100, "buffer_size_multiple": 3, "memory_size": 67, "gamma": 0.5}
    values |= {"curiosity_strength": 0.25, "curiosity_enc_size": 130}
    lists = {name: [value, value] for name, value in values.items()}
    file = project({"--num-runs": 2}, brain={"name": "Old", "hyperparameters": lists})

    space = Space(read_search(file, "bayesian"))
    behavior = space.settings(dict(zip(space.axes, values.values(), strict=True))).behaviors["Old"]
    rewards = behavior.reward_signals
    assert behavior.hyperparameters.buffer_size == 300
    assert behavior.network_settings.memory.memory_size == 64
    assert (rewards.extrinsic.gamma, rewards.curiosity.strength) == (0.5, 0.25)
    assert rewards.curiosity.network_settings.hidden_units == 128
    assert (space.search.reruns, space.base.experiment_settings.num_runs) == (2, 1)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"behavior_name": "3DBal"}, r"game.json:5: behavior_name is '3DBal'.*mean '3DBall'"),
        ({"search_parameters": {}}, r'game.json:4: search needs "search_parameters"'),
        ({"search_parameters": {"hyperparameters.btach_size": [1]}}, "game.json:7: .*btach_size"),
        ({"search_parameters": {BATCH: [-4]}}, "game.json:7: .* cannot be -4"),
        ({"search_parameters": {BATCH: []}}, "game.json:7: .* has no values"),
        ({"search_parameters": {BATCH: [], "batch_size": []}}, "game.json:8: .*same thing"),
        ({"rerun": 1}, "game.json:12: 'rerun' is not a key of search"),
    ],
)
@pytest.mark.parametrize("mode", [[], ["-r", "1"]])
def test_mistakes_name_their_line(searching_over, capsys, section, message, mode):
    assert search.main([searching_over({BATCH: [8]}, {}, **section), *mode]) == 1
    assert re.search(message, capsys.readouterr().err)
    assert not Path("results").exists()


def test_a_file_without_a_search(project, capsys):
    assert search.main([project()]) == 1
    assert "game.json: there is nothing to search" in capsys.readouterr().err


def test_numbering_goes_on_and_no_draw_repeats(searching_over, trainer):
    file = searching_over({RATE: [0.1, 0.2]})
    for mode in ("--random 2", "--random 1", "--bayesian 1 2"):
        assert search.main([file, *mode.split()]) == 0
    assert trainer.names == [f"ball_0{n}" for n in range(6)]
    assert len(set(trainer.rates)) == 6
    assert all(0.1 <= rate <= 0.2 for rate in trainer.rates)


def test_strategies_and_parallel_reach_the_search(searching_over, monkeypatch):
    spaces = []

    def run_search(space, **options):
        spaces.append(space)
        raise KeyboardInterrupt

    monkeypatch.setattr(searches, "run_search", run_search)
    file = searching_over({RATE: [0.1, 0.2]})
    for mode in ("-b 2 3 --parallel", "-b 2 3 -r 4 --parallel --jobs 1"):
        search.main([file, *mode.split()])
    first, second = (space.search for space in spaces)
    assert (first.method, first.random_trials, first.trials) == ("bayesian", 2, 5)
    assert (second.method, second.trials) == ("random", 4)
    assert spaces[0].base.experiment_settings.jobs > spaces[1].base.experiment_settings.jobs == 1


def test_each_result_is_logged_once_whatever_ends_the_search(searching_over, trainer):
    def kill():
        raise Killed

    command = [searching_over({RATE: [0.1, 0.2]}), "-b", "3", "3", "-s", "-l"]
    trainer.events = {
        "ball_01": kill,
        "ball_02": lambda: signal.raise_signal(signal.SIGINT),
        "ball_03": lambda: JobResult("ball_03", "failed", error="It crashed."),
        "ball_04": lambda: JobResult("ball_04", "stopped", 5.0),
    }
    with pytest.raises(Killed):
        search.main(command)
    assert search.main(command) == 0
    assert len(logged()) == 3
    assert search.main(command) == search.main(command) == 0

    rates = dict(zip(trainer.names, trainer.rates, strict=True))
    assert list(rates) == [f"ball_{n:02}" for n in range(12)]
    del rates["ball_03"], rates["ball_04"]
    assert [(line["params"], line["target"]) for line in logged()] == [
        ({RATE: rate}, rate) for rate in rates.values()
    ]
    assert set(logged()[0]["datetime"]) == {"datetime", "elapsed", "delta"}
    assert "loaded" not in Path("results/ball_search/search.json").read_text()
    best = load_settings("config/ball_bayes.yaml").behaviors["3DBall"]
    assert best.hyperparameters.learning_rate == max(rates.values())


def test_old_logs_are_learned_from_and_may_win(searching_over, trainer, capsys):
    lines = [
        {"target": 9.5, "params": {"batch_size": 24.5, "learning_rate": 0.15, "beta": 1}},
        {"target": 1.0, "params": {BATCH: 9.6, RATE: 0.11}, "datetime": {}},
        {"target": 99, "params": {BATCH: 9000, RATE: 0.11}},
        {"target": float("nan"), "params": {BATCH: 9, RATE: 0.11}},
        [],
    ]
    Path("config/ball_bayes").mkdir()
    Path("config/ball_bayes/old.json").write_text("\n".join(map(json.dumps, lines)) + '\n{"targ')
    file = searching_over({BATCH: [8, 32], RATE: [0.1, 0.2]})
    assert search.main([file, "--bayesian", "0", "1", "--bayes-load", "--bayes-save"]) == 0

    output = capsys.readouterr().out
    assert "old.json:4: this line holds no result, and is left out, like 2 more." in output
    assert "1 earlier results lie outside" in output
    best = load_settings("config/ball_bayes.yaml").behaviors["3DBall"].hyperparameters
    assert (best.batch_size, best.learning_rate) == (24, 0.15)
    assert [line["target"] for line in logged()] == trainer.rates


def test_tiltyard_search_takes_either_kind_of_json(searching_over, trainer):
    file = searching_over({RATE: [0.1, 0.2]})
    assert tiltyard(["search", file]) == 0
    assert tiltyard(["search", file, "--method=random", "--trials=1", "--run-id=other"]) == 0
    own = {"behaviors": {"3DBall": small()}, "search": {"trials": 1, "parameters": {RATE: [0.5]}}}
    Path("own.json").write_text(json.dumps(own))
    assert tiltyard(["search", "own.json", "--env=game:ball"]) == 0

    assert trainer.names == ["ball_00", "ball_01", "other_00", "ppo_00"]
    assert trainer.rates[:2] == [0.1, 0.2]
    assert 0.1 < trainer.rates[2] < 0.2
