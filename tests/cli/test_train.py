"""The installed commands, as processes."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.training.synthetic import small
from tiltyard.cli.main import main
from tiltyard.runs.checkpoints import read_checkpoint

SCRIPTS = Path(sys.executable).parent
PLAYER = ["--env", str(SCRIPTS / "tiltyard-player"), "--env-args", "game:ball"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and terminals")


@pytest.fixture
def start(tmp_path):
    """Starts a command in a folder whose config.yaml trains for a very long time."""
    config = {"behaviors": {"3DBall": small(max_steps=10**8, summary_freq=600)}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    started = []

    def start(program, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        started.append(psutil.Popen([SCRIPTS / program, *arguments], cwd=tmp_path, **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()


def wait_for(process, text):
    assert any(text in line for line in process.stdout)


@posix_only
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM"])
def test_stopping_saves_and_leaves_no_child_however_often_it_is_asked(start, tmp_path, number):
    process = start("mlagents-learn", "config.yaml", "--num-envs=2", *PLAYER)
    wait_for(process, b"Step: 600.")
    children = process.children(recursive=True)
    process.send_signal(getattr(signal, number))
    wait_for(process, b"Stopping")
    process.send_signal(getattr(signal, number))  # in mid-save
    output = process.communicate()[0]

    assert process.returncode == 0, output
    assert len(children) == 2 + 1  # the players and their watchdog
    assert not any(child.is_running() for child in children)
    assert read_checkpoint(tmp_path / "results" / "ppo" / "3DBall" / "checkpoint.pt").step >= 600
    assert b"Copied" in output


@posix_only
def test_a_terminal_gets_live_progress_and_closing_it_saves(start, tmp_path):
    import pty

    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    heed_hangup = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # tests may run under nohup
    flags = {"stdout": terminal, "env": environment, "preexec_fn": heed_hangup}
    process = start("tiltyard", "train", "config.yaml", "--env=game:ball", **flags)
    os.close(terminal)
    seen = b""
    while not re.search(rb"3DBall.* steps +reward \d\S* +[\d,]+ steps/s +\S.* left", seen):
        seen += os.read(screen, 4096)
    os.close(screen)
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 0
    assert (tmp_path / "results" / "ppo" / "3DBall.onnx").is_file()


def test_run_experiment_prints_any_name_in_any_encoding_and_survives_a_closed_pipe(start, tmp_path):
    config = {
        "behaviors": {"3DBall": small(max_steps=2000)},
        "environment_parameters": {"質量[red]\x1b[2J": 1},
        "env_settings": {"env_path": "game:ball"},
    }
    (tmp_path / "all.json").write_text(json.dumps(config))
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = start("mlagents-run-experiment", "all.json", env=environment)
    wait_for(process, rb"[INFO] Parameter '\u8cea\u91cf[red]\x1b[2J' is in lesson")
    process.stdout.close()
    assert process.wait() == 0
    assert read_checkpoint(tmp_path / "results" / "ppo" / "3DBall" / "checkpoint.pt").step > 2000


def test_help_and_check_load_no_torch():
    program = (
        "import sys, tiltyard, tiltyard.cli.main as cli; assert 'pydantic' not in sys.modules;"
        "cli.main(['check']); tiltyard.train; assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["missing.yaml"], "missing.yaml"),
        (["--env=game:bal"], "Did you mean 'ball'?"),
        (["--env=no/such/build"], "no/such/build"),
        (
            ["--env=game:ball", "--torch-device=cuda:99"],
            "--torch-device: there is no device cuda:99",
        ),
        (["--env=game:ball", "--resume"], "there is no run"),
    ],
)
def test_failures_are_one_short_message_with_status_1(tmp_path, capsys, arguments, complaint):
    assert main(["train", f"--results-dir={tmp_path}", *arguments]) == 1
    error = capsys.readouterr().err
    assert error.startswith("[ERROR] ")
    assert complaint in error
    assert "Traceback" not in error


def test_bad_arguments_have_status_2():
    with pytest.raises(SystemExit) as exit_:
        main(["train", "--no-such-flag"])
    assert exit_.value.code == 2
