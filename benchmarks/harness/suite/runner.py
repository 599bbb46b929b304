"""Runs trials on a copy of a source tree, and keeps their results."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from ..source import digest
from ..workload import BENCHMARKS
from .trial import RESULT, Result, Trial

_THREADS = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class TrialFailed(Exception):
    pass


class Runner:
    """It copies `source` into `scratch`, so that the source may be edited while trials run."""

    def __init__(self, source: Path, scratch: Path, cache: Path) -> None:
        self._scratch, self._cache = scratch, cache
        for package in (source / "tiltyard", BENCHMARKS / "harness"):
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(package, scratch / package.name, ignore=ignore)
        self.version = digest(scratch / "tiltyard", scratch / "harness" / "suite")

    def folder(self, trial: Trial) -> Path:
        """For its result, its log and its models."""
        key = json.dumps([self.version, asdict(trial)], sort_keys=True)
        return self._cache / trial.game / hashlib.sha256(key.encode()).hexdigest()[:16]

    def result(self, trial: Trial) -> Result:
        folder = self.folder(trial)
        if not (folder / RESULT).is_file():
            self._run(trial, folder)
        return Result(**json.loads((folder / RESULT).read_bytes()))

    def _run(self, trial: Trial, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted trial left
        folder.mkdir(parents=True)
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        path = os.pathsep.join(str(Path(each).absolute()) for each in (self._scratch, *inherited))
        with (log := folder / "output.log").open("wb") as output:
            process = subprocess.run(
                [sys.executable, "-m", "harness.suite.trial", json.dumps(asdict(trial))],
                cwd=folder,
                env=os.environ | _THREADS | {"PYTHONPATH": path},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        for checkpoint in folder.glob("results/*/*/*-*.pt"):  # a long run keeps a hundred
            checkpoint.unlink()
        if process.returncode:
            last = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
            raise TrialFailed(f"{last}\nThe whole output is in {log}")
