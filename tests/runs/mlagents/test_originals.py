import errno
import shutil

import pytest
import torch

from tests.runs.mlagents.their_files import SPEC, STEP, checkpoint, config, started, write_run
from tests.training.synthetic import Synthetic, run
from tiltyard.errors import RunError
from tiltyard.runs.folder import RunFolder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def train(folder, max_steps, **flags):
    settings = config(max_steps=max_steps, keep_checkpoints=1)
    return run(Synthetic({"Test": SPEC}), folder, settings, **flags).trainers["Test"]


def test_their_files_survive_saving_pruning_and_force(tmp_path):
    write_run(tmp_path)
    folder, before = tmp_path / "ppo", contents(tmp_path / "ppo")
    first = train(tmp_path, 200, resume=True)
    assert not (folder / "Test" / "Test-50.pt").exists()
    assert contents(folder / "mlagents-original") == before

    assert started(tmp_path).step == first.step > STEP
    train(tmp_path, 300, resume=True)
    train(tmp_path, 20, force=True)
    assert [path.name for path in folder.glob("mlagents*")] == ["mlagents-original"]
    assert contents(folder / "mlagents-original") == before
    assert [each.path.name for each in RunFolder(folder).behaviors()] == ["Test"]


def test_they_are_kept_before_a_new_behavior_writes_anything(tmp_path):
    write_run(tmp_path, behavior="Late")
    before = contents(tmp_path / "ppo")
    behavior = config(max_steps=20)["default_settings"]
    run(Synthetic(), tmp_path, {"behaviors": {"Test": behavior, "Late": behavior}}, resume=True)
    assert contents(tmp_path / "ppo" / "mlagents-original") == before


@pytest.mark.parametrize(
    ("fault", "raised"), [(OSError(errno.ENOSPC, "No space"), RunError), (SystemExit(), SystemExit)]
)
def test_a_copy_that_was_cut_short_is_made_again(tmp_path, monkeypatch, fault, raised):
    write_run(tmp_path)
    folder, before = tmp_path / "ppo", contents(tmp_path / "ppo")
    copy = shutil.copyfileobj

    def failing(old, new):
        if old.name.endswith("Test-50.pt"):
            raise fault
        copy(old, new)

    with monkeypatch.context() as patch, pytest.raises(raised):  # noqa: PT012
        patch.setattr(shutil, "copyfileobj", failing)
        started(tmp_path)
    assert before.items() <= contents(folder).items()
    assert [each.path.name for each in RunFolder(folder).behaviors()] == ["Test"]

    assert started(tmp_path).step == STEP
    assert [path.name for path in folder.glob("mlagents*")] == ["mlagents-original"]
    assert contents(folder / "mlagents-original") == before


def test_a_later_run_of_theirs_gets_a_copy_of_its_own(tmp_path):
    latest = write_run(tmp_path)
    started(tmp_path)
    started(tmp_path)
    torch.save(checkpoint(step=170), latest)
    started(tmp_path)
    steps = [
        started(tmp_path, run_id=f"ppo/{copy.name}", resume=True, inference=True).step
        for copy in sorted((tmp_path / "ppo").glob("mlagents*"))
    ]
    assert steps == [STEP, 170]
