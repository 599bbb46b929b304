"""Following the processes of `scripted_build`."""

import json
import time
from contextlib import suppress

import psutil


def read_log(path):
    lines = path.read_text(encoding="utf-8").splitlines()
    return {key: value for line in lines for key, value in json.loads(line).items()}


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def wait_for_end(pids):
    pids, deadline = list(pids), time.monotonic() + 20
    while alive := list(filter(is_alive, pids)):
        assert time.monotonic() < deadline, f"{alive} of {pids} are still running"
        time.sleep(0.02)
