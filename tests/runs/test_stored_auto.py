"""Runs of `auto` that release 0.1.0 wrote must open, export and resume whole in every later one.

`stored/auto-0.1.0` is never regenerated. Each archive is a whole run folder, as the code of commit
ee91542 left it after `tiltyard.train(config, env=GAME, run_id=NAME, seed=1)` on the CPU. The config
is the `default_settings` of the folder's `configuration.yaml`. Only the host's and the program's
names were replaced, while it ran. The archives are `tar -cJf NAME.tar.xz -C results NAME`.

| Run                 | Game     | Actions    | Budget                       | Also          |
|---------------------|----------|------------|------------------------------|---------------|
| on-policy-skilled   | ball     | continuous | open, stopped by a callback  |               |
| memory              | corridor | discrete   | a time limit of 3 seconds    |               |
| groups              | rescue   | discrete   | open, ended on its plateau   |               |
| self-play           | duel     | discrete   | max_steps                    | two snapshots |
| off-policy-skilled  | Pendulum | continuous | max_steps                    | replay buffer |
| off-policy-discrete | maze     | discrete   | open, stopped with no reward | replay buffer |
"""

import logging
import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import tiltyard
from tests.training.synthetic import plain

STORED = Path(__file__).with_name("stored") / "auto-0.1.0"
REPLAY_STEPS = {"off-policy-skilled": 2000, "off-policy-discrete": 300}
RUNS = ["on-policy-skilled", "memory", "groups", "self-play", *REPLAY_STEPS]


@pytest.fixture
def run(tmp_path, name, caplog):
    """The run's folder. Whatever starts afresh is warned of, so no test may cause a warning."""
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    yield tmp_path / name
    records = caplog.get_records("call")
    assert [each.getMessage() for each in records if each.levelno >= logging.WARNING] == []


def only(paths):
    (path,) = paths
    return path


def checkpoint(run):
    return torch.load(only(run.glob("*/checkpoint.pt")), weights_only=True)


def resume(run, **flags):
    """With the run's own settings and game."""
    result = tiltyard.train(
        run_id=run.name, results_dir=run.parent, resume=True, quiet=True, **flags
    )
    return only(result.behaviors.values())


def resume_without_learning(run):
    """A run takes one step past its budget, and saves."""
    before = checkpoint(run)
    assert resume(run, max_steps=before["step"]).updates == 0
    after = checkpoint(run)
    assert after["step"] > before["step"]
    return before, after


def outputs(model):
    """On made-up inputs, with the same random draws for every model."""
    onnxruntime.set_seed(0)
    session, random, feed = onnxruntime.InferenceSession(model), np.random.default_rng(0), {}
    for each in sorted(session.get_inputs(), key=lambda each: each.name):
        values = random.normal(size=(200, *each.shape[1:])).astype("f4")
        feed[each.name] = np.ones_like(values) if each.name == "action_masks" else values
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(names, feed), strict=True))


def assert_acts_alike(model, stored):
    torch.testing.assert_close(outputs(model), outputs(stored), atol=1e-4, rtol=1e-4)


def leaves(state, path=""):
    if isinstance(state, dict):
        for key, value in state.items():
            yield from leaves(value, f"{path}/{key}")
    else:
        yield path, torch.as_tensor(state, dtype=torch.float64)


@pytest.mark.parametrize("name", RUNS)
def test_it_opens(run, name):
    saved = tiltyard.inspect(only(run.glob("*/checkpoint.pt")))
    settings = tiltyard.check(run / "configuration.yaml")["behaviors"][saved["behavior"]]
    method = "off_policy" if name in REPLAY_STEPS else "on_policy"
    for each in (saved["settings"], settings):
        assert (each["trainer_type"], each["hyperparameters"]["method"]) == ("auto", method)
    status = only(tiltyard.status(name, results_dir=run.parent)["runs"])
    assert status["behaviors"][saved["behavior"]]["steps"] == saved["step"]
    assert saved["behavior"] in tiltyard.report(run, output=run / "a.html").read_text("utf-8")


