"""Training on a CUDA device, with graphs and without, against the same machine's processor.

The exit status is 1 if graphs make a gradient step slower. docs/benchmarks.md has the method.
"""

import logging
import sys
from dataclasses import replace
from statistics import median

import torch
from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.runs import turns
from harness.updates import Run, train
from harness.workload import Workload, load_workloads

SIDES = {
    "CPU": {"device": "cpu"},
    "Eager": {"device": "cuda", "cuda_graphs": False},
    "Graphs": {"device": "cuda", "cuda_graphs": True},
}


def workloads() -> dict[str, Workload]:
    known = load_workloads("speed")
    for name in ("gym-cartpole", "gym-pendulum"):  # which are here for their peer
        del known[name]
    own = {"on": {"method": "on_policy"}, "off": {"method": "off_policy", "steps_per_update": 4}}
    for name, steps in ("on", 20_000), ("off", 4_000):
        config = {"behaviors": {"StandIn": {"trainer_type": "auto", "hyperparameters": own[name]}}}
        title = f"`auto`, {name}-policy"
        known[f"auto-{name}"] = replace(known["joints"], title=title, config=config, steps=steps)
    return known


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
