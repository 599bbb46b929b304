import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

import tiltyard  # noqa: F401 (it turns telemetry off, before a test imports onnxruntime)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's files, which lies beside the checkout and never in it."""
    if not (SHARED / "real-files").is_dir():
        if os.environ.get("TILTYARD_REQUIRE_SHARED"):
            pytest.fail(f"{SHARED} is missing")
        pytest.skip("needs the reference files in ../shared")
    return SHARED


@pytest.fixture
def log(caplog):
    caplog.set_level("INFO", "tiltyard")
    return caplog


@pytest.fixture
def hold(monkeypatch):
    """Opens a file as another program would. Until that is closed, it cannot be moved or deleted.

    Windows sees to that, and elsewhere its refusals are imitated. Tiltyard's waits are shortened.
    """
    for name, seconds in {"BRIEF": 0.01, "SHORT": 0.02, "LONG": 0.1}.items():
        monkeypatch.setattr(f"tiltyard.runs.in_use.{name}_SECONDS", seconds)
    opened, identities = [], []

    def hold(path):
        identities.append(path.stat())
        opened.append(path.open("rb"))
        return opened[-1]

    def is_held(path, dir_fd):
        with suppress(OSError):
            found = os.stat(path, dir_fd=dir_fd)
            pairs = zip(opened, identities, strict=False)
            return any(os.path.samestat(found, each) and not file.closed for file, each in pairs)
        return False

    def refusing(action):
        def guarded(*paths, **options):
            if any(is_held(path, options.get("dir_fd")) for path in paths):
                raise PermissionError(13, "Access is denied", str(paths[0]))
            return action(*paths, **options)

        return guarded

    if sys.platform != "win32":
        for name in ("replace", "rename", "unlink"):
            monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    yield hold
    for file in opened:
        file.close()


@pytest.fixture(scope="session", autouse=True)
def _on_the_cpu_unless_told():
    """Where there is a GPU, a trial's timing would otherwise decide what a test sees."""
    from tiltyard.training import setup  # which loads torch, and so must follow OMP_NUM_THREADS

    with patch.object(setup, "better_device", return_value=(setup.CPU, "in a test")):
        yield
