"""Compares the steps that Tiltyard and mlagents-learn need to reach a goal.

The game counts the steps, judges the returns and ends a run at its goal. The exit status is 1 if a
target is missed. benchmarks/README.md has the method.
"""

import math
import sys
from concurrent.futures import ThreadPoolExecutor

import upstream
from harness.cache import Cache
from harness.command_line import BUILD, Parser
from harness.ranks import chance_of_ranking_so_high, find_faults
from harness.reports import Report, spread, verdict
from harness.runs import TILTYARD, Run
from harness.workload import Workload, load_workloads


def steps_to_goal(runs: list[Run]) -> list[float]:
    return [run.steps if run.reached_goal else math.inf for run in runs]


def compare_steps(workload: Workload, runs: dict[str, list[Run]], report: Report) -> None:
    ours, theirs = (steps_to_goal(runs[side]) for side in ("tiltyard", "peer"))
    faults, chance = find_faults(ours, theirs), chance_of_ranking_so_high(ours, theirs)
    row = {
        "Workload": workload.title,
        "Goal": f"{workload.goal:g}",
        "Tiltyard, steps (range)": describe(ours),
        f"mlagents-learn {upstream.VERSION}, steps (range)": describe(theirs),
        "p": f"{chance:.3f}",
        "No worse beyond seed noise": verdict(faults),
    }
    report.add({"workload": workload, "runs": runs, "p": chance}, faults, row)


def describe(steps: list[float]) -> str:
    return spread(steps, ",.0f").replace("inf", "never")


def main() -> int:
    workloads = load_workloads("learning")
    parser = Parser("learning", __doc__, list(workloads))
    parser.add_count("--seeds", 5, "runs of each trainer")
    parser.add_count("--jobs", 2, "runs at a time")
    parser.add_upstream_python()
    args = parser.parse()
    workloads = {name: each.scaled(args.scale) for name, each in workloads.items()}
    peer, seeds = upstream.trainer(args.upstream_python), range(1, args.seeds + 1)
    cache, report = Cache(BUILD / "learning"), Report(args.json)

    pool = ThreadPoolExecutor(args.jobs)
    try:
        started = {
            name: {
                side: [pool.submit(cache.run, each, workloads[name], seed) for seed in seeds]
                for side, each in {"peer": peer, "tiltyard": TILTYARD}.items()
            }
            for name in args.parts
        }
        for name, futures in started.items():
            runs = {side: [run.result() for run in each] for side, each in futures.items()}
            compare_steps(workloads[name], runs, report)
    finally:
        pool.shutdown(cancel_futures=True)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
