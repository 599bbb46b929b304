"""Measures how much of its players' speed `auto` uses, with the collectors that it chooses.

The ceiling is the same players with a trainer that does not learn. Players wait where a real one
would work, so that the trainer's side can be measured on few cores. README.md has the method.
"""

import sys
from dataclasses import replace
from statistics import median

from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.runs import CEILING, TILTYARD, speed_ratios, take_turns
from harness.workload import load_workloads


def main() -> int:
    workloads = load_workloads("collectors")
    parser = Parser("collectors", __doc__, workloads)
    parser.add_count("--repeats", 3, "runs of each trainer")
    parser.add_count("--players", 4, "players of the game")
    parser.add_argument("--device", default="cpu", help="for the learner (default: cpu)")
    args = parser.parse()
    report = Report(args.json)
    for name in args.parts:
        workload = workloads[name].scaled(args.scale * args.players)
        config = workload.config | {"torch_settings": {"device": args.device}}
        workload = replace(workload, copies=args.players, config=config)
        alone = replace(workload, config=config | {"env_settings": {"collectors": 0}})
        sides = {"chosen": (TILTYARD, workload), "none": (TILTYARD, alone)}
        runs = take_turns(sides | {"ceiling": (CEILING, workload)}, args.repeats)
        shares = {side: speed_ratios(runs[side], runs["ceiling"]) for side in sides}
        faults = ["too slow"] if median(shares["chosen"]) < workload.target else []
        row = {
            "Workload": workload.title,
            "Ceiling, steps/s": f"{median(run.speed for run in runs['ceiling']):,.0f}",
            "Share of it (range)": spread(shares["chosen"], ".0%"),
            "With --collectors 0": spread(shares["none"], ".0%"),
            "Peak memory, MiB": f"{median(run.memory for run in runs['chosen']) / 2**20:,.0f}",
            "Target": f"{workload.target:.0%}, {verdict(faults)}",
        }
        report.add({"workload": workload, "runs": runs}, faults, row)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
