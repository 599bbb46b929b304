"""`auto` against the tuned example of each built-in game, and of each scene of Unity's runtime."""

import math
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ..command_line import BUILD
from ..experiments import EXPERIMENTS, Experiment
from ..reports import Report, spread, verdict
from ..runs import turns
from ..variants import EXAMPLES, load_config
from .training import auto_config, trained

SEEDS = 3
INTEROP = EXAMPLES.parent / "interop"


@dataclass(frozen=True)
class Criterion:
    measure: str
    score: Callable[[Path], float]  # from the run's folder
    at_least: float  # on every seed


@dataclass(frozen=True)
class Game:
    example: Path
    criteria: list[Criterion]
    is_scene: bool = False


def _built_in(*names: str) -> Game:
    """With the criteria of these experiments, which share an example."""
    chosen = [each for each in EXPERIMENTS if each.name in names]
    criteria = [Criterion(each.measure, partial(_play, each), each.at_least) for each in chosen]
    return Game(EXAMPLES / f"{chosen[0].example}.yaml", criteria)


def _play(experiment: Experiment, run: Path) -> float:
    config = load_config(EXAMPLES / f"{experiment.example}.yaml")
    (behavior,) = config["behaviors"]
    return experiment.score(run / f"{behavior}.onnx", config["env_settings"]["env_path"])


def _scene(name: str, behavior: str, at_least: float, *more: Criterion) -> Game:
    """With the criteria of tests/interop/test_training.py."""
    reward = partial(_last_summary, behavior, "Environment/Cumulative Reward")
    criteria = [Criterion("Last summary's reward", reward, at_least), *more]
    return Game(INTEROP / "configs" / f"{name}.yaml", criteria, is_scene=True)


def _summaries(behavior: str, tag: str, run: Path) -> list[float]:
    """A run that never reported it has one NaN, which meets no criterion."""
    events = EventAccumulator(str(run / behavior)).Reload()
    return [x.value for x in events.Scalars(tag)] if tag in events.Tags()["scalars"] else [math.nan]


def _last_summary(behavior: str, tag: str, run: Path) -> float:
    return _summaries(behavior, tag, run)[-1]


def _obeys_masks(run: Path) -> float:
    return fmean(each == 0 for each in _summaries("Masks", "Masks/Violations", run))


_MASKS = Criterion("Share of summaries with no masked action", _obeys_masks, 1)
_ELO = Criterion(
    "Last ELO", partial(_last_summary, "Teams", "Self-play/ELO"), math.nextafter(1200, math.inf)
)
GAMES = {
    "ball": _built_in("ppo-ball"),
    "grid": _built_in("pixels"),
    "corridor": _built_in("memory"),
    "entities": _built_in("attention"),
    "rescue": _built_in("poca"),
    "duel": _built_in("self-play-random", "self-play-early"),
    "maze": _built_in("rnd"),
    "reach": _scene("reach", "Reach", 1.8),
    "masks": _scene("masks", "Masks", 0.9, _MASKS),
    "late": _scene("late", "Late", 0.8),
    "teams": _scene("teams", "Teams", 0.7, _ELO),
    "visual": _scene("visual", "Visual", 0.85),
    "oddgrid": _scene("oddgrid", "Visual", 0.85),
}


@dataclass(frozen=True)
class Result:
    scores: list[float]  # by criterion
    seconds: float


def check(name: str, seeds: int, scale: float, report: Report) -> None:
    """One run at a time, since the clock decides."""
    game = GAMES[name]
    flags = [f"--env={player()}"] if game.is_scene else []
    example = _scaled(load_config(game.example), scale)
    steps = budget(example)
    sides = {
        "auto": (without_tuning(example), [*flags, f"--max-steps={steps}"]),
        "example": (example, flags),
    }
    results: dict[str, list[Result]] = {side: [] for side in sides}
    for seed, side in turns(sides, seeds):
        config, flags = sides[side]
        with trained(config, seed, *flags) as run:
            scores = [each.score(run.folder) for each in game.criteria]
        results[side].append(Result(scores, run.seconds))
        listed = ", ".join(f"{score:.2f}" for score in scores)
        print(f"{name}, seed {seed}, {side}: {listed} in {run.seconds:.1f} s", file=sys.stderr)
    _add(name, steps, results, report)


def budget(example: dict[str, Any]) -> int:
    """`auto` gets as many steps as the example."""
    return max(each["max_steps"] for each in example["behaviors"].values())


def without_tuning(example: dict[str, Any]) -> dict[str, Any]:
    """The example's game, for `auto`."""
    settings = {}
    if any(each.get("keep_checkpoints") == 0 for each in example["behaviors"].values()):
        # Its criterion is a match against its own early models.
        settings = {"keep_checkpoints": 0, "checkpoint_interval": max(budget(example) // 20, 1)}
    game = {
        key: example[key] for key in example.keys() & {"env_settings", "environment_parameters"}
    }
    return auto_config(**settings) | game


def _scaled(example: dict[str, Any], scale: float) -> dict[str, Any]:
    for behavior in example["behaviors"].values():
        for key in behavior.keys() & {"max_steps", "summary_freq", "checkpoint_interval"}:
            behavior[key] = math.ceil(behavior[key] * scale)
    return example


def player() -> Path:
    if subprocess.run([sys.executable, INTEROP / "build.py"], stdout=sys.stderr).returncode:
        sys.exit("The scenes need Unity's runtime, which could not be built for the reason above.")
    return BUILD / "interop" / "player.x86_64"


def _add(name: str, steps: int, results: dict[str, list[Result]], report: Report) -> None:
    ours, theirs = ([run.seconds for run in results[side]] for side in ("auto", "example"))
    rows, is_slower, faults = [], median(ours) > median(theirs), []
    for index, criterion in enumerate(GAMES[name].criteria):
        scores = {side: [run.scores[index] for run in runs] for side, runs in results.items()}
        is_low = not all(score >= criterion.at_least for score in scores["auto"])
        missed = ["too low"] * is_low + ["too slow"] * is_slower
        faults += missed
        rows.append(
            {
                "Game": name,
                "Measure": criterion.measure,
                "`--max-steps`": f"{steps:,}",
                "Seeds": str(len(ours)),
                "`auto` (range)": spread(scores["auto"], ".2f"),
                "Example (range)": spread(scores["example"], ".2f"),
                "`auto`, s": spread(ours, ".1f"),
                "Example, s": spread(theirs, ".1f"),
                "Target": f"{criterion.at_least:g}, {verdict(missed)}",
            }
        )
    report.add({"game": name, "max_steps": steps, "runs": results}, faults, *rows)
