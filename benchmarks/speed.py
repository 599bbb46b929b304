"""Compares Tiltyard's speed and memory with mlagents-learn's and Stable-Baselines3's.

They take turns on the same game and the same YAML, and the game keeps the time. The exit status is
1 if a workload misses its target. benchmarks/README.md has the method.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

import sb3
import upstream
from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.runs import CEILING, TILTYARD, Run, Trainer, speed_ratios, take_turns
from harness.work import disagreement
from harness.workload import Workload, load_workloads

from tiltyard.networks.ops.arithmetic import has_bfloat16

LEAST_RATIO = 0.9  # of another source's speed


def compare(workload: Workload, peer: Trainer, repeats: int, report: Report) -> None:
    sides = {"tiltyard": TILTYARD, "peer": peer, "ceiling": CEILING}
    runs = take_turns({side: (each, workload) for side, each in sides.items()}, repeats)
    ours, theirs = runs["tiltyard"], runs["peer"]
    ratios, faults = (
        speed_ratios(ours, theirs),
        find_faults(workload, ours, theirs, runs["ceiling"]),
    )
    other = f", or {workload.or_of_ceiling:.0%} of the ceiling" if workload.or_of_ceiling else ""
    speeds = {
        "Workload": workload.title,
        "Peer": peer.name,
        "Tiltyard, steps/s": f"{median(run.speed for run in ours):,.0f}",
        "Peer, steps/s": f"{median(run.speed for run in theirs):,.0f}",
        "Ceiling, steps/s": f"{median(run.speed for run in runs['ceiling']):,.0f}",
        "Ratio (range)": spread(ratios, ".2f"),
        "Target": f"{workload.target:g}{other}, {verdict(faults)}",
    }
    costs = {"Workload: Tiltyard and peer": workload.title, **cost_cells(ours, theirs)}
    figures = {"workload": workload, "peer": peer.name, "runs": runs, "ratios": ratios}
    report.add(figures, faults, speeds, costs)


def time_alone(workload: Workload, repeats: int, report: Report) -> None:
    runs = take_turns({"tiltyard": (TILTYARD, workload)}, repeats)
    speeds = spread((run.speed for run in runs["tiltyard"]), ",.0f")
    row = {"Workload": workload.title, "Steps/s (range)": speeds, **cost_cells(runs["tiltyard"])}
    report.add({"workload": workload, "runs": runs}, [], row)


def compare_sources(workload: Workload, source: Path, repeats: int, report: Report) -> None:
    sides = {"this": TILTYARD, "other": replace(TILTYARD, library=[source])}
    runs = take_turns({side: (each, workload) for side, each in sides.items()}, repeats)
    ratios = speed_ratios(runs["this"], runs["other"])
    faults = ["slower"] if median(ratios) < LEAST_RATIO else []
    row = {
        "Workload: this source and the other": workload.title,
        "Steps/s": " and ".join(f"{median(r.speed for r in each):,.0f}" for each in runs.values()),
        "Ratio (range)": spread(ratios, ".2f"),
        "Target": f"{LEAST_RATIO:g}, {verdict(faults)}",
        **cost_cells(*runs.values()),
    }
    report.add({"workload": workload, "runs": runs, "ratios": ratios}, faults, row)


def find_faults(
    workload: Workload, ours: list[Run], theirs: list[Run], ceiling: list[Run]
) -> list[str]:
    faults = {
        disagreement(a.work, b.work, peer_has_value_network=not workload.is_gymnasium)
        for a, b in zip(ours, theirs, strict=True)
    }
    is_near_ceiling = median(speed_ratios(ours, ceiling)) >= (workload.or_of_ceiling or math.inf)
    if median(speed_ratios(ours, theirs)) < workload.target and not is_near_ceiling:
        faults.add("too slow")
    if median(run.memory for run in ours) > median(run.memory for run in theirs):
        faults.add("more memory")
    return sorted(filter(None, faults))


def cost_cells(*sides: list[Run]) -> dict[str, str]:
    def medians(figure: Callable[[Run], float], form: str = ",.0f") -> str:
        return " and ".join(f"{median(map(figure, runs)):{form}}" for runs in sides)

    return {
        "Gradient steps": medians(lambda run: run.work.gradient_steps),
        "Parameters": medians(lambda run: run.work.parameters),
        "Peak memory, MiB": medians(lambda run: run.memory / 2**20),
        "Start-up, s": medians(lambda run: run.startup, ".1f"),
    }


def main() -> int:
    workloads = load_workloads("speed")
    parser = Parser("speed", __doc__, workloads)
    parser.add_count("--repeats", 3, "runs of each trainer")
    parser.add_upstream_python()
    parser.add_argument(
        "--only-tiltyard",
        action="store_true",
        help="time no peer and no ceiling, and by default write build/speed-tiltyard.json",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="SRC",
        help="as --only-tiltyard, but taking turns with the Tiltyard in another checkout's src",
    )
    args = parser.parse()
    if args.against and not (args.against / "tiltyard" / "__init__.py").is_file():
        parser.error(f"{args.against} holds no tiltyard package; give a checkout's src folder")
    chosen = [workloads[name].scaled(args.scale) for name in args.parts]
    if has_bfloat16():
        chosen = [replace(each, target=each.target_with_bfloat16 or each.target) for each in chosen]

    if args.only_tiltyard or args.against:
        is_default = args.json == parser.get_default("json")
        report = Report(args.json.with_stem("speed-tiltyard") if is_default else args.json)
        for workload in chosen:
            if args.against:
                compare_sources(workload, args.against, args.repeats, report)
            else:
                time_alone(workload, args.repeats, report)
        return report.finish()

    # All are installed first, so that a failure to install comes at once.
    peers = [
        sb3.trainer() if workload.is_gymnasium else upstream.trainer(args.upstream_python)
        for workload in chosen
    ]
    report = Report(args.json)
    for workload, peer in zip(chosen, peers, strict=True):
        compare(workload, peer, args.repeats, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
