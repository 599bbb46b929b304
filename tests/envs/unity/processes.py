"""Following the processes of `scripted_build`."""

import json
import sys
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


def python_program(path, arguments):
    """Writes a script that can be launched as a build is, and runs Python with these arguments."""
    command = f'"{sys.executable}" {arguments}'
    if sys.platform == "win32":
        path, text = path.with_suffix(".bat"), f"@{command} %*\n"
    else:
        text = f'#!/bin/sh\nexec {command} "$@"\n'
    path.write_text(text, encoding="utf-8")
    path.chmod(0o755)
    return path
