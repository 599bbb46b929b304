"""Training on a CUDA device, with graphs and without, against the same machine's processor.

The exit status is 1 if graphs make a gradient step slower. docs/benchmarks.md has the method.
"""

import logging
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from harness.auto.training import auto_config
from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.runs import turns
from harness.stand_ins import STAND_INS, open_stand_in
from harness.workload import Workload, load_workloads

import tiltyard
from tiltyard.training.updater import Updater

SIDES = {
    "CPU": {"device": "cpu"},
    "Eager": {"device": "cuda", "cuda_graphs": False},
    "Graphs": {"device": "cuda"},
}


def workloads() -> dict[str, Workload]:
    known = load_workloads("speed")
    for name in ("gym-cartpole", "gym-pendulum"):  # which are here for their peer
        del known[name]
    own = {"on": {"method": "on_policy"}, "off": {"method": "off_policy", "steps_per_update": 4}}
    for name, steps in ("on", 20_000), ("off", 4_000):
        config, title = auto_config(hyperparameters=own[name]), f"`auto`, {name}-policy"
        known[f"auto-{name}"] = replace(known["joints"], title=title, config=config, steps=steps)
    return known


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
    with ExitStack() as stack:
        stack.enter_context(patch("tiltyard.training.trainer.updater_for", Timed))
        if game in STAND_INS:
            stand_in, game = open_stand_in(game, 1, seed), "game:ball"
            opener = "tiltyard.training.launch.open_environment"
            stack.enter_context(patch(opener, return_value=stand_in))
        tiltyard.train(
            workload.config | {"torch_settings": torch_settings},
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


def compare(workload: Workload, repeats: int, report: Report) -> None:
    runs: dict[str, list[Run]] = {side: [] for side in SIDES}
    for seed, side in turns(SIDES, repeats):
        runs[side].append(train(workload, SIDES[side], seed))
    pairs = zip(runs["Eager"], runs["Graphs"], strict=True)
    ratios = [eager.milliseconds / graphs.milliseconds for eager, graphs in pairs]
    faults = ["slower"] * (median(ratios) < 1)
    times = (f"{median(run.milliseconds for run in each):.2f}" for each in runs.values())
    speeds = (f"{median(run.steps_per_second for run in each):,.0f}" for each in runs.values())
    row = {
        "Workload: CPU, eager and graphs": workload.title,
        "Gradient step, ms": " / ".join(times),
        "Eager over graphs (range)": spread(ratios, ".1f"),
        "Steps/s": " / ".join(speeds),
        "No slower": verdict(faults),
    }
    print(*row.values(), sep=" | ", file=sys.stderr)
    figures = {"workload": workload.title, "device": torch.cuda.get_device_name(), "runs": runs}
    report.add(figures, faults, row)


def main() -> int:
    known = workloads()
    parser = Parser("gpu", __doc__, known)
    parser.add_count("--repeats", 3, "runs of each kind")
    args = parser.parse()
    if not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    logging.getLogger("tiltyard.devices.graphs").setLevel(logging.WARNING)
    report = Report(args.json)
    for name in args.parts:
        compare(known[name].scaled(args.scale), args.repeats, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
