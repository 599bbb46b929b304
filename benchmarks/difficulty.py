"""Checks that weaker models have the skill that was asked for, and do not twitch.

The exit status is 1 if a target is missed. benchmarks/README.md has the method.
"""

import logging
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness.command_line import Parser
from harness.reports import Report, verdict
from harness.workload import BENCHMARKS

import tiltyard
from tiltyard.config.loading import load_settings

TOLERANCE, CALM_FACTOR, CALM_MARGIN, EPISODES = 0.1, 1.25, 0.05, 5_000
SKILLS, SHARES_OF_POINTS = (0.3, 0.7), (0.2, 0.35)
EXAMPLES = BENCHMARKS.parent / "examples"
ON_POLICY = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}}
AUTO = {"default_settings": ON_POLICY}
GAMES: dict[str, tuple[Any, int, dict[str, Any]]] = {  # config, steps and flags
    "ball-sac": (EXAMPLES / "ball_sac.yaml", 60_000, {}),
    "rescue-poca": (EXAMPLES / "rescue_poca.yaml", 60_000, {}),
    "corridor-ppo": (EXAMPLES / "corridor.yaml", 60_000, {}),
    "entities": (AUTO, 20_000, {"env": "game:entities", "env_args": ["agents=32"]}),
    "grid": (AUTO, 40_000, {"env": "game:grid", "env_args": ["agents=32"]}),
    "reacher": (AUTO, 60_000, {"env": "gym:Reacher-v5"}),
    "duel-ppo": (EXAMPLES / "duel_self_play.yaml", 60_000, {}),
    "tic-tac-toe": (AUTO, 20_000, {"env": "pettingzoo:pettingzoo.classic.tictactoe_v3"}),
}
WITH_SIDES = ("duel-ppo", "tic-tac-toe")


def measure(name: str, seed: int, scale: float, folder: Path) -> list[dict[str, float]]:
    config, steps, flags = GAMES[name]
    flags = flags | {"results_dir": folder, "run_id": f"{name}-{seed}", "seed": seed}
    run = tiltyard.train(config, max_steps=round(steps * scale), quiet=True, **flags).folder
    trained = tiltyard.evaluate(run, episodes=EPISODES, baseline=True, seed=seed + 1, quiet=True)
    (high,), (low,) = trained.scores, trained.baseline

    start, skills = time.process_time(), SHARES_OF_POINTS if name in WITH_SIDES else SKILLS
    levels = tiltyard.export_levels(run, run / "level.onnx", skills, seed=seed + 2, quiet=True)
    seconds, found = (time.process_time() - start) / len(levels), []
    game = _game_of(run) | {"episodes": EPISODES, "seed": seed + 3, "quiet": True}
    for level in levels:
        for deterministic in (False, True):
            (score,) = tiltyard.evaluate(level.path, deterministic=deterministic, **game).scores
            if name in WITH_SIDES:
                skill = tiltyard.match(level.path, run, deterministic=deterministic, **game).score
            else:
                skill = (score.mean_reward - low.mean_reward) / (high.mean_reward - low.mean_reward)
            figures = {"asked": level.skill, "deterministic": deterministic, "skill": skill}
            figures |= {"changes": _changes(score), "original": _changes(high), "seconds": seconds}
            figures["random"] = _changes(low)
            found.append(figures)
    return found


def _game_of(run: Path) -> dict[str, Any]:
    game = load_settings(run / "configuration.yaml").env_settings
    return {"env": game.env_path, "env_args": game.env_args, "num_envs": game.num_envs}


def _changes(score: tiltyard.Score) -> float:
    return (score.action_change_rate or 0.0) + (score.action_jump or 0.0)


def main() -> int:
    parser = Parser("difficulty", __doc__, list(GAMES))
    parser.add_count("--seeds", 1, "runs of each game")
    parser.add_count("--seed", 800, "of the first of them")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    report = Report(args.json)
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        for name in args.parts:
            seeds = range(args.seed, args.seed + 10 * args.seeds, 10)
            found = [x for seed in seeds for x in measure(name, seed, args.scale, Path(folder))]
            misses = [
                max(abs(x["skill"] - x["asked"]) for x in found if x["deterministic"] == kind)
                for kind in (False, True)
            ]
            worst = max(found, key=lambda x: x["changes"] - CALM_FACTOR * x["original"])
            twitches = worst["changes"] > CALM_FACTOR * worst["original"] + CALM_MARGIN or any(
                x["changes"] > max(x["random"], x["original"] + CALM_MARGIN) for x in found
            )
            faults = ["off the skill"] * (max(misses) > TOLERANCE) + ["twitches"] * twitches
            row = {
                "Game": name,
                "Worst miss, sampled": f"{misses[0]:.2f}",
                "Worst miss, deterministic": f"{misses[1]:.2f}",
                "Most action changes": f"{worst['changes']:.2f}",
                "The run's": f"{worst['original']:.2f}",
                "Random play's": f"{worst['random']:.2f}",
                "Seconds for a level": f"{max(x['seconds'] for x in found):.0f}",
                "Target": verdict(faults),
            }
            report.add({"game": name, "levels": found}, faults, row)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
