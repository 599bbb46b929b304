"""A Unity build, or the Editor, that a script steps by itself."""

import atexit
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple, get_args

from mlagents_envs import _records, env_utils
from mlagents_envs._internals import Communicator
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

logger = logging.getLogger(__name__)

# Steps of Unity's own exchange, which subclasses override.
_NEVER_CALLED = (
    *("_get_communicator", "_send_academy_parameters", "_update_behavior_specs", "_update_state"),
    *("_generate_reset_input", "_generate_step_input"),
)
_LAUNCH_EXECUTABLE = env_utils.launch_executable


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

    Private members have the names that they have in Unity's class, since scripts use them.
    """

    API_VERSION = schema.COMMUNICATION_VERSION
    DEFAULT_EDITOR_PORT = schema.EDITOR_PORT
    BASE_ENVIRONMENT_PORT = 5005
    _PORT_COMMAND_LINE_ARG = "--mlagents-port"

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
        self._env_specs: dict[BehaviorName, BehaviorSpec] = {}
        self._env_state: dict[BehaviorName, tuple[DecisionSteps, TerminalSteps]] = {}
        self._env_actions: dict[BehaviorName, ActionTuple] = {}
        self._is_first_message = True

        self._worker_id, self._timeout_wait, self._log_folder = worker_id, timeout_wait, log_folder
        self._no_graphics = no_graphics or (no_graphics_monitor and worker_id != 0)
        self._additional_args = list(map(str, additional_args or ()))

        launch = Launch(
            index=worker_id,
            build=None if file_name is None else fspath(file_name).strip(),
            arguments=tuple(self._additional_args),
            port=self._port,
            listen=listen,
            graphics=not self._no_graphics,
            log=_log_file(self),
            show_output=logging.getLogger("mlagents_envs").level <= logging.DEBUG,
        )
        if (arguments := self._executable_args()) != _usual_arguments(self):  # a subclass's own
            launch = replace(launch, arguments=tuple(arguments), graphics=True, log=None)
        _warn_of_unused_overrides(self)
        self._player = _connect(launch, int(seed), int(num_areas), timeout_wait, image_layout)
        self._process = self._player.process
        self._communicator = Communicator(worker_id, self._port, self._player)
        self._loaded = True
        atexit.register(self._close)
        self.academy_capabilities = Capabilities(
            *(getattr(self._player.capabilities, name) for name in schema.ALL_CAPABILITIES)
        )

    @property
    def behavior_specs(self) -> Mapping[BehaviorName, BehaviorSpec]:
        return BehaviorMapping(self._env_specs)

    def reset(self) -> None:
        self._require_open()
        with _as_unity_exceptions():
            if self._player.is_simulating:  # Ctrl-C or a time-out cut the last step short
                self._receive()
            self._player.reset(self._side_channel_manager.generate_side_channel_messages())
            self._receive()

    def get_steps(self, behavior_name: BehaviorName) -> tuple[DecisionSteps, TerminalSteps]:
        self._assert_behavior_exists(behavior_name)
        return self._env_state[behavior_name]

    def set_actions(self, behavior_name: BehaviorName, action: ActionTuple) -> None:
        deciding, _ = self.get_steps(behavior_name)
        spec = self._env_specs[behavior_name].action_spec
        self._env_actions[behavior_name] = spec._validate_action(
            action, len(deciding), behavior_name
        )

    def set_action_for_agent(
        self, behavior_name: BehaviorName, agent_id: AgentId, action: ActionTuple
    ) -> None:
        deciding, _ = self.get_steps(behavior_name)
        self._env_specs[behavior_name].action_spec._validate_action(action, 1, behavior_name)
        row = deciding.agent_id_to_index.get(agent_id)
        if row is None:
            raise IndexError(f"Agent {agent_id} of {behavior_name} is not waiting for an action.")
        actions = self._actions_of(behavior_name)
        actions.continuous[row], actions.discrete[row] = action.continuous[0], action.discrete[0]

    def step(self) -> None:
        if self._is_first_message:
            self.reset()
            return
        self._require_open()
        with _as_unity_exceptions():
            if not self._player.is_simulating:  # or else this finishes the step that was cut short
                actions = {name: self._actions_of(name) for name in self._env_state}
                self._player.send(
                    {name: (each.continuous, each.discrete) for name, each in actions.items()},
                    self._side_channel_manager.generate_side_channel_messages(),
                )
            self._receive()

    def close(self) -> None:
        self._require_open()
        self._close()

    def _close(self, timeout: float | None = None) -> None:
        if self._loaded:
            self._loaded, self._process = False, None
            atexit.unregister(self._close)
            self._player.close(timeout)

    def _executable_args(self) -> list[str]:
        return _usual_arguments(self)

    @staticmethod
    def _check_communication_compatibility(*_: object, **__: object) -> bool:
        raise UnityEnvironmentException(
            "Tiltyard checks the game's version as it connects. Catch the "
            "UnityEnvironmentException of UnityEnvironment() instead."
        )

    def _assert_behavior_exists(self, behavior_name: BehaviorName) -> None:
        if behavior_name not in self._env_state:
            known = ", ".join(map(repr, self._env_specs)) or "none"
            raise UnityActionException(
                f"There is no behavior {behavior_name!r}. A behavior appears with its first agent, "
                f"after reset(). So far there are: {known}."
            )

    def _require_open(self) -> None:
        if not self._loaded:
            raise UnityEnvironmentException("The environment has been closed. Make a new one.")

    def _actions_of(self, name: BehaviorName) -> ActionTuple:
        if name not in self._env_actions:
            deciding, _ = self._env_state[name]
            self._env_actions[name] = self._env_specs[name].action_spec.empty_action(len(deciding))
        return self._env_actions[name]

    def _receive(self) -> None:
        records, side_channel = self._player.receive()
        decoders = self._player.decoders
        self._is_first_message = False
        self._env_actions.clear()
        for name, decoder in decoders.items():
            if name not in self._env_specs:
                self._env_specs[name] = _records.behavior_spec(decoder)
            if name in records:
                self._env_state[name] = _records.split(records[name], decoder)
            else:
                self._env_state[name] = _records.no_steps(self._env_specs[name])
        # These two come last, so that a script can catch their errors and play on.
        self._side_channel_manager.process_side_channel_message(side_channel)
        for name, each in records.items():
            _records.require_finite(name, each, decoders[name])


def _log_file(env: UnityEnvironment) -> Path | None:
    return Path(env._log_folder, f"Player-{env._worker_id}.log") if env._log_folder else None


def _usual_arguments(env: UnityEnvironment) -> list[str]:
    words = ["-nographics", "-batchmode"] if env._no_graphics else []
    words += [env._PORT_COMMAND_LINE_ARG, str(env._port)]
    if (log := _log_file(env)) and "-logfile" not in map(str.lower, env._additional_args):
        words += ["-logFile", str(log)]
    return words + env._additional_args


def _warn_of_unused_overrides(env: UnityEnvironment) -> None:
    unused = [name for name in _NEVER_CALLED if hasattr(env, name)]
    if env_utils.launch_executable is not _LAUNCH_EXECUTABLE:
        unused.append("env_utils.launch_executable")
    if unused:
        logger.warning(
            "Tiltyard never calls the script's own %s. Override reset(), step() or "
            "_executable_args(), or pass a script that starts the game as file_name.",
            ", ".join(unused),
        )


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
