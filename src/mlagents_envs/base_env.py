"""The values that pass between a script and a game, and the interface of any such game."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, IntFlag
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mlagents_envs.exception import UnityActionException
from tiltyard.system.installation import explain_missing_names

AgentId = int
GroupId = int
BehaviorName = str

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]
Flags = NDArray[np.bool_]

_Step = TypeVar("_Step")


class ActionTuple:
    """Actions, with a row for each agent. A kind that is left out gets no columns."""

    discrete_dtype: Any = np.int32

    def __init__(
        self, continuous: ArrayLike | None = None, discrete: ArrayLike | None = None
    ) -> None:
        # Both stay None until either is given, since only that tells the number of rows.
        self._continuous: Any = None
        self._discrete: Any = None
        if continuous is not None:
            self.add_continuous(continuous)
        if discrete is not None:
            self.add_discrete(discrete)

    @property
    def continuous(self) -> Floats:  # [agents, continuous_size]
        return self._continuous  # type: ignore[no-any-return]

    @property
    def discrete(self) -> Ids:  # [agents, branches]
        return self._discrete  # type: ignore[no-any-return]

    def add_continuous(self, continuous: ArrayLike) -> None:
        self._continuous = np.asarray(continuous, np.float32)
        if self._discrete is None:
            self._discrete = np.zeros((*self._continuous.shape[:1], 0), self.discrete_dtype)

    def add_discrete(self, discrete: ArrayLike) -> None:
        self._discrete = np.asarray(discrete, self.discrete_dtype)
        if self._continuous is None:
            self._continuous = np.zeros((*self._discrete.shape[:1], 0), np.float32)


class ActionSpec(NamedTuple):
    continuous_size: int
    discrete_branches: tuple[int, ...]  # the number of choices in each

    @staticmethod
    def create_continuous(continuous_size: int) -> "ActionSpec":
        return ActionSpec(continuous_size, ())

    @staticmethod
    def create_discrete(discrete_branches: tuple[int, ...]) -> "ActionSpec":
        return ActionSpec(0, discrete_branches)

    @staticmethod
    def create_hybrid(continuous_size: int, discrete_branches: tuple[int, ...]) -> "ActionSpec":
        return ActionSpec(continuous_size, discrete_branches)

    def __str__(self) -> str:
        return "Continuous: {}, Discrete: {}".format(*self)

    @property
    def discrete_size(self) -> int:
        return len(self.discrete_branches)

    def is_continuous(self) -> bool:
        """Whether it has continuous actions and no others."""
        return bool(self.continuous_size and not self.discrete_size)

    def is_discrete(self) -> bool:
        """Whether it has discrete actions and no others."""
        return bool(self.discrete_size and not self.continuous_size)

    def empty_action(self, n_agents: int) -> ActionTuple:
        return ActionTuple(*(np.zeros(shape) for shape in self._shapes(n_agents)))

    def random_action(self, n_agents: int) -> ActionTuple:
        """Ignores masks. It draws from NumPy's global generator, which `np.random.seed` sets."""
        action = self.empty_action(n_agents)
        action.continuous[:] = np.random.uniform(-1, 1, action.continuous.shape)  # noqa: NPY002
        for column, choices in zip(action.discrete.T, self.discrete_branches, strict=True):
            column[:] = np.random.randint(choices, size=n_agents, dtype=np.int32)  # noqa: NPY002
        return action

    def _shapes(self, n_agents: int) -> tuple[tuple[int, int], tuple[int, int]]:
        return (n_agents, self.continuous_size), (n_agents, self.discrete_size)

    def _validate_action(self, actions: ActionTuple, n_agents: int, name: str) -> ActionTuple:
        """Other implementations of `BaseEnv` call this by this name."""
        if not hasattr(actions, "continuous"):
            raise UnityActionException(
                f"The actions for {name} are of type {type(actions).__name__}. "
                "Pass ActionTuple(continuous=..., discrete=...)."
            )
        given = np.shape(actions.continuous), np.shape(actions.discrete)
        if given != (wanted := self._shapes(n_agents)):
            raise UnityActionException(
                f"{name} needs continuous actions of shape {wanted[0]} and discrete ones of shape "
                f"{wanted[1]}, with a row for each agent, but got {given[0]} and {given[1]}."
            )
        return actions


class DimensionProperty(IntFlag):
    """What one axis of an observation is like."""

    UNSPECIFIED = 0
    NONE = 1
    TRANSLATIONAL_EQUIVARIANCE = 2  # it suits a convolution
    VARIABLE_SIZE = 4  # it holds a set of entities, padded with zeros


class ObservationType(Enum):
    DEFAULT = 0
    GOAL_SIGNAL = 1


class ObservationSpec(NamedTuple):
    shape: tuple[int, ...]
    dimension_property: tuple[DimensionProperty, ...]
    observation_type: ObservationType
    name: str


class BehaviorSpec(NamedTuple):
    observation_specs: list[ObservationSpec]
    action_spec: ActionSpec


