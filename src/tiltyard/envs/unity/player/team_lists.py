"""Maps an environment's behaviors to the protocol's lists, of which each team has its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.unity.player.wire import ActionReader, RecordWriter
from tiltyard.envs.unity.scaled_images import sent_spec, sent_steps
from tiltyard.specs import BehaviorSpec


class _TeamSplitter:
    """Splits one behavior's steps by team, and puts the teams' actions back in row order."""

    def __init__(self, name: str, spec: BehaviorSpec) -> None:
        self._name, self._spec = name, spec
        self._reader = ActionReader(spec.actions)
        self._writers: dict[tuple[bool, bool], RecordWriter] = {}
        self._waiting: dict[str, int] = {}  # by key, in the last message
        self._order: NDArray[np.intp] | None = None  # each waiting row's place on the wire

    def write_records(self, steps: Steps) -> dict[str, bytes]:
        steps = sent_steps(steps, self._spec)
        layout = masked, grouped = steps.action_mask is not None, steps.group_id is not None
        if layout not in self._writers:
            self._writers[layout] = RecordWriter(
                sent_spec(self._spec), masked=masked, grouped=grouped
            )
        if steps.team is None:
            teams, self._order = {0: steps}, None
        else:
            teams = {
                team: steps.take(np.flatnonzero(steps.team == team))
                for team in np.unique(steps.team)
            }
            self._order = steps.team[steps.ended :].argsort(kind="stable").argsort()
        keyed = {f"{self._name}?team={team}": rows for team, rows in teams.items()}
        self._waiting = {key: len(rows) - rows.ended for key, rows in keyed.items()}
        return {key: self._writers[layout].encode(rows) for key, rows in keyed.items()}

    def read_actions(self, answers: Mapping[str, Any]) -> Actions:
        teams = [self._reader.decode(key, answers.get(key), n) for key, n in self._waiting.items()]
        if self._order is None:
            return teams[0]
        return Actions(
            np.concatenate([team.continuous for team in teams])[self._order],
            np.concatenate([team.discrete for team in teams])[self._order],
        )


class TeamLists:
    """Keeps a list of agents for each team. Call `write_output`, then `read_actions`."""

    def __init__(self) -> None:
        self._behaviors: dict[str, _TeamSplitter] = {}
        self._announced: list[str] = []
        self._active: list[str] = []

    def write_output(
        self, steps: Mapping[str, Steps], specs: Mapping[str, BehaviorSpec], side_channel: bytes
    ) -> dict[str, Any]:
        """The fields of an `Output` message."""
        records = dict.fromkeys(self._announced, b"")  # Unity lists the idle ones too
        brains = []
        for name, rows in steps.items():
            if name not in self._behaviors:
                self._behaviors[name] = _TeamSplitter(name, specs[name])
            for key, encoded in self._behaviors[name].write_records(rows).items():
                if key not in records:
                    self._announced.append(key)
                    brains.append(_brain_parameters(key, specs[name]))
                records[key] = encoded
        self._active = list(steps)
        lists = [{"key": key, "value": encoded} for key, encoded in records.items()]
        return {
            "rl_output": {"agent_infos": lists, "side_channel": side_channel},
            "rl_initialization_output": {"brain_parameters": brains} if brains else None,
        }

    def read_actions(self, reply: Any) -> dict[str, Actions]:
        """The actions in the `RLInput` of a `PlayerMessage`."""
        answers = {entry.key: entry.value.value for entry in reply.agent_actions}
        return {name: self._behaviors[name].read_actions(answers) for name in self._active}


def _brain_parameters(key: str, spec: BehaviorSpec) -> dict[str, Any]:
    actions = {
        "num_continuous_actions": spec.actions.continuous,
        "num_discrete_actions": len(spec.actions.branches),
        "discrete_branch_sizes": spec.actions.branches,
    }
    return {"brain_name": key, "is_training": True, "action_spec": actions}
