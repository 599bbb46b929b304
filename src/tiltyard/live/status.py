"""How runs are getting on."""

import math
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from statistics import fmean
from typing import Any

from tiltyard.errors import RunError
from tiltyard.live.lookup import Experiment, look_up
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.last_state import last_state
from tiltyard.runs.measures import measure_of
from tiltyard.runs.search import StoredSearch
from tiltyard.runs.steering.state import State, read_state


def status(
    run: str | PathLike[str] | None = None, results_dir: str | PathLike[str] = "results"
) -> dict[str, list[dict[str, Any]]]:
    """The state of a run, of an experiment's runs or of all runs, as `tiltyard status` gives it.

    The result has a list of "runs", and one of the "experiments" that they belong to.
    """
    found = look_up(run, results_dir)
    return {
        "runs": [describe(name, folder) for name, folder in found.runs.items()],
        "experiments": [_describe_experiment(each, found.runs) for each in found.experiments],
    }


def describe(name: str, run: RunFolder) -> dict[str, Any]:
    """With several behaviors, steps and speeds are their sums, and there is no one score."""
    state = last_state(run)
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
        "behaviors": {
            key: each.model_dump() | {"measure": measure_of(run, key).name}
            for key, each in state.behaviors.items()
        },
    }


def _describe_experiment(experiment: Experiment, runs: Mapping[str, RunFolder]) -> dict[str, Any]:
    state = read_state(experiment.folder) or State(state="stopped")
    own = {run.path.name: name for name, run in runs.items() if run.path in experiment.runs}
    winner = None
    with suppress(RunError):  # only a search has a ranking, and not from its start
        if best := StoredSearch.read(experiment.folder.parent).best:
            winner = own.get(best.folders(experiment.folder.parent)[0].name)
    return {
        "id": experiment.id,
        "kind": experiment.kind,
        "state": state.state,
        "runs": list(own.values()),
        "winner": winner,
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