class BehaviorMapping(Mapping[BehaviorName, BehaviorSpec]):
    """A read-only view of specs. Unlike `MappingProxyType`, it can be sent to another process."""

    def __init__(self, specs: Mapping[BehaviorName, BehaviorSpec]) -> None:
        self._dict = specs

    def __getitem__(self, behavior: BehaviorName) -> BehaviorSpec:
        return self._dict[behavior]

    def __iter__(self) -> Iterator[BehaviorName]:
        return iter(self._dict)

    def __len__(self) -> int:
        return len(self._dict)


class DecisionStep(NamedTuple):
    """One agent's row of `DecisionSteps`."""

    obs: list[Floats]
    reward: float
    agent_id: AgentId
    action_mask: list[Flags] | None
    group_id: GroupId
    group_reward: float


class TerminalStep(NamedTuple):
    """One agent's row of `TerminalSteps`."""

    obs: list[Floats]
    reward: float
    interrupted: bool
    agent_id: AgentId
    group_id: GroupId
    group_reward: float


class _Batch(Mapping[AgentId, _Step]):
    """Columns with a row for each agent, which also work as a mapping from an id to its row."""

    agent_id: Ids

    @cached_property
    def agent_id_to_index(self) -> dict[AgentId, int]:
        return {agent: row for row, agent in enumerate(self)}

    def __iter__(self) -> Iterator[Any]:
        return iter(self.agent_id)

    def __len__(self) -> int:
        return len(self.agent_id)


@dataclass(eq=False)
class DecisionSteps(_Batch[DecisionStep]):
    """The agents that wait for an action."""

    obs: list[Floats]  # [agents, *shape] for each sensor
    reward: Floats  # since the agent's previous report
    agent_id: Ids
    action_mask: list[Flags] | None  # [agents, choices] for each branch, True where forbidden
    group_id: Sequence[GroupId] | Ids
    group_reward: Floats

    @staticmethod
    def empty(spec: BehaviorSpec) -> "DecisionSteps":
        return DecisionSteps(action_mask=None, **_no_rows(spec))

    def __getitem__(self, agent_id: AgentId) -> DecisionStep:
        row, masks = self.agent_id_to_index[agent_id], self.action_mask
        mask = None if masks is None else [branch[row] for branch in masks]
        return DecisionStep(agent_id=agent_id, action_mask=mask, **_row(self, row))


@dataclass(eq=False)
class TerminalSteps(_Batch[TerminalStep]):
    """The agents whose episodes have ended. One may be in `DecisionSteps` too, with its next."""

    obs: list[Floats]
    reward: Floats
    interrupted: Flags  # True where the episode was cut short, as by Max Step
    agent_id: Ids
    group_id: Sequence[GroupId] | Ids
    group_reward: Floats

    @staticmethod
    def empty(spec: BehaviorSpec) -> "TerminalSteps":
        return TerminalSteps(interrupted=np.zeros(0, np.bool_), **_no_rows(spec))

    def __getitem__(self, agent_id: AgentId) -> TerminalStep:
        row = self.agent_id_to_index[agent_id]
        return TerminalStep(agent_id=agent_id, interrupted=self.interrupted[row], **_row(self, row))


def _row(steps: DecisionSteps | TerminalSteps, row: int) -> dict[str, Any]:
    columns = {name: getattr(steps, name)[row] for name in ("reward", "group_id", "group_reward")}
    return columns | {"obs": [sensor[row] for sensor in steps.obs]}


def _no_rows(spec: BehaviorSpec) -> dict[str, Any]:
    return {
        "obs": [np.zeros((0, *each.shape), np.float32) for each in spec.observation_specs],
        **{name: np.zeros(0, np.float32) for name in ("reward", "group_reward")},
        **{name: np.zeros(0, np.int32) for name in ("agent_id", "group_id")},
    }


class BaseEnv(ABC):
    """Call `reset`, and then repeat `get_steps`, `set_actions` and `step`."""

    @property
    @abstractmethod
    def behavior_specs(self) -> Mapping[BehaviorName, BehaviorSpec]:
        """The behaviors seen so far, under names such as `Striker?team=1`."""

    @abstractmethod
    def reset(self) -> None:
        """Restart the scene."""

    @abstractmethod
    def get_steps(self, behavior_name: BehaviorName) -> tuple[DecisionSteps, TerminalSteps]:
        """What the behavior's agents reported in the last `step` or `reset`."""

    @abstractmethod
    def set_actions(self, behavior_name: BehaviorName, action: ActionTuple) -> None:
        """Give each row of the behavior's `DecisionSteps` its action for the next `step`."""

    @abstractmethod
    def set_action_for_agent(
        self, behavior_name: BehaviorName, agent_id: AgentId, action: ActionTuple
    ) -> None:
        """The same for one agent, with an `action` of one row."""

    @abstractmethod
    def step(self) -> None:
        """Run the game until it next reports. Agents that were given no action get zeros."""

    @abstractmethod
    def close(self) -> None:
        """End the game."""


__getattr__ = explain_missing_names(
    __name__, ["_ActionTupleBase"], "Subclass ActionTuple, and set its discrete_dtype."
)
