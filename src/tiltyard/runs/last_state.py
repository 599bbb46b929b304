"""The state of any run, whether or not its trainer recorded one."""

from contextlib import suppress

from tiltyard.config.files.reader import read_file
from tiltyard.errors import ConfigError
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.status import Status
from tiltyard.runs.steering.state import BehaviorState, State, read_state


def last_state(run: RunFolder) -> State:
    return read_state(run.logs) or _inferred(run)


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
                score=saved.get(name, "elo", last["reward"]),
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
