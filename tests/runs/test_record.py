"""Commands touch only what the run wrote."""

import json
import os
import shutil

import pytest
import torch

from tests.runs.mlagents.their_files import SPEC as THEIR_SPEC
from tests.runs.mlagents.their_files import STEP, checkpoint, config, started, write_run
from tests.training.synthetic import SPEC, Synthetic, run
from tiltyard.errors import RunError
from tiltyard.runs.folder import RunFolder

EXIT = 1_700_000_000  # when mlagents-learn last wrote its status


def names(path):
    return [each.path.name for each in RunFolder(path).behaviors()]


def listing(*steps):
    return {"Test": {"checkpoints": [{"steps": x, "creation_time": EXIT} for x in steps]}}


def write(path, step=None, at=None):
    path.parent.mkdir(exist_ok=True)
    torch.save(checkpoint(step=step or 1), path)
    if at:
        os.utime(path, (at, at))


def start_training(folder, at):
    folder.mkdir(exist_ok=True)
    (folder / f"events.out.tfevents.{at}.host.1.0").touch()


def test_a_users_copies_are_no_results_and_outlast_resume_and_force(tmp_path):
    run(Synthetic(), tmp_path)
    folder = tmp_path / "ppo"
    results, before = RunFolder(folder).results(), set(folder.rglob("*"))
    shutil.copytree(folder / "Test", folder / "keep")
    for name in ("keep.onnx", "keep/keep-1.onnx", "Test/Test-7.onnx", "Test/video.partial"):
        shutil.copy(folder / "Test.onnx", folder / name)
    theirs = {x: x.read_bytes() for x in set(folder.rglob("*")) - before if x.is_file()}
    assert RunFolder(folder).results() == results

    for flags in ({"resume": True}, {"force": True}):
        run(Synthetic(), tmp_path, config(max_steps=300, keep_checkpoints=1), **flags)
        assert {path: path.read_bytes() for path in theirs} == theirs
        assert names(folder) == ["Test"]


def test_a_model_that_the_user_called_best_is_kept(tmp_path):
    write_run(tmp_path, status=listing(50, STEP))
    (model := tmp_path / "ppo" / "Test-best.onnx").write_text("mine")
    assert model not in RunFolder(model.parent).results()
    run(Synthetic(), tmp_path, force=True)
    assert (model.parent / "Test" / "earlier-best" / model.name).read_text() == "mine"


def test_a_fallback_skips_an_abandoned_training_and_leaves_it_alone(tmp_path):
    latest = write_run(tmp_path, status=listing(50, STEP))
    write(abandoned := latest.with_name("Test-9000.pt"), 9000)
    latest.write_bytes(b"cut short")
    assert started(tmp_path).step == STEP
    assert started(tmp_path, resume_from="9000").step == 9000
    settings = config(max_steps=200, keep_checkpoints=1)
    run(Synthetic({"Test": THEIR_SPEC}), tmp_path, settings, resume=True)
    assert abandoned.is_file()
    assert 9000 not in RunFolder(tmp_path / "ppo").behavior("Test").saved_steps()


def test_an_empty_checkpoint_is_a_damaged_one(tmp_path):
    torch.save({}, write_run(tmp_path))
    assert started(tmp_path).step == STEP


@pytest.mark.parametrize(
    ("status", "starts", "steps"),
    [
        (listing(50, STEP), [EXIT - 99, EXIT + 10], [50, 70, STEP]),  # --resume
        (listing(50, STEP), [EXIT + 10], [70]),  # --force
        ({}, [EXIT + 10], [70]),  # --force, over a training that was killed too
        ({}, [], [50, 70, STEP, 9000]),
    ],
)
def test_what_a_killed_ml_agents_saved_is_the_runs(tmp_path, status, starts, steps):
    folder = write_run(tmp_path, status=status).parent
    write(folder / "Test-9000.pt")
    for file in folder.iterdir():
        os.utime(file, (EXIT - 50, EXIT - 50))
    write(folder / "Test-70.pt", at=EXIT + 20)
    for start in starts:
        start_training(folder, start)
    assert RunFolder(folder.parent).behavior("Test").saved_steps() == steps


@pytest.mark.parametrize(("start", "found"), [(EXIT - 99, []), (EXIT + 10, ["Other"])])
def test_an_unlisted_behavior_counts_only_if_it_trained_since(tmp_path, start, found):
    folder = write_run(tmp_path, status=listing(STEP)).parents[1]
    (folder / "configuration.yaml").write_text("behaviors: {Test: {}, Other: {}}")
    write(folder / "Other" / "Other-5.pt", 5)
    start_training(folder / "Other", start)
    assert names(folder) == [*found, "Test"]
    run(Synthetic({"Test": THEIR_SPEC}), tmp_path, config(max_steps=200), resume=True)
    assert names(folder) == [*found, "Test"]


def test_with_no_account_a_copy_is_known_by_its_files_names(tmp_path):
    folder = write_run(tmp_path).parents[1]
    shutil.copytree(folder / "Test", folder / "backup")
    start_training(folder / "Unsaved", EXIT)
    assert names(folder) == ["Test", "Unsaved"]


def test_a_behavior_that_the_first_release_had_yet_to_save_is_the_runs(tmp_path):
    run(Synthetic({"Test": SPEC, "Late": SPEC}), tmp_path)
    file = RunFolder(tmp_path / "ppo").status
    file.write_text(json.dumps({"Test": json.loads(file.read_text())["Test"]}))
    assert names(tmp_path / "ppo") == ["Late", "Test"]


@pytest.mark.parametrize("other", ["bot", "Bot-best", "BOT-Best", "Bot.onnx"])
def test_behaviors_that_would_share_files_are_refused(tmp_path, other):
    with pytest.raises(RunError, match="would overwrite each other's files"):
        run(Synthetic({"Bot": SPEC, other: SPEC}), tmp_path)
    assert not RunFolder(tmp_path / "ppo").results()


@pytest.mark.parametrize("earlier", [False, True])
def test_a_behavior_may_be_called_replaced(tmp_path, earlier):
    if earlier:
        run(Synthetic(), tmp_path)
    run(Synthetic({"replaced": SPEC}), tmp_path, force=True)
    assert names(tmp_path / "ppo") == ["replaced"]
    assert (tmp_path / "ppo" / "replaced" / "checkpoint.pt").is_file()
