"""Checks that a search pays, on examples/ball_search.yaml. The exit status is 1 if it does not.

gain      the winner against the first settings, on seeds that the search never saw
strategy  pruned Bayesian against random search, one trial at a time each: seconds to the same score
jobs      a grid with two jobs against the same grid with one
"""

import argparse
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from math import inf
from multiprocessing import get_context
from statistics import median

from harness.variants import example

import tiltyard

GOOD_SCORE = 95
LEAST_SPEED_UP = 1.6


def config(**search) -> dict:
    settings = example("ball_search", {})
    return settings | {"search": settings["search"] | search}


def gain(folder: str, repeats: int) -> bool:
    flags = {"results_dir": folder, "jobs": 2, "quiet": True}
    winner = tiltyard.search(config(), run_id="gain", seed=1, **flags)
    results = [
        tiltyard.train_many(settings, run_id=name, num_runs=5, seed=9000, **flags)
        for name, settings in (("before", config()), ("after", winner.config))
    ]
    for name, result in zip(("The first settings", "The winner"), results, strict=True):
        print(f"{name}: {', '.join(f'{score:.1f}' for score in result.scores.values())}")
    return min(results[1].scores.values()) > max(results[0].scores.values())


def _time_to_good_score(folder: str, method: str, seed: int) -> tuple[float, float, float]:
    """Also the time for all the trials, and the best score."""
    settings = config(method=method, prune=method == "bayesian", trials=40, reruns=0)
    name = f"{method}{seed}"
    result = tiltyard.search(settings, results_dir=folder, run_id=name, seed=seed, quiet=True)
    trials = json.loads((result.folder / "search.json").read_text(encoding="utf-8"))["trials"]
    elapsed, reached = 0.0, inf
    for trial in sorted(trials, key=lambda each: each["run_id"]):
        elapsed += trial["seconds"]
        if trial["state"] == "complete" and trial["score"] >= GOOD_SCORE:
            reached = min(reached, elapsed)
    return reached, elapsed, result.score


def strategy(folder: str, repeats: int) -> bool:
    methods, medians = ("bayesian", "random"), []
    # Side by side, a core each, so that both meet the same machine.
    with ProcessPoolExecutor(2, get_context("spawn"), initializer=_one_thread) as pool:
        futures = [
            [pool.submit(_time_to_good_score, folder, method, seed) for method in methods]
            for seed in range(1, repeats + 1)
        ]
        print(f"| Search | Seconds to {GOOD_SCORE} | Median | Seconds for 40 trials | Best score |")
        print("|---|---|--:|--:|--:|")
        for method, runs in zip(methods, zip(*futures, strict=True), strict=True):
            reached, total, best = zip(*(run.result() for run in runs), strict=True)
            medians.append(median(reached))
            each = ", ".join(f"{seconds:.0f}" if seconds < inf else "never" for seconds in reached)
            rest = f"{medians[-1]:.0f} | {median(total):.0f} | {median(best):.1f}"
            print(f"| {method} | {each} | {rest} |")
    return medians[0] < medians[1]


def _one_thread() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"


def jobs(folder: str, repeats: int) -> bool:
    parameters = {
        "hyperparameters.learning_rate": [1e-4, 3e-4, 1e-3, 3e-3],
        "hyperparameters.batch_size": [128, 256, 512],
    }
    settings, ratios = config(method="grid", parameters=parameters, reruns=0), []
    for repeat in range(repeats):
        seconds = {}
        for count in (1, 2) if repeat % 2 else (2, 1):
            start, name = time.perf_counter(), f"grid{repeat}-{count}"
            tiltyard.search(
                settings, results_dir=folder, run_id=name, jobs=count, seed=1, quiet=True
            )
            seconds[count] = time.perf_counter() - start
        ratios.append(seconds[1] / seconds[2])
        print(f"12 trials: {seconds[1]:.1f} s with one job, {seconds[2]:.1f} s with two")
    print(f"Two jobs finish {median(ratios):.2f} times sooner.")
    return median(ratios) >= LEAST_SPEED_UP


def main() -> int:
    parts = {part.__name__: part for part in (gain, strategy, jobs)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    parser.add_argument("--repeats", type=int, default=5, help="default: 5")
    args = parser.parse_args()
    met = []
    for name in args.part or parts:
        with tempfile.TemporaryDirectory() as folder:
            met.append(parts[name](folder, args.repeats))
        print(f"{name}: {'met' if met[-1] else 'missed'}\n", flush=True)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
