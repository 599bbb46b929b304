"""Timing a workload's updates, with its game in this process."""

import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest.mock import patch

import tiltyard
from tiltyard.training.updater import Updater

from .stand_ins import STAND_INS, open_stand_in
from .workload import Workload


class Round(NamedTuple):
    """The updates that fell due together, with the game's step and the clock after them."""

    step: int
    end: float
    seconds: float
    gradient_steps: int


@dataclass(frozen=True)
class Run:
    milliseconds: float  # for each gradient step, with its share of the rest of the update
    steps_per_second: float


def train(workload: Workload, torch_settings: dict[str, Any], seed: int) -> Run:
    rounds: list[Round] = []

    class Timed(Updater):
        def learn_if_due(self, step: int) -> None:
            before, start = self._learner.gradient_steps, time.perf_counter()
            super().learn_if_due(step)  # whose check waits for the device
            if made := self._learner.gradient_steps - before:
                rounds.append(Round(step, end := time.perf_counter(), end - start, made))

    game, *options = workload.game
    (behavior,) = workload.config["behaviors"].values()
    with ExitStack() as stack:
        stack.enter_context(patch("tiltyard.training.trainer.updater_for", lambda _: Timed))
        if game in STAND_INS:
            stand_in, game = open_stand_in(game, 1, seed), "game:ball"
            opener = "tiltyard.training.launch.open_environment"
            stack.enter_context(patch(opener, return_value=stand_in))
        tiltyard.train(
            {"default_settings": behavior, "torch_settings": torch_settings},
            env=game,
            env_args=options,
            max_steps=workload.steps,
            seed=seed,
            results_dir=stack.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-")),
            quiet=True,
        )
    if len(rounds) < 2:
        sys.exit(f"{workload.title} made fewer than two updates. Raise --scale.")
    first, *rest = rounds[len(rounds) // 4 :]  # the earlier ones warm up and capture
    milliseconds = 1e3 * sum(x.seconds for x in rest) / sum(x.gradient_steps for x in rest)
    return Run(milliseconds, (rest[-1].step - first.step) / (rest[-1].end - first.end))
