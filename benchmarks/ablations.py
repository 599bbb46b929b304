"""What each ingredient of `auto` adds: the same short runs, with one left out at a time.

The runs are shorter than those of auto.py, so that how soon a game is learned shows in its score.
benchmarks/README.md has the method.
"""

import logging
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import median
from typing import Any
from unittest.mock import patch

from harness.command_line import Parser
from harness.reports import Report, spread
from harness.scoring import mean_return

import tiltyard

EPISODES, FIRST_SEED = 30, 11
GAMES = {
    "Ball": ("game:ball", "on_policy", 60_000),
    "Entities": ("game:entities", "on_policy", 3_000),
    "Pendulum": ("gym:Pendulum-v1", "on_policy", 50_000),
    "LunarLander": ("gym:LunarLander-v3", "on_policy", 100_000),
    "MountainCar": ("gym:MountainCar-v0", "on_policy", 100_000),
    "Swimmer": ("gym:Swimmer-v5", "on_policy", 100_000),
    "Hopper": ("gym:Hopper-v5", "on_policy", 200_000),
    "Humanoid": ("gym:Humanoid-v5", "on_policy", 80_000),
    "CartPole, long": ("gym:CartPole-v1", "on_policy", 300_000),
    "HalfCheetah, off-policy": ("gym:HalfCheetah-v5", "off_policy", 15_000),
    "Hopper, off-policy": ("gym:Hopper-v5", "off_policy", 15_000),
    "Pendulum, off-policy": ("gym:Pendulum-v1", "off_policy", 6_000),
}
USUAL, OFF = ("Ball", "Pendulum", "LunarLander"), ("Pendulum, off-policy",)
AUTO = "tiltyard.learners.auto"


@dataclass(frozen=True)
class Ablation:
    title: str
    games: tuple[str, ...] = USUAL
    settings: Mapping[str, Any] = field(default_factory=dict)
    patches: Mapping[str, Callable[..., Any]] = field(default_factory=dict)


def _nothing(*_: Any) -> None:
    pass


def _observe_only(normalizers: Any, seen: Any, *_: Any) -> None:
    normalizers.observe(seen)


ABLATIONS = {
    "normalize": Ablation(
        "Standardised observations", settings={"network_settings": {"normalize": False}}
    ),
    "layer-norm": Ablation(
        "Layer normalisation", settings={"network_settings": {"layer_norm": False}}
    ),
    "value-scale": Ablation(
        "Standardised returns", patches={f"{AUTO}.value_scale.ValueScale.update": _nothing}
    ),
    "rate": Ablation(
        "A learning rate that follows the KL",
        ("Hopper", "Humanoid"),
        patches={f"{AUTO}.step_size.AdaptiveRate.update": _nothing},
    ),
    "refining": Ablation(
        "Refining in the second half",
        patches={"tiltyard.training.budget.Budget.anneal": lambda *_: 0.0},
    ),
    "strength": Ablation(
        "Smaller updates once the game is mastered",
        ("CartPole, long",),
        patches={f"{AUTO}.step_size.UpdateDamping.update": lambda *_: 1.0},
    ),
    "sharpness": Ablation(
        "Surer choices at the end",
        ("Entities", "LunarLander"),
        patches={f"{AUTO}.step_size.LogitScale.update": _nothing},
    ),
    "inputs": Ablation(
        "Following the observations' statistics",
        ("Ball",),
        patches={f"{AUTO}.on_policy.update_normalizers": _observe_only},
    ),
    "discount": Ablation(
        "A discount that suits the game, for 0.99",
        ("Swimmer",),
        {"reward_signals": {"extrinsic": {"gamma": 0.99}}},
    ),
    "novelty": Ablation(
        "The bonus for novelty",
        ("MountainCar",),
        {"hyperparameters": {"exploration": 0}},
    ),
    "returns": Ablation(
        "Three real rewards where episodes can end, for one",
        ("Hopper, off-policy",),
        {"hyperparameters": {"return_steps": 1}},
    ),
    "one-return": Ablation(
        "One real reward elsewhere, for three", OFF, {"hyperparameters": {"return_steps": 3}}
    ),
    "actions": Ablation(
        "Critics that start by weighing actions",
        ("HalfCheetah, off-policy",),
        patches={f"{AUTO}.actor_critic._weigh_actions": _nothing},
    ),
    "tau": Ablation("Quick targets, for SAC's 0.005", OFF, {"hyperparameters": {"tau": 0.005}}),
}


def score(game: str, ablation: Ablation, seed: int, scale: float) -> float:
    env, method, steps = GAMES[game]
    own = {"method": method, **ablation.settings.get("hyperparameters", {})}
    config = {
        "default_settings": {"trainer_type": "auto", **ablation.settings, "hyperparameters": own}
    }
    with ExitStack() as stack:
        for target, replacement in ablation.patches.items():
            stack.enter_context(patch(target, replacement))
        flags = {"results_dir": stack.enter_context(tempfile.TemporaryDirectory()), "seed": seed}
        run = tiltyard.train(config, env=env, max_steps=round(steps * scale), quiet=True, **flags)
        (result,) = run.behaviors.values()
        return mean_return(result.model, env, EPISODES)


def main() -> int:
    parser = Parser("ablations", __doc__, ABLATIONS)
    parser.add_count("--seeds", 3, "runs of each")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    report, seeds, whole = Report(args.json), range(FIRST_SEED, FIRST_SEED + args.seeds), {}
    for ablation in map(ABLATIONS.get, args.parts):
        for game in ablation.games:
            if game not in whole:
                whole[game] = [score(game, Ablation(""), seed, args.scale) for seed in seeds]
            without = [score(game, ablation, seed, args.scale) for seed in seeds]
            print(ablation.title, game, median(whole[game]), median(without), file=sys.stderr)
            form = ",.0f" if abs(median(whole[game])) > 10 else ".2f"
            row = {
                "Ingredient": ablation.title,
                "Game": game,
                "With it (range)": spread(whole[game], form),
                "Without (range)": spread(without, form),
            }
            report.add({"ingredient": ablation.title, "game": game, "without": without}, [], row)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
