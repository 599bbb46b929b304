"""Windows' own links, limits, signals and errors, imitated where the tests run elsewhere."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tiltyard
from tests.training.synthetic import Synthetic, run, small
from tiltyard.cli.main import main
from tiltyard.errors import RunError, TiltyardError
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.system import paths
from tiltyard.system.scratch import temporary_file
from tiltyard.training.interrupts import STOP_SIGNALS

DEEP = "/".join(["d" * 90] * 3)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _with_the_limit(monkeypatch):
    monkeypatch.setattr(paths, "_has_length_limit", lambda: True)


@pytest.mark.usefixtures("_with_the_limit")
@pytest.mark.parametrize(
    "words",
    [
        f"check {DEEP}/a.yaml",
        f"train --env={DEEP}/Game",
        f"train --env=game:ball --results-dir={DEEP} --initialize-from=a",
        f"evaluate {DEEP}/a.onnx",
        f"export {DEEP}/a.pt -o a.onnx",
        f"inspect {DEEP}/a.demo",
        f"inspect {DEEP}/a.onnx",
        f"inspect {DEEP}/a.pt",
        f"report {DEEP}",
        f"analytics {DEEP}",
    ],
    ids=lambda words: words.replace(DEEP, "deep"),
)
def test_a_path_over_the_limit_is_not_called_missing(words, capsys):
    assert main(words.split()) == 1
    assert "characters, and Windows allows 259" in capsys.readouterr().err


@pytest.mark.usefixtures("_with_the_limit")
def test_a_run_whose_checkpoints_would_pass_the_limit_is_refused_before_training(tmp_path):
    folder = tmp_path / ("d" * (230 - len(str(tmp_path))))
    with pytest.raises(RunError, match="LongPathsEnabled"):
        run(game := Synthetic(), folder)
    assert not game.actions


def test_without_the_limit_a_long_path_is_an_ordinary_one(monkeypatch):
    monkeypatch.setattr(paths, "_has_length_limit", lambda: False)
    with pytest.raises(TiltyardError, match="There is no config file"):
        tiltyard.check(f"{DEEP}/a.yaml")


@pytest.mark.skipif(sys.platform == "win32", reason="it imitates a junction with a symbolic link")
def test_nothing_is_deleted_through_a_junction(tmp_path, monkeypatch):
    run(Synthetic(), tmp_path)
    folder = (own := RunFolder(tmp_path / "ppo")).behavior("Test")
    folder.path.symlink_to(elsewhere := folder.path.rename(tmp_path / "elsewhere"))
    monkeypatch.setattr(Path, "is_symlink", lambda path: False)
    monkeypatch.setattr(type(folder), "saved_steps", lambda folder: [204, 300])
    before = sorted(elsewhere.iterdir())
    folder.prune(1, newest=300)
    own.remove(own.results(), (), None)
    assert sorted(elsewhere.iterdir()) == before


def test_a_folder_that_takes_no_files_is_tried_once(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        attempts.append(arguments)
        assert len(attempts) <= 2  # Linux first tries a file with no name
        raise PermissionError(13, "Permission denied")

    attempts = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        with pytest.raises(PermissionError):
            temporary_file(tmp_path)


def test_a_killed_process_leaves_no_temporary_file(tmp_path):
    program = (
        "import os, pathlib, sys; from tiltyard.system.scratch import temporary_file;"
        "file = temporary_file(pathlib.Path(sys.argv[1])); os._exit(7)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "in"]).returncode == 7
    assert not list((tmp_path / "in").iterdir())


@pytest.mark.parametrize("number", STOP_SIGNALS, ids=lambda number: number.name)
def test_each_signal_to_stop_saves_and_is_passed_on(number):
    """In this process, since Windows cannot send Ctrl-C or Ctrl-Break to just one other."""
    received, config = [], {"default_settings": small(max_steps=10**6)}
    usual = signal.signal(number, lambda number, frame: received.append(number))
    try:
        result = tiltyard.train(
            config, env="game:ball", quiet=True, callback=lambda _: signal.raise_signal(number)
        )
    finally:
        signal.signal(number, usual)
    assert (received, result.finished) == ([number], False)
    assert read_checkpoint(result.folder / "3DBall/checkpoint.pt").step >= 100


def torchs_error():
    error = OSError(22, 'The module could not be found. Error loading "c10.dll"')
    error.winerror = 126
    return error


@pytest.mark.parametrize(
    "error", [torchs_error(), ImportError("DLL load failed while importing cygrpc: not found.")]
)
def test_a_missing_runtime_is_named(monkeypatch, capsys, error):
    class Failing:
        def find_spec(self, name, path, target=None):
            if name == "tiltyard.training.loop":
                raise error

    monkeypatch.delitem(sys.modules, "tiltyard.training.loop")
    monkeypatch.setattr(sys, "meta_path", [Failing(), *sys.meta_path])
    assert main(["train", "--env=game:ball"]) == 1
    assert "Visual C++ Redistributable" in capsys.readouterr().err
