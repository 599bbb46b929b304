"""Saving, stopping and changing runs while they train."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path

from tiltyard.errors import ConfigError, RunError, TiltyardError
from tiltyard.live.lookup import Found, is_trial, look_up
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import newest
from tiltyard.runs.steering.requests import POLL_SECONDS, Ended, Request, asking
from tiltyard.runs.steering.state import is_running, read_state

logger = logging.getLogger(__name__)


def save(run: str | PathLike[str], *, results_dir: str | PathLike[str] = "results") -> list[Path]:
    """Have a running run write a checkpoint now, as `tiltyard save` does. Returns its models.

    `run` is a folder, or an id in `results_dir`. For seeds or a search, each running run saves.
    """
    models: list[Path] = []
    for folder in _running(run, _one(run, results_dir), "tiltyard status says how it ended"):
        try:
            with asking(folder.logs, Request(command="save")) as reply:
                models += [folder.behavior(k).path / file for k, file in reply.files.items()]
        except Ended:
            _require_no_failure(folder.logs, folder.path.name)
            models += filter(Path.is_file, (newest(x.final_model) for x in folder.behaviors()))
    return models


def stop(run: str | PathLike[str], *, results_dir: str | PathLike[str] = "results") -> None:
    """Have a run, seeds or a search save and end, as `tiltyard stop` does. Returns once it has."""
    found = _one(run, results_dir)
    # An experiment first: it stops its own runs, and would otherwise start the next.
    folders = [*(x.folder for x in found.experiments), *(x.logs for x in found.runs.values())]
    if not any(map(is_running, folders)):
        logger.info("%s is not running.", run)
    for folder in filter(is_running, folders):
        with suppress(Ended), asking(folder, Request(command="stop")):
            pass
        state = read_state(folder)
        while (
            state and (now := read_state(folder)) and (now.pid, now.state) == (state.pid, "running")
        ):
            time.sleep(POLL_SECONDS)
        time.sleep(POLL_SECONDS)  # for it to let go of its folder
        _require_no_failure(folder, str(run))


def change(
    run: str | PathLike[str],
    settings: Mapping[str, object],
    *,
    results_dir: str | PathLike[str] = "results",
) -> list[str]:
    """Change a running run's settings, as `tiltyard set` does. Returns a line for each change.

    The keys are "max_steps", "time_limit", "lesson" and the names of environment parameters. If one
    of them is refused, none is changed.
    """
    found = _one(run, results_dir)
    if any(each.kind == "search" for each in found.experiments) or any(
        map(is_trial, found.runs.values())
    ):
        raise ConfigError(f"{run} is a search or in one, whose trials must stay comparable.")
    request = Request(command="set", changes={str(k): str(v) for k, v in settings.items()})
    advice = "Resume it with other settings, such as --max-steps, --time-limit or --lesson"
    lines = []
    for folder in _running(run, found, advice):
        try:
            with asking(folder.logs, request) as reply:
                lines += [f"{folder.path.name}: {line}" for line in reply.lines]
        except TiltyardError as error:
            if not lines:
                raise
            done = "\n  ".join(lines)
            raise type(error)(
                f"{folder.path.name}: {error} The runs before it have been changed:\n  {done}"
            ) from error
    states = (read_state(each.folder) for each in found.experiments)
    if any(
        state and state.runs_left > sum(is_running(x.logs) for x in found.runs.values())
        for state in states
    ):
        logger.warning("The seeds that have yet to start keep their settings.")
    return lines


def _one(run: str | PathLike[str], results_dir: str | PathLike[str]) -> Found:
    if not (found := look_up(run, results_dir)).is_one:
        raise RunError(
            f"{run} holds several runs. Name one, such as {next(iter(found.runs), 'its id')}."
        )
    return found


def _running(name: str | PathLike[str], found: Found, advice: str) -> list[RunFolder]:
    if running := [each for each in found.runs.values() if is_running(each.logs)]:
        return running
    raise RunError(f"{name} is not running. {advice}.")


def _require_no_failure(folder: Path, name: str) -> None:
    if (state := read_state(folder)) and state.state == "failed":
        raise RunError(f"{name} has failed, and may not have saved. {state.error}")