@pytest.mark.parametrize("name", RUNS)
def test_its_last_and_best_checkpoints_export_the_stored_models(run, tmp_path):
    behavior = checkpoint(run)["behavior"]
    for source, stored in [("checkpoint", behavior), (f"{behavior}-best",) * 2]:
        model = tiltyard.export(run / behavior / f"{source}.pt", tmp_path / f"{source}.onnx")
        assert_acts_alike(model, run / f"{stored}.onnx")


@pytest.mark.parametrize("name", RUNS)
def test_it_resumes_with_every_part_and_its_best_model(run):
    best = only(run.glob("*-best.onnx")).read_bytes()
    before, after = resume_without_learning(run)

    then, now = dict(leaves(before["parts"])), dict(leaves(after["parts"]))
    # Counts and sums have taken in one more step.
    torch.testing.assert_close({key: now[key] for key in then}, then, rtol=0.01, atol=1e-8)
    assert after["progress"]["judge"]["best"] == before["progress"]["judge"]["best"]
    assert after["progress"]["recent_rewards"] == before["progress"]["recent_rewards"]
    assert only(run.glob("*-best.onnx")).read_bytes() == best


@pytest.mark.parametrize("name", ["self-play"])
def test_self_play_keeps_its_rating_and_opponents(run):
    before, after = (each["progress"] for each in resume_without_learning(run))
    assert after["run"]["league"] == before["run"]["league"]
    assert after["self_play"]["rating"] == before["self_play"]["rating"]
    # A snapshot falls due in that step, and pushes one of the two out.
    kept, stored = after["self_play"]["snapshots"][0], before["self_play"]["snapshots"]
    assert plain(kept) in plain(stored)


def transitions(run):
    """From the replay buffer's file, oldest first: each step's observation, action and result."""
    with np.load(only(run.glob("*/last_replay_buffer.npz"))) as saved:
        ends = saved["queue"][0]
        starts = saved["steps/previous/0"][ends]
        places = [(each, starts) for each in ("observation_0", "continuous", "discrete")]
        places += [(each, ends) for each in ("observation_0", "reward", "terminated")]
        return np.column_stack([saved[f"steps/{each}/0"][rows] for each, rows in places])


@pytest.mark.parametrize("name", REPLAY_STEPS)
def test_its_replay_buffer_comes_back_whole(run, name, log):
    before = transitions(run)
    then, now = resume_without_learning(run)
    after, new = transitions(run), now["step"] - then["step"]

    assert f"Loaded {REPLAY_STEPS[name]:,} steps" in log.text
    assert len(before) == len(after) == REPLAY_STEPS[name]
    np.testing.assert_array_equal(after[:-new], before[new:])


@pytest.mark.parametrize("name", ["on-policy-skilled", "off-policy-discrete"])
def test_an_open_budget_remembers_its_last_gain(run):
    before = checkpoint(run)["progress"]["budget"]["plateau"]
    assert resume(run, callback=lambda summary: False).updates > 0
    after = checkpoint(run)["progress"]["budget"]["plateau"]
    for key in ("started_at", "first", "level", "gained_at"):
        assert after[key] == before[key]


@pytest.mark.parametrize("name", ["memory", "groups"])
def test_a_run_that_the_clock_or_a_plateau_ended_goes_on(run):
    step = checkpoint(run)["step"]
    assert resume(run, time_limit=0.3).steps > step


@pytest.mark.parametrize("name", ["self-play"])
def test_self_play_learns_on(run):
    assert resume(run, max_steps=checkpoint(run)["step"] + 1500).updates > 0


# Random play scores 3, 0, 0.05 and -1,200. The stored models score 100, 1, 0.61 and -190.
@pytest.mark.parametrize(
    ("name", "steps", "least"),
    [
        ("on-policy-skilled", 15_000, 90),
        ("memory", 2500, 0.9),
        ("groups", 5000, 0.45),
        ("off-policy-skilled", 400, -350),
    ],
)
def test_it_keeps_its_skill_as_it_learns_on(run, steps, least):
    assert resume(run, max_steps=checkpoint(run)["step"] + steps).updates > 1
    assert tiltyard.evaluate(run, episodes=20, seed=1, quiet=True).mean_reward > least
