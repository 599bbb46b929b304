"""The state of any run, whether or not its trainer recorded one."""

from contextlib import suppress

from tiltyard.runs.folder import RunFolder
from tiltyard.runs.measures import behavior_settings
from tiltyard.runs.status import Status
from tiltyard.runs.steering.state import BehaviorState, State, read_state


def last_state(run: RunFolder) -> State:
    return read_state(run.logs) or _inferred(run)


def _inferred(run: RunFolder) -> State:
    """For a run with no state.json, such as one of ML-Agents', by its last checkpoints."""
    saved, state = Status(run, keep=True), State(state="finished")
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        for name in saved.behaviors:
            last = saved.get(name, "checkpoints", [])[-1]
            final = saved.get(name, "final_checkpoint", {})
            budget = behavior_settings(run, name)["max_steps"]
            state.behaviors[name] = own = BehaviorState(
                steps=last["steps"],
                max_steps=budget if isinstance(budget, int) else None,
                score=saved.get(name, "elo", last["reward"]),
            )
            if "steps" not in final or final["steps"] != own.steps:
                state.state, state.error = "failed", "It has no final save."
                return state
            if own.max_steps is None or own.steps < own.max_steps:
                state.state = "stopped"
        if state.behaviors:
            return state
    return State(state="stopped", error="It has left no record of how it ended.")
