import os
import signal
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


@pytest.fixture(scope="session", autouse=True)
def _on_the_cpu_unless_told():
    """Where there is a GPU, a trial's timing would otherwise decide what a test sees."""
    from tiltyard.training import setup  # which loads torch, and so must follow OMP_NUM_THREADS

    with patch.object(setup, "better_device", return_value=(setup.CPU, "in a test")):
        yield
