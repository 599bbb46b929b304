"""A Unity build, or the Editor, that a script steps by itself."""

import atexit
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple, get_args

from mlagents_envs import _records
from mlagents_envs.base_env import (
    ActionTuple,
    AgentId,
    BaseEnv,
    BehaviorMapping,
    BehaviorName,
    BehaviorSpec,
    DecisionSteps,
    TerminalSteps,
)
from mlagents_envs.exception import (
    UnityActionException,
    UnityCommunicationException,
    UnityCommunicatorStoppedException,
    UnityEnvironmentException,
    UnityObservationException,
    UnityTimeOutException,
    UnityWorkerInUseException,
)
from mlagents_envs.side_channel import SideChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager
from tiltyard.envs.unity.connection.connection import Launch
from tiltyard.envs.unity.connection.ports import PortUnavailable
from tiltyard.envs.unity.connection.process import NoSuchBuild
from tiltyard.envs.unity.protocol import schema
from tiltyard.envs.unity.protocol.wire import ObservationError, ProtocolError
from tiltyard.envs.unity.records import ImageLayout
from tiltyard.envs.unity.session import PlayerQuit
from tiltyard.envs.unity.single_player import PlayerTimeout, SinglePlayer
from tiltyard.errors import GameError


class Capabilities(NamedTuple):
    """What the game's version of the ML-Agents package supports."""

    baseRLCapabilities: bool
    concatenatedPngObservations: bool
    compressedChannelMapping: bool
    hybridActions: bool
    trainingAnalytics: bool
    variableLengthObservation: bool
    multiAgentGroups: bool


