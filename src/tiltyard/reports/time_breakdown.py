"""Where a run's time went, and what would speed it up."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.game_names import is_unity
from tiltyard.config.trainer_types import HYPERPARAMETERS

_MOST = 0.5  # the share from which one stage is worth working on


class TimeBreakdown(NamedTuple):
    """The seconds that a run spent in each stage of the loop."""

    waiting: float
    acting: float
    learning: float
    other: float


def read_breakdown(path: Path) -> TimeBreakdown | None:
    """Read a timers.json, ours or ML-Agents'. None if it is missing, damaged or empty."""
    try:
        root = json.loads(path.read_text(encoding="utf-8"))
        if "tiltyard_version" in root.get("metadata", {}):
            stages = {name: _total(root, name) for name in root["children"]}
            return of_stages(stages, float(root["total"]))
        acting = _total(root, "SubprocessEnvManager._take_step", within="env_step")
        waiting = _total(root, "env_step") - acting
        in_turn = _total(root, "trainer_advance", within="TrainerController.advance")
        # With `threaded: true` it learns beside the other stages, so they add up to more.
        learning = in_turn + _total(root, "_update_policy", within="trainer_threads")
        other = max(float(root["total"]) - waiting - acting - in_turn, 0.0)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    in_loop = waiting + acting + learning
    return TimeBreakdown(waiting, acting, learning, other) if in_loop > 0 else None


def of_stages(seconds: Mapping[str, float], total: float) -> TimeBreakdown | None:
    """From the stages of Tiltyard's own loop."""
    waiting, acting = seconds.get("waiting for the game", 0.0), seconds.get("acting", 0.0)
    learning = seconds.get("recording", 0.0) + seconds.get("learning", 0.0)
    in_loop = waiting + acting + learning
    return TimeBreakdown(waiting, acting, learning, max(total - in_loop, 0.0)) if in_loop else None


def _total(node: Mapping[str, Any], name: str, within: str | None = None) -> float:
    """The seconds of all timers called `name`, at any depth below one called `within`."""
    seconds = 0.0
    for key, child in node.get("children", {}).items():
        if key == name and within is None:
            seconds += child["total"]
        else:
            seconds += _total(child, name, None if key == within else within)
    return seconds


def advice(timing: TimeBreakdown, settings: Mapping[KeyPath, Any]) -> str:
    """One line on how to train faster. Ignores starting and saving, which take a fixed time."""
    most = _MOST * (timing.waiting + timing.acting + timing.learning)
    if timing.waiting > most:
        return f"The game sets the pace: {_faster_game(settings)}."
    if timing.learning > most:
        kinds = (HYPERPARAMETERS.get(v) for k, v in settings.items() if k[-1] == "trainer_type")
        has_replay = any(each and each().off_policy for each in kinds)
        fix = "raise steps_per_update" if has_replay else "raise batch_size or lower num_epoch"
        return f"Learning sets the pace: {fix}, or try a GPU if the network is large."
    if timing.acting > most:
        return "Acting sets the pace: put more agents in each game, so that they decide together."
    return "No one stage holds training back, so speeding up any one would gain little."


def _faster_game(settings: Mapping[KeyPath, Any]) -> str:
    game = str(settings.get(("env_settings", "env_path"), ""))
    if not game:
        return "train on a build with --env, and run several copies of it with --num-envs"
    if not is_unity(game):
        return "make its step cheaper, or step more agents at once"
    if not settings.get(("engine_settings", "no_graphics")):
        return "raise --num-envs, and add --no-graphics unless the agents use cameras"
    return "raise --num-envs while cores are free, or put more training areas in the scene"
