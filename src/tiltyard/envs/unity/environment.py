"""Unity builds, or the Editor, as an `Environment`."""

import atexit
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import EngineSettings, EnvSettings
from tiltyard.envs.environment import Actions, Steps, Tick, merge
from tiltyard.envs.unity import analytics
from tiltyard.envs.unity.brains import NewHandshake
from tiltyard.envs.unity.channel_router import ChannelRouter
from tiltyard.envs.unity.codec import TeamCodec
from tiltyard.envs.unity.connection.connection import (
    Connection,
    Launch,
    Launcher,
    LocalConnection,
    PlayerExit,
)
from tiltyard.envs.unity.connection.pool import PlayerPool
from tiltyard.envs.unity.known_behaviors import KnownBehaviors
from tiltyard.envs.unity.protocol import channel_messages, schema, wire
from tiltyard.envs.unity.scaled_images import original_steps
from tiltyard.envs.unity.session import PlayerQuit, Session
from tiltyard.envs.unity.side_channels import SideChannel
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)


class UnityEnvironment:
    """Launches `num_envs` players without waiting for them, or listens for the Editor."""

    def __init__(
        self,
        env_settings: EnvSettings,
        engine_settings: EngineSettings,
        *,
        seed: int,
        log_folder: Path | None,
        side_channels: Sequence[SideChannel] = (),
        debug: bool = False,
        editor_port: int = schema.EDITOR_PORT,
        launcher: Launcher = LocalConnection,
        players: Sequence[int] = (),  # by index, if another process has the rest
    ) -> None:
        build, engine = env_settings.env_path, engine_settings
        first_port = editor_port if build is None else env_settings.base_port

        def launch(index: int) -> Launch:
            return Launch(
                index=index,
                build=build,
                arguments=env_settings.env_args or (),
                port=None if first_port is None else first_port + index,
                listen=env_settings.listen,
                graphics=not (engine.no_graphics or (engine.no_graphics_monitor and index > 0)),
                log=log_folder and log_folder / f"Player-{index}.log",
                show_output=debug,
            )

        headless = build is not None and not launch(env_settings.num_envs - 1).graphics
        self._launch, self.opened_at = launch, time.monotonic()
        self._settings, self._seed = env_settings, seed
        self._known = KnownBehaviors(image_layout=env_settings.image_layout, headless=headless)
        self.specs: Mapping[str, BehaviorSpec] = self._known.specs
        self._router = ChannelRouter(engine, seed, side_channels)
        self._pool = PlayerPool(env_settings, launcher, self._open_session)
        self._sessions = self._pool.sessions
        self._waiting: dict[int, list[tuple[TeamCodec, Steps]]] = {}  # by player index
        self._analytics = b""  # all frames so far, for a first player that is restarted
        self.package_version: str | None = None

        atexit.register(self.close)
        try:
            self._start(players or range(env_settings.num_envs))
        except BaseException:
            self.close()
            raise

    def set_players(self, count: int) -> None:
        """Launch or stop players, so that there are `count`. After stopping some, reset."""
        self._pool.stop_from(count)
        self._waiting = {index: each for index, each in self._waiting.items() if index < count}
        self._start([index for index in range(count) if index not in self._sessions])

    def declarations(self, behavior: str) -> Sequence[analytics.Declaration]:
        return self._known.declarations[behavior]

    def send_analytics(self, packed: bytes) -> None:
        frame = channel_messages.frame(channel_messages.ANALYTICS, packed)
        self._analytics += frame
        self._sessions[0].offer_analytics(frame)

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        changed = self._router.change_parameters(parameters)
        for index, session in self._sessions.items():
            session.outbox += self._router.parameter_frames(changed, index)

    def reset(self) -> None:
        self._post_queued()
        for index, session in self._sessions.items():
            if self._waiting.pop(index, None):
                session.answer(wire.RESET)
            else:
                session.reset_at_next_call()

    def receive(self) -> Tick:
        if self._waiting or not self._sessions:
            raise RuntimeError("receive() must follow send() or reset(), and precede close()")
        self._post_queued()
        while not self._waiting:
            for session, data in self._pool.calls():
                self._read(session, data)
            for session, player_exit in self._pool.failures(self._waiting):
                self._restart(session, player_exit)

        parts: dict[str, list[Steps]] = {}
        for pending in self._waiting.values():
            for codec, steps in pending:
                parts.setdefault(codec.name, []).append(steps)
        merged = {
            name: original_steps(merge(each), self.specs[name]) for name, each in parts.items()
        }
        return Tick(merged, self._router.take_stats(), self._pool.take_lost())

    def send(self, actions: Mapping[str, Actions]) -> None:
        self._post_queued()
        used: dict[str, int] = {}  # rows of each behavior's actions
        for index, pending in self._waiting.items():
            rl_input = b""
            for codec, steps in pending:
                if count := len(steps) - steps.ended:
                    given, start = actions[codec.name], used.get(codec.name, 0)
                    used[codec.name] = end = start + count
                    rl_input += codec.write(given.continuous[start:end], given.discrete[start:end])
            self._sessions[index].answer(rl_input)
        self._waiting.clear()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._waiting.clear()
        self._pool.stop_from(0)

    def _start(self, players: Sequence[int]) -> None:
        for index in players:
            self._pool.start(self._launch(index))

    def _open_session(self, index: int, connection: Connection) -> Session:
        session = Session(index, connection, self._settings, self._seed + index)
        session.outbox = self._router.opening_frames(index)
        if index == 0:
            session.offer_analytics(self._analytics)
        return session

    def _post_queued(self) -> None:
        if queued := self._router.take_queued():
            for session in self._sessions.values():
                session.outbox += queued

    def _read(self, session: Session, data: bytes) -> None:
        try:
            request = session.read(data)
            if request.side_channel:
                self._router.deliver(request.side_channel, session.index)
        except PlayerQuit:
            self._restart(session, PlayerExit("quit", cleanly=True))
        except wire.ProtocolError as error:
            if isinstance(error, NewHandshake) and self._pool.is_editor:
                logger.warning("The Editor has started afresh. Training carries on.")
                self._read(self._pool.renew(session), data)
            else:
                event = f"sent a message that cannot be used: {error}"
                self._restart(session, PlayerExit(event, cleanly=False))
        else:
            self.package_version = session.package_version
            for codec in request.new_codecs:
                self._known.add(codec, session.index)
            if request.steps:
                self._waiting[session.index] = request.steps

    def _restart(self, session: Session, player_exit: PlayerExit) -> None:
        self._pool.restart(session, player_exit, has_worked=bool(self.specs))
