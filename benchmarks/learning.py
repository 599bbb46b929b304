"""Compares how soon Tiltyard and mlagents-learn learn: in steps, and in the race by the clock.

The game counts the steps, judges the returns and ends a run at its goal. The exit status is 1 if a
target is missed. docs/benchmarks.md has the method.
"""

import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

import upstream
from harness.cache import Cache
from harness.command_line import BUILD, Parser
from harness.ranks import chance_of_ranking_so_high, find_faults
from harness.reports import Report, spread, verdict
from harness.runs import TILTYARD, Run, Trainer, turns
from harness.workload import BENCHMARKS, Workload, load_workloads
from ruamel.yaml import YAML

from tiltyard.config.loading import load_settings
from tiltyard.errors import TiltyardError

RACE_TARGET = 10  # times sooner
RACE_CLOCKS: dict[str, Callable[[Run], float]] = {
    "first decision": lambda run: run.seconds,
    "launch": lambda run: run.startup + run.seconds,
}


def costs(runs: list[Run], cost: Callable[[Run], float]) -> list[float]:
    return [cost(run) if run.reached_goal else math.inf for run in runs]


def compare_steps(workload: Workload, runs: dict[str, list[Run]], report: Report) -> None:
    ours, theirs = (costs(runs[side], lambda run: run.steps) for side in ("tiltyard", "peer"))
    faults, chance = find_faults(ours, theirs), chance_of_ranking_so_high(ours, theirs)
    row = {
        "Workload": workload.title,
        "Goal": f"{workload.goal:g}",
        "Tiltyard, steps (range)": describe(ours, ",.0f"),
        f"mlagents-learn {upstream.VERSION}, steps (range)": describe(theirs, ",.0f"),
        "p": f"{chance:.3f}",
        "No worse beyond seed noise": verdict(faults),
    }
    report.add({"workload": workload, "runs": runs, "p": chance}, faults, row)


def compare_times(racer: Workload, runs: dict[str, list[Run]], report: Report) -> None:
    for start, clock in RACE_CLOCKS.items():
        ours, theirs = costs(runs["tiltyard"], clock), costs(runs["peer"], clock)
        is_finished = math.isfinite(median(ours) + median(theirs))
        ratio = median(theirs) / median(ours) if is_finished else None
        faults = ["goal not reached"] if ratio is None else ["too slow"] * (ratio < RACE_TARGET)
        row = {
            f"To a return of {racer.goal:g}, from": f"The {start}",
            f"`{racer.title}`, s (range)": describe(ours, ".1f"),
            f"mlagents-learn {upstream.VERSION}, s (range)": describe(theirs, ".1f"),
            "Times sooner": "" if ratio is None else f"{ratio:.1f}",
            "Target": f"{RACE_TARGET}, {verdict(faults)}",
        }
        report.add({"workload": racer, "from": start, "runs": runs, "ratio": ratio}, faults, row)


def describe(values: list[float], form: str) -> str:
    return spread(values, form).replace("inf", "never")


def load_racer(path: Path, rival: Workload, scale: float) -> Workload:
    """An example, on as many agents as it asks for, with its rival's goal."""
    try:
        settings = load_settings(path)
    except TiltyardError as error:
        sys.exit(f"{error}\nThe race needs a config. Give one with --race-config.")
    if settings.env_settings.num_envs > 1:
        sys.exit(f"{path}: the race is judged by one player. Use num_areas in place of num_envs.")
    (behavior,) = settings.behaviors.values()
    return replace(
        rival,
        name="race",
        title=path.name,
        game=[rival.game[0], *(settings.env_settings.env_args or ())],
        steps=behavior.max_steps,
        config=YAML(typ="safe").load(path),
    ).scaled(scale)


def race(
    cache: Cache, sides: dict[str, tuple[Trainer, Workload]], seeds: int
) -> dict[str, list[Run]]:
    """One run at a time, since the clock decides."""
    runs: dict[str, list[Run]] = {side: [] for side in sides}
    for seed, side in turns(sides, seeds):
        runs[side].append(cache.run_anew(*sides[side], seed))
    return runs


def main() -> int:
    workloads = load_workloads("learning")
    parser = Parser("learning", __doc__, ["race", *workloads])
    parser.add_count("--seeds", 5, "runs of each trainer")
    parser.add_count("--jobs", 2, "runs at a time, except in the race")
    parser.add_upstream_python()
    parser.add_argument(
        "--race-config",
        type=Path,
        default=BENCHMARKS.parent / "examples" / "ball_fast.yaml",
        metavar="FILE",
        help="Tiltyard's settings for the race (default: examples/ball_fast.yaml)",
    )
    args = parser.parse()
    workloads = {name: each.scaled(args.scale) for name, each in workloads.items()}
    peer, seeds = upstream.trainer(args.upstream_python), range(1, args.seeds + 1)
    cache, report = Cache(BUILD / "learning"), Report(args.json)

    # First, so that upstream's runs serve for ball-ppo too.
    if "race" in args.parts:
        rival = workloads["ball-ppo"]
        racer = load_racer(args.race_config, rival, args.scale)
        sides = {"tiltyard": (TILTYARD, racer), "peer": (peer, rival)}
        compare_times(racer, race(cache, sides, args.seeds), report)

    pool = ThreadPoolExecutor(args.jobs)
    try:
        started = {
            name: {
                side: [pool.submit(cache.run, each, workloads[name], seed) for seed in seeds]
                for side, each in {"peer": peer, "tiltyard": TILTYARD}.items()
            }
            for name in args.parts
            if name != "race"
        }
        for name, futures in started.items():
            runs = {side: [run.result() for run in each] for side, each in futures.items()}
            compare_steps(workloads[name], runs, report)
    finally:
        pool.shutdown(cancel_futures=True)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
