"""Writes `.demo` files that ML-Agents reads too."""

from dataclasses import dataclass, field, replace
from typing import IO

import numpy as np

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.unity.demos.format import (
    API_VERSION,
    HEADER_BYTES,
    WRITER,
    Action,
    Header,
    Pair,
    Records,
)
from tiltyard.envs.unity.player.wire import RecordWriter
from tiltyard.envs.unity.protocol import schema
from tiltyard.envs.unity.protocol.wire import varint
from tiltyard.specs import BehaviorSpec


@dataclass
class _Episode:
    action: bytes  # the latest, which goes into the next pair
    pairs: list[bytes] = field(default_factory=list)
    reward: float = 0.0


class DemoWriter:
    """Takes the steps of many agents, and writes whole episodes one after another.

    They are the first `episodes` to *begin*. Taking the first to end would favour short ones.
    """

    def __init__(self, file: IO[bytes], behavior: str, spec: BehaviorSpec, episodes: int) -> None:
        self.rewards: list[float] = []  # of the episodes written
        self._file, self._wanted, self._pairs = file, episodes, 0
        self._encoders = {
            masked: RecordWriter(spec, masked=masked, grouped=False) for masked in (False, True)
        }
        self._open: dict[int, _Episode] = {}
        self._passed_over: set[int] = set()  # agents in episodes that are not recorded
        actions = spec.actions
        self._no_action = Action(
            continuous=[0] * actions.continuous, discrete=[0] * len(actions.branches)
        ).SerializeToString()
        sizes = {
            "num_continuous_actions": actions.continuous,
            "num_discrete_actions": len(actions.branches),
            "discrete_branch_sizes": actions.branches,
        }
        brain = schema.MESSAGES["BrainParameters"](
            brain_name=f"{behavior}?team=0", action_spec=sizes
        )
        file.write(bytes(HEADER_BYTES) + _framed(brain.SerializeToString()))

    @property
    def is_complete(self) -> bool:
        return len(self.rewards) == self._wanted

    @property
    def agents(self) -> list[int]:
        """Those in the middle of an episode."""
        return [*self._open, *self._passed_over]

    def add(self, steps: Steps, actions: Actions | None) -> None:
        """`actions` answered the waiting rows of `steps`."""
        for row, agent in enumerate(steps.agent_id.tolist()):
            if row < steps.ended:
                if agent in self._open:
                    self._extend(self._open[agent], steps, row)
                    self._write(self._open[agent])
                self.forget(agent)
            elif self._admit(agent):
                assert actions is not None
                self._extend(episode := self._open[agent], steps, row)
                episode.action = Action(
                    continuous=actions.continuous[row - steps.ended].tolist(),
                    discrete=actions.discrete[row - steps.ended].tolist(),
                ).SerializeToString()

    def forget(self, agent: int) -> None:
        """If its episode was being recorded, the next to begin takes its place."""
        self._open.pop(agent, None)
        self._passed_over.discard(agent)

    def finish(self) -> None:
        header = Header(
            api_version=API_VERSION,
            name=WRITER,
            steps=self._pairs,
            episodes=len(self.rewards),
            mean_reward=sum(self.rewards) / max(len(self.rewards), 1),
        )
        self._file.seek(0)
        self._file.write(_framed(header.SerializeToString()))

    def _admit(self, agent: int) -> bool:
        if agent not in self._open and agent not in self._passed_over:
            if len(self.rewards) + len(self._open) < self._wanted:
                self._open[agent] = _Episode(self._no_action)
            else:
                self._passed_over.add(agent)
        return agent in self._open

    def _extend(self, episode: _Episode, steps: Steps, row: int) -> None:
        # A recording is of one agent, so ids and groups mean nothing in it.
        one = steps.take(np.array([row]))
        one = replace(one, agent_id=np.zeros(1, np.int64), group_id=None, group_reward=None)
        encoded = self._encoders[one.action_mask is not None].encode(one)
        pair = Pair(record=Records.FromString(encoded).records[0], action=episode.action)
        if episode.pairs:  # a first row has no action to pay for
            episode.reward += float(one.reward[0])
        episode.pairs.append(_framed(pair.SerializeToString()))

    def _write(self, episode: _Episode) -> None:
        self._file.writelines(episode.pairs)
        self._pairs += len(episode.pairs)
        self.rewards.append(episode.reward)


def _framed(message: bytes) -> bytes:
    return varint(len(message)) + message
