"""Checks that `train --smooth` halves an agent's action changes and keeps its score.

The exit status is 1 if a target is missed. benchmarks/README.md has the method.
"""

import logging
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.suite import scenes

import tiltyard

CHANGES, KEPT, FINE_TUNING = 0.5, 0.97, 0.25
ARENAS = {"env_args": ["agents=32"]}


class Game(NamedTuple):
    steps: int
    episodes: int  # that each model is scored on
    flags: dict[str, Any]
    method: str = "on_policy"


GAMES = {
    "cartpole": Game(100_000, 50, {"env": "gym:CartPole-v1"}),
    "acrobot": Game(80_000, 200, {"env": "gym:Acrobot-v1"}),
    "lunar-lander": Game(250_000, 200, {"env": "gym:LunarLander-v3"}),
    "pushblock": Game(600_000, 2_000, {"env": "game:pushblock", **ARENAS}),
    "rescue": Game(60_000, 1_000, {"env": "game:rescue", "env_args": ["agents=33"]}),
    "duel": Game(160_000, 1_000, {"env": "game:duel", **ARENAS}),
    "ball": Game(80_000, 64, {"env": "game:ball", **ARENAS}),
    "reacher": Game(120_000, 200, {"env": "gym:Reacher-v5"}),
    "double-pendulum": Game(80_000, 20, {"env": "gym:InvertedDoublePendulum-v5"}),
    "lunar-lander-continuous": Game(150_000, 100, {"env": "gym:LunarLanderContinuous-v3"}),
    "pendulum": Game(12_000, 100, {"env": "gym:Pendulum-v1"}, "off_policy"),
}
IN_ONE_PROCESS = {"env_workers": 0, "collectors": 0}  # so that a seed repeats
WAYS = ("from the start", "fine-tuned")


def measure(name: str, seed: int, scale: float, folder: Path) -> dict[str, dict[str, float]]:
    steps, episodes, game, method = GAMES[name]
    config = {"default_settings": {"trainer_type": "auto", "hyperparameters": {"method": method}}}
    fresh = {"episodes": episodes, "seed": seed + 1, "quiet": True}
    plain = f"{name}-{seed}-plain"

    def played(run_id: str, share: float, **flags: Any) -> dict[str, float]:
        flags |= game | IN_ONE_PROCESS
        flags |= {"results_dir": folder, "run_id": run_id, "seed": seed, "quiet": True}
        run = tiltyard.train(config, max_steps=round(steps * scale * share), **flags).folder
        (score,) = tiltyard.evaluate(run, **fresh).scores
        changes = (score.action_change_rate or 0.0) + (score.action_jump or 0.0)
        if len(score.team_rewards) > 1:  # the share of the points against the plain run
            won = tiltyard.match(run, folder / plain, **fresh).score
            return {"score": 0.5 if run_id == plain else won, "changes": changes}
        return {"score": score.mean_reward, "changes": changes}

    return {
        "plain": played(plain, 1),
        WAYS[0]: played(f"{name}-{seed}-smooth", 1, smooth=True),
        WAYS[1]: played(f"{name}-{seed}-tuned", FINE_TUNING, smooth=True, initialize_from=plain),
    }


def compare(name: str, way: str, runs: list[dict[str, dict[str, float]]], report: Report) -> None:
    pairs = [(run["plain"], run[way]) for run in runs]
    left = [smooth["changes"] / plain["changes"] for plain, smooth in pairs]
    kept = [1 + (smooth["score"] - plain["score"]) / abs(plain["score"]) for plain, smooth in pairs]
    faults = ["too rough"] * (max(left) > CHANGES) + ["score lost"] * (min(kept) < KEPT)

    def both(key: str, form: str) -> str:
        return " and ".join(
            f"{median(pair[side][key] for pair in pairs):{form}}" for side in (0, 1)
        )

    row = {
        "Game: plain and smooth": f"{name}, {way}",
        "Action changes": both("changes", ".2f"),
        "Left (range)": spread(left, ".0%"),
        "Score": both("score", ".4g"),
        "Kept (range)": spread(kept, ".0%"),
        "Target": verdict(faults),
    }
    report.add({"game": name, "way": way, "runs": pairs}, faults, row)


def main() -> int:
    parser = Parser("smooth", __doc__, list(GAMES))
    parser.add_count("--seeds", 2, "runs of each game")
    parser.add_count("--seed", 700, "of the first of them")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    scenes.register()
    report = Report(args.json)
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        for name in args.parts:
            seeds = range(args.seed, args.seed + 10 * args.seeds, 10)
            runs = [measure(name, seed, args.scale, Path(folder)) for seed in seeds]
            for way in WAYS:
                compare(name, way, runs, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
