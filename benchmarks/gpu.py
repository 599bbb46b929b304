"""Training on a CUDA device, with graphs and without, against the same machine's processor.

The exit status is 1 if graphs make a gradient step slower, or if Tiltyard picks the slower device.
benchmarks/README.md has the method.
"""

import logging
import sys
from dataclasses import replace
from statistics import median
from unittest.mock import patch

import torch
from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.runs import turns
from harness.updates import Run, train
from harness.workload import Workload, load_workloads

from tiltyard.learners.device_trial import better_device

NEAR_ENOUGH = 0.8  # of the quickest side's speed
SIDES = {
    "CPU": {"device": "cpu"},
    "Eager": {"device": "cuda", "cuda_graphs": False},
    "Graphs": {"device": "cuda", "cuda_graphs": True},
}


def workloads() -> dict[str, Workload]:
    known = load_workloads("speed")
    own = {"on": {"method": "on_policy"}, "off": {"method": "off_policy", "steps_per_update": 4}}
    for name, steps in ("on", 20_000), ("off", 4_000):
        config = {"behaviors": {"StandIn": {"trainer_type": "auto", "hyperparameters": own[name]}}}
        title = f"`auto`, {name}-policy"
        known[f"auto-{name}"] = replace(known["joints"], title=title, config=config, steps=steps)
    ball = replace(known["ball-12"], title="`auto`, ball", steps=40_000)
    known["auto-ball"] = replace(ball, config={"behaviors": {"3DBall": {"trainer_type": "auto"}}})
    return known


class Chosen(Exception):
    """Ends a run as soon as it has a device."""


def default_side(workload: Workload) -> str:
    def choose(*arguments):
        raise Chosen(better_device(*arguments)[0].type)

    try:
        with patch("tiltyard.training.setup.better_device", choose):
            train(workload, {}, seed=1)
    except Chosen as device:
        return "CPU" if str(device) == "cpu" else "Graphs"
    raise AssertionError("no device was tried")


def compare(workload: Workload, repeats: int, report: Report) -> None:
    runs: dict[str, list[Run]] = {side: [] for side in SIDES}
    for seed, side in turns(SIDES, repeats):
        runs[side].append(train(workload, SIDES[side], seed))
    pairs = zip(runs["Eager"], runs["Graphs"], strict=True)
    ratios = [eager.milliseconds / graphs.milliseconds for eager, graphs in pairs]
    speeds = {side: median(run.steps_per_second for run in each) for side, each in runs.items()}
    chosen = default_side(workload)
    is_slower = speeds[chosen] < NEAR_ENOUGH * max(speeds.values())
    faults = ["graphs are slower"] * (median(ratios) < 1) + ["the slower device"] * is_slower
    times = (f"{median(run.milliseconds for run in each):.2f}" for each in runs.values())
    row = {
        "Workload: CPU, eager and graphs": workload.title,
        "Gradient step, ms": " / ".join(times),
        "Eager over graphs (range)": spread(ratios, ".1f"),
        "Steps/s": " / ".join(f"{speed:,.0f}" for speed in speeds.values()),
        "Chooses": "The CPU" if chosen == "CPU" else "The GPU",
        "Result": verdict(faults),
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
    logging.getLogger("tiltyard.devices.recording.cuda_graph").setLevel(logging.WARNING)
    report = Report(args.json)
    for name in args.parts:
        compare(known[name].scaled(args.scale), args.repeats, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
