"""Measures what a network's delay costs collectors on Ray.

The trainer and the head are in one network namespace, and a node with the collectors and their
waiting players is in another. Neither reaches anything but the other. README.md has the method.
"""

import os
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

from harness.cluster import VARIABLES, Cluster, can_isolate
from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.runs import TILTYARD, speed_ratios, train, turns
from harness.workload import load_workloads

TARGET = 0.9


def main() -> int:
    workloads = load_workloads("collectors")
    parser = Parser("ray_delay", __doc__, workloads)
    parser.add_count("--repeats", 3, "runs with the delay, and without")
    parser.add_count("--players", 4, "players of the game, each with its own collector")
    parser.add_count("--delay", 20, "milliseconds that a round trip takes")
    args = parser.parse()
    if not can_isolate():
        parser.error("Ray probes outside addresses, and no network namespace can be made here")
    os.environ.update(VARIABLES)
    report, delays = Report(args.json), {"none": 0, "delayed": args.delay / 1e3}
    with tempfile.TemporaryDirectory(dir="/tmp") as root, closing(Cluster(Path(root))) as cluster:
        cluster.add_far_network()
        cluster.add_node("--num-cpus=0").wait()
        cluster.add_node(f"--num-cpus={args.players}").wait()
        command = [*cluster.enter(), *TILTYARD.command, f"--ray={cluster.address}"]
        for name in args.parts:
            workload = workloads[name].scaled(args.scale * args.players)
            workload, runs = replace(workload, copies=args.players), {side: [] for side in delays}
            for seed, side in turns(delays, args.repeats):
                cluster.set_delay(delays[side])
                runs[side].append(run := train(replace(TILTYARD, command=command), workload, seed))
                print(f"{name}, seed {seed}, {side}: {run.speed:,.0f} steps/s", file=sys.stderr)
            shares = speed_ratios(runs["delayed"], runs["none"])
            faults = ["too slow"] if median(shares) < TARGET else []
            row = {
                "Workload": workload.title,
                "With no delay, steps/s": f"{median(run.speed for run in runs['none']):,.0f}",
                f"Share of that with {args.delay} ms (range)": spread(shares, ".0%"),
                "Target": f"{TARGET:.0%}, {verdict(faults)}",
            }
            report.add({"workload": workload, "runs": runs}, faults, row)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
