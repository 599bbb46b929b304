"""Output that cannot be written, and Ctrl-C before a program has loaded."""

import json
import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

from tests.training.synthetic import small

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")

PROGRAMS = {each.name: each.module for each in distribution("tiltyard").entry_points}
FULL = "[ERROR] Cannot write the output: No space left on device. Send it elsewhere.\n"


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "c.json").write_text(json.dumps({"default_settings": small(max_steps=300)}))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def shell(line, stdout=None, **variables):
        env = os.environ | {"PATH": path, "PYTHONUNBUFFERED": ""} | variables
        done = subprocess.run(
            line, shell=True, cwd=tmp_path, env=env, stdout=stdout, stderr=subprocess.PIPE
        )
        return done.returncode, done.stderr.decode()

    return shell


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_program_reports_a_full_disk(shell, program):
    assert shell(f"{program} --help > /dev/full") == (1, FULL)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_fails_and_a_reader_that_left_does_not(shell, unbuffered):
    assert shell("tiltyard check > /dev/full", PYTHONUNBUFFERED=unbuffered) == (1, FULL)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert shell("tiltyard check", pipe, PYTHONUNBUFFERED=unbuffered) == (0, "")
    assert shell("tiltyard check >&-") == (0, "")


@pytest.mark.parametrize(("where", "expected"), [("> /dev/full", (1, FULL)), (">&-", (0, ""))])
def test_training_goes_on_without_its_output(shell, tmp_path, where, expected):
    assert shell(f"tiltyard train c.json --env game:ball {where}") == expected
    assert (tmp_path / "results/ppo/3DBall.onnx").is_file()


def test_a_path_that_is_too_long(shell):
    status, error = shell(f"tiltyard train --env game:ball --results-dir {'r' * 300}")
    assert status == 1
    (line,) = error.splitlines()
    assert "too long. " in line  # followed by advice, whose words depend on Python's version


@pytest.mark.parametrize("module", sorted(set(PROGRAMS.values())))
def test_ctrl_c_while_a_program_loads_prints_nothing(module):
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, details):
    if event == "import" and details[0] == "argparse":
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
import {module}
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (-2, b"")
