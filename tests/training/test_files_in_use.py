"""Training while other programs have the run's files open, as they do on Windows."""

import shutil
from pathlib import Path

import pytest

import tiltyard
from tests.training.start.test_resume import contents
from tests.training.synthetic import small
from tiltyard.playback.lookup import run_models
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import FileInUse, pending

RUN = RunFolder(Path("results/ppo"))
BALL = RUN.behavior("3DBall")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(max_steps, at=None, **flags):
    """`at` has a function for some steps, each of which is called at that step's summary."""

    def callback(summary):
        (at or {}).get(summary.step, lambda: None)()

    behavior = small(
        max_steps=max_steps, checkpoint_interval=100, keep_checkpoints=2, time_horizon=2
    )
    flags = {"env": "game:ball", "export_path": "Assets", "seed": 1, "quiet": True} | flags
    return tiltyard.train({"default_settings": behavior}, callback=callback, **flags)


def all_files():
    return [each for each in Path().rglob("*") if each.is_file() and each.suffix != ".lock"]


def left_over():
    return [x.name for x in all_files() if ".pending" in x.name or x.suffix == ".partial"]


def test_training_goes_on_while_every_file_is_open_and_catches_up(hold):
    train(100)
    held = [hold(file) for file in all_files()]

    def close_all():
        assert read_checkpoint(BALL.checkpoints()[0]).step >= 300, "a kill would cost nothing"
        for file in held:
            file.close()

    result = train(500, {400: close_all}, resume=True).behaviors["3DBall"]
    assert not left_over()
    assert read_checkpoint(BALL.latest).step == result.steps
    assert Path("Assets/3DBall.onnx").read_bytes() == BALL.model(result.steps).read_bytes()
    assert len(list(BALL.path.glob("3DBall-[0-9]*.pt"))) == 2


def test_a_last_save_takes_other_names_which_later_commands_find(hold, log):
    train(100)
    own = BALL.latest, BALL.final_model, RUN.status, Path("Assets/3DBall.onnx")
    held = list(map(hold, own))
    result = train(300, resume=True).behaviors["3DBall"]

    assert all(f"saved as {pending(file)}" in log.text for file in own)
    assert "free space" not in log.text
    assert log.messages[-1].startswith(f"The model to ship is {pending(BALL.final_model)}.")
    assert run_models(RUN).models["3DBall"].path == result.model
    for model in (result.model, Path("Assets/3DBall.pending.onnx")):
        assert model.read_bytes() == BALL.model(result.steps).read_bytes()
    train(300, resume=True)
    assert f"Resuming training from step {result.steps}." in log.text

    for file in held:
        file.close()
    train(400, resume=True)
    assert not left_over()


@pytest.mark.parametrize("is_closed_in_time", [False, True])
def test_force_replaces_a_run_whose_files_are_open(hold, log, is_closed_in_time):
    train(700)
    old = {*BALL.path.glob("events.*"), BALL.model(BALL.saved_steps()[-1])}
    held = [hold(file) for file in all_files()]
    at = {200: lambda: [file.close() for file in held]} if is_closed_in_time else {}
    result = train(300, at, force=True).behaviors["3DBall"]

    assert result.model.read_bytes() == BALL.model(result.steps).read_bytes()
    assert read_checkpoint(BALL.checkpoints()[0]).step == BALL.saved_steps()[-1] == result.steps
    assert not (RUN.path / "replaced").exists()
    for file in old:
        assert file.exists() == (f"{file} is out of date" in log.text) != is_closed_in_time


def test_force_leaves_the_run_whole_if_a_file_cannot_even_be_read(hold, monkeypatch):
    def refuse(source, target):
        raise PermissionError(13, "Permission denied")

    train(100)
    before = contents(RUN.path)
    hold(BALL.latest)
    monkeypatch.setattr(shutil, "copy2", refuse)
    with pytest.raises(FileInUse, match=r"checkpoint\.pt is open in another program"):
        train(200, force=True)
    assert contents(RUN.path) == before
    assert not (RUN.path / "replaced").exists()


def test_going_back_to_a_checkpoint_while_later_ones_are_open(hold):
    last = train(300).behaviors["3DBall"].steps
    first, newest = BALL.saved_steps()[0], BALL.latest.read_bytes()
    for file in (BALL.latest, BALL.checkpoint(last)):
        hold(file)
    train(first - 1, resume_from=str(first))
    assert (BALL.path / f"after-{first}" / "checkpoint.pt").read_bytes() == newest
    assert read_checkpoint(BALL.checkpoints()[0]).step < last
