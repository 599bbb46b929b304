import json
import re

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.training.synthetic import SPEC, Synthetic, fail_with, run, small
from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import Aggregation, GameClosed, Stat
from tiltyard.errors import ConfigError, GameError, RunError
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training import setup as behaviors

COMMON_TAGS = {
    "Environment/Cumulative Reward",
    "Environment/Episode Length",
    "Policy/Entropy",
    "Policy/Extrinsic Reward",
    "Policy/Learning Rate",
    "Losses/Policy Loss",
    "Losses/Value Loss",
    "Policy/Explained Variance",
    "Policy/Gradient Norm",
}
ON_POLICY_TAGS = {
    "Policy/Extrinsic Value Estimate",
    "Policy/Epsilon",
    "Policy/Beta",
    "Policy/KL",
    "Policy/Clip Fraction",
}
TAGS = {
    "ppo": ON_POLICY_TAGS,
    "poca": ON_POLICY_TAGS
    | {
        "Policy/Extrinsic Baseline Estimate",
        "Losses/Baseline Loss",
        "Environment/Group Cumulative Reward",
    },
    "sac": {
        "Policy/Extrinsic Value",
        "Losses/Q1 Loss",
        "Losses/Q2 Loss",
        "Policy/Discrete Entropy Coeff",
        "Policy/Continuous Entropy Coeff",
    },
}


def events(folder):
    return EventAccumulator(str(folder)).Reload()


