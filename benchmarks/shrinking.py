"""Checks that a large policy shrinks and keeps its score.

The exit status is 1 if a target is missed. benchmarks/README.md has the method.
"""

import logging
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from harness.command_line import Parser
from harness.reports import Report, spread, verdict

import tiltyard

CHEAPER, KEPT = 10, 0.95
GAMES = {
    "ball": ({"env": "game:ball", "env_args": ["agents=32"]}, 30_000),
    "pendulum": ({"env": "gym:Pendulum-v1"}, 50_000),
}
LARGE = {
    "trainer_type": "auto",
    "hyperparameters": {"method": "on_policy"},
    "network_settings": {"hidden_units": 512, "num_layers": 3},
}


def shrunk(name: str, seed: int, scale: float, folder: Path) -> dict[str, dict[str, Any]]:
    game, steps = GAMES[name]
    flags = {"results_dir": folder, "run_id": f"{name}-{seed}", "seed": seed, "quiet": True}
    run = tiltyard.train(
        {"default_settings": LARGE}, max_steps=round(steps * scale), **game, **flags
    )
    return tiltyard.shrink(run.folder, run.folder / "small.onnx", seed=1_000 + seed, quiet=True)


def shrinking(name: str, seeds: int, scale: float, folder: Path, report: Report) -> None:
    runs = [shrunk(name, seed + 1, scale, folder) for seed in range(seeds)]

    def both(key: str, form: str) -> str:
        sides = ("original", "shrunk")
        return " and ".join(f"{median(run[side][key] for run in runs):{form}}" for side in sides)

    scores = [(run["original"]["mean_reward"], run["shrunk"]["mean_reward"]) for run in runs]
    kept = [1 - (before - after) / abs(before) for before, after in scores]
    cheaper = [run["original"]["multiply_adds"] / run["shrunk"]["multiply_adds"] for run in runs]
    faults = ["too large"] * (median(cheaper) < CHEAPER) + ["skill lost"] * (median(kept) < KEPT)
    row = {
        "Game: original and shrunk": name,
        "Bytes": both("bytes", ",.0f"),
        "Multiply-adds": both("multiply_adds", ",.0f"),
        "Microseconds": both("microseconds_per_decision", ".0f"),
        "Score": both("mean_reward", ".1f"),
        "Kept (range)": spread(kept, ".0%"),
        "Target": verdict(faults),
    }
    report.add({"game": name, "runs": runs}, faults, row)


def main() -> int:
    parser = Parser("shrinking", __doc__, list(GAMES))
    parser.add_count("--seeds", 3, "runs of each game")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    report = Report(args.json)
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        for part in args.parts:
            shrinking(part, args.seeds, args.scale, Path(folder), report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
