"""Following a run by the summaries that it prints."""

import json
import math
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from os import environ
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from .runs import TILTYARD, python_path


class Summary(NamedTuple):
    seconds: float  # since the launch
    step: int
    reward: float
    trainer: psutil.Process


def follow(behavior: Mapping[str, Any], flags: Sequence[Any]) -> Iterator[Summary]:
    """Closing the iterator kills the run."""
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        config = json.dumps({"default_settings": behavior})
        Path(folder, "config.json").write_text(config, encoding="utf-8")
        launch, output = time.monotonic(), []
        with psutil.Popen(
            [*TILTYARD.command, "config.json", *map(str, flags)],
            cwd=folder,
            env=environ | {"PYTHONPATH": python_path(), "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as trainer:
            try:
                for line in trainer.stdout:
                    output.append(line)
                    if step := re.search(r"Step: (\d+)\.", line):
                        reward = re.search(r"Mean Reward: (-?\d+\.\d+)", line)
                        mean = float(reward[1]) if reward else math.nan
                        yield Summary(time.monotonic() - launch, int(step[1]), mean, trainer)
            except BaseException:
                trainer.kill()
                raise
    if trainer.returncode:
        sys.exit(f"{''.join(output)}\nTraining failed, with the output above.")
