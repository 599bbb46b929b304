import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import tiltyard

SMALL = {
    "max_steps": 10**9,
    "summary_freq": 500,
    "time_horizon": 16,
    "checkpoint_interval": 10**9,
    "hyperparameters": {"batch_size": 64, "buffer_size": 256},
    "network_settings": {"hidden_units": 8},
    "trainer_type": "ppo",
}


def eventually(condition, seconds=90):
    """Returns the first result that is true."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(tiltyard.RunError, OSError):
            if result := condition():
                return result
        time.sleep(0.05)
    return pytest.fail("it did not happen in time")


def get(address, path="/", method="GET", **headers):
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


def status_of(run="a"):
    (found,) = tiltyard.status(run)["runs"]
    return found


def is_training(run="a"):
    found = status_of(run)
    has_loaded = found["max_steps"] or found["steps_per_second"]  # a resume has steps before that
    return found["state"] == "running" and found["steps"] > 0 and has_loaded


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    """Trains on a thread, and gives the future of its result once it is under way."""
    ids = []

    def start(config=None, env="game:ball", run_id="a", **flags):
        config = {"default_settings": SMALL} | (config or {})
        future = pool.submit(tiltyard.train, config, env=env, run_id=run_id, quiet=True, **flags)
        ids.append(run_id)
        eventually(lambda: future.done() or is_training(run_id))
        return future

    with ThreadPoolExecutor() as pool:
        yield start
        for each in ids:
            with suppress(tiltyard.RunError):
                tiltyard.stop(each)


@pytest.fixture
def command():
    """Starts `tiltyard` in a process of its own, whose output goes to the file `.log`."""
    processes = []

    def command(*words):
        with (log := Path(f"{len(processes)}.log")).open("wb") as output:
            program = [sys.executable, "-m", "tiltyard", *words]
            processes.append(subprocess.Popen(program, stdout=output, stderr=subprocess.STDOUT))
        processes[-1].log = log
        return processes[-1]

    yield command
    for each in processes:
        each.kill()
        each.wait()
