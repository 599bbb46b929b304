"""Measures Tiltyard against itself: threads, workers and many agents.

The exit status is 1 if a target is missed. benchmarks/README.md has the method.
"""

import sys
from dataclasses import replace
from statistics import median

from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.runs import CEILING, TILTYARD, Trainer, speed_ratios, take_turns
from harness.workload import Workload, load_workloads

CROWDS = 256, 2560


def time_threading(workload: Workload, repeats: int, report: Report) -> None:
    sides = {
        "threaded": (TILTYARD, workload.with_settings(threaded=True)),
        "ceiling": (CEILING, workload),
        "unthreaded": (TILTYARD, workload.with_settings(threaded=False)),
    }
    runs = take_turns(sides, repeats)
    threaded = speed_ratios(runs["threaded"], runs["ceiling"])
    unthreaded = speed_ratios(runs["unthreaded"], runs["ceiling"])
    updates = [
        [run.work.gradient_steps for run in runs[side]] for side in ("threaded", "unthreaded")
    ]
    faults = ["too slow"] if median(threaded) < workload.target else []
    if not all(map(min, updates)):
        faults.append("no updates")
    row = {
        "Workload": workload.title,
        "Ceiling, steps/s": f"{median(run.speed for run in runs['ceiling']):,.0f}",
        "Threaded (range)": spread(threaded, ".1%"),
        "Unthreaded (range)": spread(unthreaded, ".1%"),
        "Gradient steps": " and ".join(f"{median(each):,.0f}" for each in updates),
        "Target": f"{workload.target:.0%}, {verdict(faults)}",
    }
    report.add({"workload": workload, "runs": runs}, faults, row)


def time_crowds(workload: Workload, repeats: int, report: Report) -> None:
    sides = {
        f"{trainer.name} with {agents}": (
            trainer,
            replace(workload, game=[*workload.game, f"agents={agents}"]),
        )
        for trainer in (TILTYARD, CEILING)
        for agents in CROWDS
    }
    runs = take_turns(sides, repeats)
    few, many, *ceilings = runs.values()
    rise = speed_ratios(few, many)
    faults = ["it rises"] if median(rise) > 1 else []
    rows = [
        {
            "Agents": f"{agents:,}",
            "µs per step (range)": spread((1e6 / run.speed for run in ours), ".1f"),
            "Ceiling, µs": f"{median(1e6 / run.speed for run in ceiling):.1f}",
            "Gradient steps": f"{median(run.work.gradient_steps for run in ours):,.0f}",
            "Cost ratio (range)": spread(rise, ".2f") if ours is many else "",
            "Target": f"1 at most, {verdict(faults)}" if ours is many else "",
        }
        for agents, ours, ceiling in zip(CROWDS, (few, many), ceilings, strict=True)
    ]
    report.add({"workload": workload, "runs": runs}, faults, *rows)


def time_workers(workload: Workload, repeats: int, report: Report) -> None:
    def with_workers(count: int) -> tuple[Trainer, Workload]:
        config = workload.config | {"env_settings": {"env_workers": count}}
        return TILTYARD, replace(workload, config=config)

    runs = take_turns({"workers": with_workers(2), "one process": with_workers(0)}, repeats)
    ratios = speed_ratios(*runs.values())
    faults = ["too slow"] * (median(ratios) < workload.target)
    row = {"Workload": workload.title}
    row |= {
        f"{k.capitalize()}, steps/s": f"{median(x.speed for x in v):,.0f}" for k, v in runs.items()
    }
    row |= {
        "Ratio (range)": spread(ratios, ".2f"),
        "Target": f"{workload.target:g}, {verdict(faults)}",
    }
    report.add({"workload": workload, "runs": runs}, faults, row)


def main() -> int:
    workloads = load_workloads("overheads")
    parser = Parser("overheads", __doc__, list(workloads))
    parser.add_count("--repeats", 3, "runs of each")
    args = parser.parse()
    report = Report(args.json)
    for part in args.parts:
        measure = {"crowds": time_crowds, "workers": time_workers}.get(part, time_threading)
        measure(workloads[part].scaled(args.scale), args.repeats, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
