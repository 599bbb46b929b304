"""One `tiltyard train`, in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiltyard.runs.folder import RunFolder

from ..runs import TILTYARD, python_path


@dataclass(frozen=True)
class Trained:
    folder: Path  # the run's own
    seconds: float  # from the launch to the exit
    processor_seconds: float

    @property
    def evidence(self) -> str:
        return RunFolder(self.folder).diagnosis.read_text(encoding="utf-8")


def auto_config(**settings: Any) -> dict[str, Any]:
    return {"default_settings": {"trainer_type": "auto", **settings}}


@contextmanager
def trained(
    config: Mapping[str, Any], seed: int, *flags: str, one_thread: bool = False
) -> Iterator[Trained]:
    """The run's files last as long as the block."""
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        folder = Path(name)
        path, log = folder / "config.json", folder / "output.log"
        path.write_text(json.dumps(config), encoding="utf-8")
        flags = (f"--seed={seed}", "--run-id=run", "--torch-device=cpu", *flags)
        variables = {"PYTHONPATH": python_path()} | ({"OMP_NUM_THREADS": "1"} if one_thread else {})
        with log.open("wb") as output:
            launch = time.monotonic()
            process = subprocess.Popen(
                [*TILTYARD.command, path, *flags],
                cwd=folder,
                env=os.environ | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - launch
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            text = log.read_text(encoding="utf-8", errors="replace")
            sys.exit(f"{text}\nTraining with {' '.join(flags)} failed, with the output above.")
        yield Trained(folder / "results" / "run", seconds, usage.ru_utime + usage.ru_stime)