def listing(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(re.sub(r"tfevents.*", "tfevents", name) for name in names)


def test_the_folder_is_laid_out_as_ml_agents_does(tmp_path):
    config = {"default_settings": small(checkpoint_interval=40, keep_checkpoints=2)}
    run(Synthetic(), tmp_path, config | {"environment_parameters": {"size": 3}})
    folder = tmp_path / "ppo"
    assert listing(folder) == [
        "Test.onnx",
        *(f"Test/Test-{step}.{suffix}" for step in (200, 204) for suffix in ("onnx", "pt")),
        "Test/checkpoint.pt",
        "Test/events.out.tfevents",
        "configuration.yaml",
        "run_logs/analytics.jsonl",
        "run_logs/diagnosis.json",
        "run_logs/timers.json",
        "run_logs/training_status.json",
    ]
    status = json.loads((folder / "run_logs" / "training_status.json").read_text())
    assert [entry["steps"] for entry in status["Test"]["checkpoints"]] == [200, 204]
    assert status["Test"]["final_checkpoint"]["file_path"] == str(folder / "Test.onnx")
    assert status["Test"]["final_checkpoint"]["reward"] == 1
    assert status["size"] == {"lesson_num": 0}
    reloaded = load_settings(folder / "configuration.yaml")
    assert reloaded.behaviors["Test"] == load_settings(config).behavior("Test")
    gauges = json.loads((folder / "run_logs" / "timers.json").read_text())["gauges"]
    assert gauges["Test.Step.mean"] == {"value": 200, "min": 100, "max": 200, "count": 2}


def test_json_files_and_tags_have_the_keys_of_a_real_run(shared, tmp_path):
    run(Synthetic({"Jayden": SPEC}), tmp_path)
    real, ours = shared / "real-files" / "results" / "ppo", tmp_path / "ppo"

    def both(name):
        return (json.loads((each / "run_logs" / name).read_text()) for each in (real, ours))

    theirs, mine = both("training_status.json")
    assert theirs["Jayden"]["final_checkpoint"].keys() == mine["Jayden"]["final_checkpoint"].keys()
    assert theirs["metadata"].keys() <= mine["metadata"].keys()
    theirs, mine = both("timers.json")
    assert theirs.keys() == mine.keys()
    assert all(theirs[part].keys() <= mine[part].keys() for part in ("gauges", "metadata"))
    theirs, mine = (events(each / "Jayden").Tags() for each in (real, ours))
    assert all(set(theirs[kind]) <= set(mine[kind]) for kind in ("scalars", "tensors"))


@pytest.mark.parametrize("kind", TAGS)
def test_summaries(tmp_path, log, kind):
    signals = {"extrinsic": {"strength": 2}}
    run(Synthetic(), tmp_path, {"default_settings": small(kind, reward_signals=signals)})
    board = events(tmp_path / "ppo" / "Test")
    assert set(board.Tags()["scalars"]) == COMMON_TAGS | TAGS[kind]
    for tag, value in [
        ("Environment/Cumulative Reward", 1),
        ("Environment/Episode Length", 4),
        ("Policy/Extrinsic Reward", 2 * (1 + 0.5)),
    ]:
        assert [(e.step, e.value) for e in board.Scalars(tag)] == [(100, value), (200, value)]
    assert board.Histograms("Environment/Cumulative Reward_hist")[0].histogram_value.num == 20
    # A standard normal and a fair coin.
    assert board.Scalars("Policy/Entropy")[0].value == pytest.approx(1.419 + 0.693, abs=0.15)

    middle = r"Mean Group Reward: 0\.500" if kind == "poca" else r"Std of Reward: 0\.000"
    start = r"Test\. Step: 200\. Time Elapsed: \d+\.\d{3} s\."
    line = rf"{start} Mean Reward: 1\.000\. {middle}\. Training\."
    assert any(re.fullmatch(line, message) for message in log.messages)
    assert "\tmax_steps:\t200\n" in log.text


def test_a_summary_without_episodes_says_so(tmp_path, log):
    run(Synthetic(length=999), tmp_path)
    assert "s. No episode was completed since last summary. Training." in log.text


def test_the_games_stats_are_combined_as_it_asks(tmp_path):
    stats = [Stat(how.name, value, how) for how in Aggregation for value in (1.0, 4.0)]
    run(Synthetic(stats=stats), tmp_path)
    board = events(tmp_path / "ppo" / "Test")
    last = {how.name: board.Scalars(how.name)[-1].value for how in Aggregation}
    assert last == {"AVERAGE": 2.5, "MOST_RECENT": 4, "SUM": 5 * 25, "HISTOGRAM": 2.5}
    assert board.Histograms("HISTOGRAM_hist")[-1].histogram_value.num == 50


def test_a_finished_behavior_acts_without_learning_until_a_late_one_is_done(tmp_path, log):
    environment = Synthetic({"Early": SPEC, "Late": SPEC}, appears={"Late": 40})
    loop = run(environment, tmp_path)
    early, late = (behavior for behavior in loop.trainers.values())
    assert (early.step, late.step) == (364, 204)
    assert early.learner.gradient_steps == 2 * 3 * (80 // 16)
    assert environment.actions[-1].keys() == {"Early", "Late"}
    assert re.search(r"Early\. Step: 300\..* Not Training\.", log.text)


def test_a_lost_player_costs_no_transition_that_was_complete(tmp_path):
    def lose(tick):
        tick.lost_players = [0]

    loop = run(
        Synthetic(events={3: lose}),
        tmp_path,
        {"default_settings": small("sac", hyperparameters={"buffer_size": 999})},
    )
    trainer = loop.trainers["Test"]
    assert trainer.learner.buffer.steps == trainer.step == 204
    assert len(loop._environment.actions) == 52 + 1  # one tick joined nothing to anything


@pytest.mark.parametrize("ending", [KeyboardInterrupt(), GameClosed("Stop"), GameError("Crash")])
def test_however_a_run_ends_it_is_saved(tmp_path, ending):
    environment = Synthetic(events={30: fail_with(ending)})
    if isinstance(ending, GameError):
        with pytest.raises(GameError, match="Crash"):
            run(environment, tmp_path)
    else:
        run(environment, tmp_path)
    assert read_checkpoint(tmp_path / "ppo" / "Test" / "checkpoint.pt").step == 116
    assert (tmp_path / "ppo" / "Test.onnx").is_file()


def test_an_export_fault_shows_before_the_first_step(tmp_path, monkeypatch):
    real_export = behaviors.export

    def faulty(*arguments):
        model = real_export(*arguments)
        next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"
        return model

    monkeypatch.setattr(behaviors, "export", faulty)
    environment = Synthetic()
    with pytest.raises(RunError, match="exported model is faulty"):
        run(environment, tmp_path)
    assert environment.actions == []


def test_a_misspelt_behavior_lists_both_names_or_warns_if_defaults_cover_it(tmp_path, log):
    config = {"behaviors": {"Walkr": small(), "Worm": small()}}
    with pytest.raises(ConfigError, match=r"(?s)announces: Walker.*lists: Walkr"):
        run(Synthetic({"Walker": SPEC}), tmp_path, config)
    run(Synthetic({"Walker": SPEC}), tmp_path, config | {"default_settings": small()})
    assert log.text.count("not announced") == log.text.count("behavior 'Walkr' or 'Worm'") == 1


@pytest.mark.parametrize("name", ["../../out", "a/b", "run_logs", "..", "CON", "x\x1b[2J"])
def test_a_behaviors_name_cannot_lead_out_of_its_run(tmp_path, name):
    run(Synthetic({name: SPEC}), tmp_path / "results")
    (checkpoint,) = tmp_path.rglob("checkpoint.pt")
    assert checkpoint.parent.parent == tmp_path / "results" / "ppo"
    assert checkpoint.parent.name != "run_logs"
    assert read_checkpoint(checkpoint).behavior == name
