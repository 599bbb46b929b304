"""How runs are getting on."""

import math
from contextlib import suppress
from os import PathLike
from statistics import fmean
from typing import Any

from tiltyard.config.files.reader import read_file
from tiltyard.errors import ConfigError
from tiltyard.live.lookup import Experiment, look_up
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.status import Status
from tiltyard.runs.steering.state import BehaviorState, State, read_state


def status(
    run: str | PathLike[str] | None = None, results_dir: str | PathLike[str] = "results"
) -> dict[str, list[dict[str, Any]]]:
    """The state of a run, of an experiment's runs or of all runs, as `tiltyard status` gives it.

    The result has a list of "runs", and one of the "experiments" that they belong to.
    """
    found = look_up(run, results_dir)
    return {
        "runs": [describe(name, folder) for name, folder in found.runs.items()],
        "experiments": list(filter(None, map(_describe_experiment, found.experiments))),
    }


def describe(name: str, run: RunFolder) -> dict[str, Any]:
    """With several behaviors, steps and speeds are their sums, and there is no one score."""
    state = read_state(run.logs) or _inferred(run)
    behaviors, is_running = list(state.behaviors.values()), state.state == "running"
    budgets = [each.max_steps for each in behaviors if each.max_steps is not None]
    speeds = [each.steps_per_second for each in behaviors if each.steps_per_second is not None]
    return {
        "id": name,
        "state": state.state,
        "steps": sum(each.steps for each in behaviors),
        "max_steps": sum(budgets) if budgets and len(budgets) == len(behaviors) else None,
        "score": behaviors[0].score if len(behaviors) == 1 else None,
        "steps_per_second": sum(speeds) if speeds and is_running else None,
        "seconds_left": state.seconds_left if is_running else None,
        "error": state.error,
        "folder": str(run.path),
        "behaviors": {key: each.model_dump() for key, each in state.behaviors.items()},
    }


def _describe_experiment(experiment: Experiment) -> dict[str, Any] | None:
    if (state := read_state(experiment.folder)) is None:
        return None
    return {
        "id": experiment.id,
        "kind": experiment.kind,
        "state": state.state,
        "runs_left": state.runs_left,
        "seconds_left": _seconds_left(experiment, state) if state.state == "running" else None,
        "error": state.error,
    }


def _seconds_left(experiment: Experiment, state: State) -> float | None:
    """Seeds take about as long as one another, so those under way are the best guide."""
    runs = (describe("", RunFolder(each)) for each in experiment.runs)
    timed = [x for x in runs if x["seconds_left"] and x["steps_per_second"] and x["max_steps"]]
    if experiment.kind != "seeds" or not timed:
        return state.seconds_left
    whole = fmean(each["max_steps"] / each["steps_per_second"] for each in timed)
    rounds = math.ceil(max(state.runs_left - len(timed), 0) / len(timed))
    return float(max(each["seconds_left"] for each in timed) + rounds * whole)


def _inferred(run: RunFolder) -> State:
    """For a run with no state.json, such as one of ML-Agents', by its last checkpoints."""
    saved, state = Status(run, keep=True), State(state="finished")
    with suppress(ConfigError, LookupError, TypeError, ValueError):
        config = read_file(run.configuration)[0]
        for name in saved.behaviors:
            last, final = (
                saved.get(name, "checkpoints", [])[-1],
                saved.get(name, "final_checkpoint", {}),
            )
            budget = ((config["behaviors"] or {}).get(name) or config["default_settings"])[
                "max_steps"
            ]
            state.behaviors[name] = own = BehaviorState(
                steps=last["steps"],
                max_steps=budget if isinstance(budget, int) else None,
                score=last["reward"],
            )
            if "steps" not in final or final["steps"] != own.steps:
                return state.model_copy(
                    update={"state": "failed", "error": "It has no final save."}
                )
            if own.max_steps is None or own.steps < own.max_steps:
                state.state = "stopped"
        if state.behaviors:
            return state
    return State(state="stopped", error="It has left no record of how it ended.")