class UnityEnvironment(BaseEnv):
    """Launches the build `file_name`, or else waits for Play to be pressed in the Editor.

    It listens on port `base_port + worker_id` of this machine's loopback addresses, and also on
    the address `listen`. `image_layout` is the true order of the floats in uncompressed images.
    """

    API_VERSION = schema.COMMUNICATION_VERSION
    DEFAULT_EDITOR_PORT = schema.EDITOR_PORT
    BASE_ENVIRONMENT_PORT = 5005

    def __init__(
        self,
        file_name: str | PathLike[str] | None = None,
        worker_id: int = 0,
        base_port: int | None = None,
        seed: int = 0,
        no_graphics: bool = False,
        no_graphics_monitor: bool = False,
        timeout_wait: float = 60,
        additional_args: Sequence[str] | None = None,
        side_channels: Sequence[SideChannel] | None = None,
        log_folder: str | PathLike[str] | None = None,
        num_areas: int = 1,
        *,
        listen: str | None = None,
        image_layout: ImageLayout = "auto",
    ) -> None:
        if base_port is None:
            base_port = self.BASE_ENVIRONMENT_PORT if file_name else self.DEFAULT_EDITOR_PORT
        self._port = int(base_port + worker_id)
        if file_name is None and worker_id:
            raise UnityEnvironmentException(
                f"worker_id is {worker_id}, but there is only one Editor. Pass 0, or a file_name."
            )
        if not 0 < self._port < 2**16:
            raise UnityEnvironmentException(
                f"base_port + worker_id is {self._port}. Make it a port from 1 to 65535."
            )
        if image_layout not in get_args(ImageLayout):
            raise UnityEnvironmentException(
                f"image_layout is {image_layout!r}. Pass 'auto', 'chw' or 'hwc'."
            )
        self._side_channel_manager = SideChannelManager(side_channels)
        self._specs: dict[BehaviorName, BehaviorSpec] = {}
        self._steps: dict[BehaviorName, tuple[DecisionSteps, TerminalSteps]] = {}
        self._actions: dict[BehaviorName, ActionTuple] = {}
        self._needs_reset = True

        launch = Launch(
            index=worker_id,
            build=None if file_name is None else fspath(file_name).strip(),
            arguments=tuple(map(str, additional_args or ())),
            port=self._port,
            listen=listen,
            graphics=not (no_graphics or (no_graphics_monitor and worker_id != 0)),
            log=Path(log_folder, f"Player-{worker_id}.log") if log_folder else None,
            show_output=logging.getLogger("mlagents_envs").level <= logging.DEBUG,
        )
        self._player = _connect(launch, int(seed), int(num_areas), timeout_wait, image_layout)
        self._loaded = True
        atexit.register(self.close)
        self.academy_capabilities = Capabilities(
            *(getattr(self._player.capabilities, name) for name in schema.ALL_CAPABILITIES)
        )

    @property
    def behavior_specs(self) -> Mapping[BehaviorName, BehaviorSpec]:
        return BehaviorMapping(self._specs)

    def reset(self) -> None:
        self._require_open()
        with _as_unity_exceptions():
            if self._player.is_simulating:  # Ctrl-C or a time-out cut the last step short
                self._receive()
            self._player.reset(self._side_channel_manager.generate_side_channel_messages())
            self._receive()

    def get_steps(self, behavior_name: BehaviorName) -> tuple[DecisionSteps, TerminalSteps]:
        if behavior_name not in self._steps:
            raise UnityActionException(
                f"There is no behavior {behavior_name!r}. A behavior appears with its first agent, "
                f"after reset(). So far there are: {', '.join(map(repr, self._specs)) or 'none'}."
            )
        return self._steps[behavior_name]

    def set_actions(self, behavior_name: BehaviorName, action: ActionTuple) -> None:
        deciding, _ = self.get_steps(behavior_name)
        spec = self._specs[behavior_name].action_spec
        self._actions[behavior_name] = spec._validate_action(action, len(deciding), behavior_name)

    def set_action_for_agent(
        self, behavior_name: BehaviorName, agent_id: AgentId, action: ActionTuple
    ) -> None:
        deciding, _ = self.get_steps(behavior_name)
        self._specs[behavior_name].action_spec._validate_action(action, 1, behavior_name)
        row = deciding.agent_id_to_index.get(agent_id)
        if row is None:
            raise IndexError(f"Agent {agent_id} of {behavior_name} is not waiting for an action.")
        actions = self._actions_of(behavior_name)
        actions.continuous[row], actions.discrete[row] = action.continuous[0], action.discrete[0]

    def step(self) -> None:
        if self._needs_reset:
            self.reset()
            return
        self._require_open()
        with _as_unity_exceptions():
            if not self._player.is_simulating:  # or else this finishes the step that was cut short
                actions = {name: self._actions_of(name) for name in self._steps}
                self._player.send(
                    {name: (each.continuous, each.discrete) for name, each in actions.items()},
                    self._side_channel_manager.generate_side_channel_messages(),
                )
            self._receive()

    def close(self) -> None:
        self._require_open()
        self._loaded = False
        atexit.unregister(self.close)
        self._player.close()

    def _require_open(self) -> None:
        if not self._loaded:
            raise UnityEnvironmentException("The environment has been closed. Make a new one.")

    def _actions_of(self, name: BehaviorName) -> ActionTuple:
        if name not in self._actions:
            deciding, _ = self._steps[name]
            self._actions[name] = self._specs[name].action_spec.empty_action(len(deciding))
        return self._actions[name]

    def _receive(self) -> None:
        records, side_channel = self._player.receive()
        decoders = self._player.decoders
        self._needs_reset = False
        self._actions.clear()
        for name, decoder in decoders.items():
            if name not in self._specs:
                self._specs[name] = _records.behavior_spec(decoder)
            if name in records:
                self._steps[name] = _records.split(records[name], decoder)
            else:
                self._steps[name] = _records.no_steps(self._specs[name])
        # These two come last, so that a script can catch their errors and play on.
        self._side_channel_manager.process_side_channel_message(side_channel)
        for name, each in records.items():
            _records.require_finite(name, each, decoders[name])


def _connect(
    launch: Launch, seed: int, num_areas: int, timeout: float, image_layout: ImageLayout
) -> SinglePlayer:
    with _as_unity_exceptions():
        try:
            return SinglePlayer(
                launch, seed=seed, num_areas=num_areas, timeout=timeout, image_layout=image_layout
            )
        except PortUnavailable as error:
            raise UnityWorkerInUseException(launch.index) from error
        except NoSuchBuild:
            raise UnityEnvironmentException(
                f"There is no Unity build for this operating system at {launch.build!r}. Check "
                "file_name, or pass None to use the Editor."
            ) from None


@contextmanager
def _as_unity_exceptions() -> Iterator[None]:
    try:
        yield
    except PlayerQuit:
        raise UnityCommunicatorStoppedException("The game has quit.") from None
    except PlayerTimeout as error:
        raise UnityTimeOutException(
            f"{error} In the Editor, press Play. Check that an agent's Behavior Type is Default "
            "and that it requests decisions. Without a display, pass no_graphics=True. If the "
            "game is only slow, raise timeout_wait."
        ) from None
    except ProtocolError as error:
        is_observation = isinstance(error, ObservationError)
        kind = UnityObservationException if is_observation else UnityCommunicationException
        raise kind(f"The game sent a message that cannot be used: {error}.") from None
    except GameError as error:
        raise UnityEnvironmentException(str(error)) from None
