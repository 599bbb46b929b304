"""Checks that `auto` learns as much from each step when a collector plays with older weights.

The exit status is 1 if it learns worse. benchmarks/README.md has the method.
"""

import logging
import sys
import tempfile
from typing import NamedTuple

import torch
from harness.command_line import Parser
from harness.ranks import chance_of_ranking_so_high, find_faults
from harness.reports import Report, spread, verdict
from harness.scoring import mean_return

import tiltyard


class Game(NamedTuple):
    env: str
    method: str
    steps: int  # after which it is still improving


GAMES = {
    "ball": Game("game:ball", "on_policy", 3_000),
    "cartpole": Game("gym:CartPole-v1", "on_policy", 6_000),
    "pendulum": Game("gym:Pendulum-v1", "on_policy", 40_000),
    "pendulum-off": Game("gym:Pendulum-v1", "off_policy", 4_000),
}


def score(game: Game, steps: int, seed: int, collectors: int) -> float:
    """A seeded run's collector is always as far ahead as it may be."""
    behavior = {"trainer_type": "auto", "hyperparameters": {"method": game.method}}
    config = {
        "default_settings": behavior | {"max_steps": steps},
        "env_settings": {"env_path": game.env, "collectors": collectors},
        "torch_settings": {"device": "cpu"},
    }
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        run = tiltyard.train(config, results_dir=folder, seed=seed, quiet=True)
        (result,) = run.behaviors.values()
        return mean_return(result.model, game.env, 64)


def main() -> int:
    parser = Parser("lag", __doc__, GAMES)
    parser.add_count("--seeds", 6, "runs with a collector, and without")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    report, seeds = Report(args.json), range(1, args.seeds + 1)
    for name in args.parts:
        steps = round(GAMES[name].steps * args.scale)
        fresh, lagging = ([score(GAMES[name], steps, x, count) for x in seeds] for count in (0, 1))
        losses = [-each for each in lagging], [-each for each in fresh]
        row = {
            "Game": name,
            "Steps": f"{steps:,}",
            "With no collector (range)": spread(fresh, ",.0f"),
            "With one (range)": spread(lagging, ",.0f"),
            "p": f"{chance_of_ranking_so_high(*losses):.2f}",
            "No worse beyond seed noise": verdict(faults := find_faults(*losses)),
        }
        report.add({"game": name, "fresh": fresh, "lagging": lagging}, faults, row)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
