"""Checks that --initialize-from carries a skill across changes, against starting afresh.

The exit status is 1 if a target is missed. benchmarks/README.md has the method.
"""

import logging
import math
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import numpy as np
from harness.altered import open_altered, settings_for, train_altered
from harness.changes import CHANGES, Change, Version
from harness.command_line import Parser
from harness.reports import Report, spread, verdict
from harness.scoring import SEED

from tiltyard.acting.policy import Policy
from tiltyard.networks.actor import Actor
from tiltyard.playback.evaluation import play
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.policies import actor_of
from tiltyard.training.loop import Loop

KEPT, SOONER, EPISODES = 0.95, 5, 100


@dataclass(frozen=True)
class Result:
    at_once: float  # the score, as a share of the old one
    steps: float  # of the game, surgery's included, until it is KEPT of the old one
    fresh_steps: float
    later: float  # the share after a fifth of those


def score(actor: Actor, version: Version) -> float:
    settings = settings_for(version.config, Path("unused"), SEED, env_args=[f"agents={EPISODES}"])
    policy = Policy(actor, np.random.default_rng(SEED))
    with closing(open_altered(settings, version.game)) as game:
        (rewards,) = play(game, lambda *_: policy, EPISODES).values()
    return fmean(rewards)


def curve(
    version: Version, folder: Path, seed: int, goal: float, least: float = 0, **flags: str
) -> dict[int, float]:
    """Scores by the game's steps, at the start and after updates, until `goal` and `least`."""
    scores: dict[int, float] = {}
    updates = -1

    def watch(loop: Loop, steps: int) -> None:
        nonlocal updates
        for trainer in loop.trainers.values():
            has_reached = max(scores.values(), default=0) >= goal
            is_due = trainer.updates > updates and steps >= 1.1 * max(scores, default=0)
            if (is_due and not has_reached) or (has_reached and steps >= least):
                updates, scores[steps] = trainer.updates, score(trainer.actor, version)
                if max(scores.values()) >= goal and steps >= least:
                    raise KeyboardInterrupt

    train_altered(settings_for(version.config, folder, seed, **flags), version.game, watch)
    return scores


def measure(name: str, change: Change, seed: int, folder: Path, olds: dict) -> Result:
    if (key := (id(change.before), seed)) not in olds:
        run = folder / f"old-{name}-{seed}"
        train_altered(settings_for(change.before.config, run, seed), change.before.game)
        (path,) = run.glob("*/checkpoint.pt")
        olds[key] = path, score(actor_of(read_checkpoint(path)), change.before)
    path, old = olds[key]
    source = path.parent.with_suffix(".onnx") if change.source == "model" else path

    def first(scores: dict[int, float]) -> float:
        return min((at for at, each in scores.items() if each >= KEPT * old), default=math.inf)

    fresh = curve(change.after, folder / f"fresh-{name}-{seed}", seed, KEPT * old)
    fresh_steps = min(first(fresh), max(fresh))  # a lower bound, if it never got there
    given = folder / f"new-{name}-{seed}", seed, KEPT * old, fresh_steps / SOONER
    scores = curve(change.after, *given, initialize_from=str(source))
    later = next(each for at, each in scores.items() if at >= fresh_steps / SOONER)
    return Result(scores[min(scores)] / old, first(scores), fresh_steps, later / old)


def main() -> int:
    parser = Parser("transfer", __doc__, CHANGES)
    parser.add_count("--seeds", 3, "runs of each change")
    parser.add_count("--first-seed", 1, "the seed of the first")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    report, olds = Report(args.json), {}
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        for name in args.parts:
            change, seeds = CHANGES[name], range(args.first_seed, args.first_seed + args.seeds)
            results = [measure(name, change, seed, Path(folder), olds) for seed in seeds]
            print(name, *results, sep="\n  ", file=sys.stderr)
            sooner = median(each.fresh_steps / each.steps for each in results)
            is_lost = change.is_additive and median(each.at_once for each in results) < KEPT
            is_lost |= median(each.later for each in results) < KEPT
            faults = ["skill lost"] * is_lost + ["too slow"] * (sooner < SOONER)
            row = {
                "Change": name + " (additive)" * change.is_additive,
                "Score at once (range)": spread((each.at_once for each in results), ".0%"),
                "Steps to regain it": f"{median(each.steps for each in results):,.0f}",
                "Steps afresh": f"{median(each.fresh_steps for each in results):,.0f}",
                "Score after a fifth of those": spread((each.later for each in results), ".0%"),
                "Target": verdict(faults),
            }
            report.add({"change": name, "runs": results}, faults, row)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
