"""Unity builds, or the Editor, as an `Environment`."""

import atexit
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import EngineSettings, EnvSettings
from tiltyard.envs.environment import Actions, Steps, Tick, merge
from tiltyard.envs.unity import analytics
from tiltyard.envs.unity.channel_router import Switchboard
from tiltyard.envs.unity.codec import Behavior
from tiltyard.envs.unity.connection.connection import Ending, Launch, Launcher, Link, LocalLink
from tiltyard.envs.unity.connection.pool import Fleet
from tiltyard.envs.unity.known_behaviors import Catalog
from tiltyard.envs.unity.protocol import channel_messages as frames
from tiltyard.envs.unity.protocol import schema, wire
from tiltyard.envs.unity.session import Goodbye, NewHandshake, Session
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
        launcher: Launcher = LocalLink,
    ) -> None:
        build, engine = env_settings.env_path, engine_settings
        first_port = editor_port if build is None else env_settings.base_port
        launches = [
            Launch(
                index=index,
                build=build,
                arguments=env_settings.env_args or (),
                port=None if first_port is None else first_port + index,
                listen=env_settings.listen,
                graphics=not (engine.no_graphics or (engine.no_graphics_monitor and index > 0)),
                log=log_folder and log_folder / f"Player-{index}.log",
                show_output=debug,
            )
            for index in range(env_settings.num_envs)
        ]
        headless = build is not None and not all(launch.graphics for launch in launches)
        self._settings, self._seed = env_settings, seed
        self._catalog = Catalog(image_layout=env_settings.image_layout, headless=headless)
        self._switchboard = Switchboard(engine, seed, side_channels)
        self._fleet = Fleet(env_settings, launcher, self._open_session)
        self._sessions = self._fleet.sessions
        self._waiting: dict[int, list[tuple[Behavior, Steps]]] = {}  # by player index
        self._analytics = b""  # all frames so far, for a first player that is restarted
        self.package_version: str | None = None

        atexit.register(self.close)
        try:
            for launch in launches:
                self._fleet.start(launch)
        except BaseException:
            self.close()
            raise

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self._catalog.specs

    def declarations(self, behavior: str) -> Sequence[analytics.Declaration]:
        return self._catalog.declarations[behavior]

    def send_analytics(self, message: Any) -> None:
        frame = frames.frame(frames.ANALYTICS, analytics.pack(message))
        self._analytics += frame
        self._sessions[0].offer_analytics(frame)

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        changed = self._switchboard.change_parameters(parameters)
        for index, session in self._sessions.items():
            session.outbox += self._switchboard.parameter_frames(changed, index)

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
            for session, request in self._fleet.calls():
                self._read(session, request)
            for session, ending in self._fleet.failures(self._waiting):
                self._restart(session, ending)

        parts: dict[str, list[Steps]] = {}
        for reported in self._waiting.values():
            for behavior, steps in reported:
                parts.setdefault(behavior.name, []).append(steps)
        merged = {name: merge(each) for name, each in parts.items()}
        return Tick(merged, self._switchboard.take_stats(), self._fleet.take_lost())

    def send(self, actions: Mapping[str, Actions]) -> None:
        self._post_queued()
        used: dict[str, int] = {}  # rows of each behavior's actions
        for index, reported in self._waiting.items():
            rl_input = b""
            for behavior, steps in reported:
                if count := len(steps) - steps.ended:
                    given, start = actions[behavior.name], used.get(behavior.name, 0)
                    used[behavior.name] = end = start + count
                    rl_input += behavior.write(
                        given.continuous[start:end], given.discrete[start:end]
                    )
            self._sessions[index].answer(rl_input)
        self._waiting.clear()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._waiting.clear()
        self._fleet.close()

    def _open_session(self, index: int, link: Link) -> Session:
        session = Session(index, link, self._settings, self._seed + index)
        session.outbox = self._switchboard.opening_frames(index)
        if index == 0:
            session.offer_analytics(self._analytics)
        return session

    def _post_queued(self) -> None:
        if queued := self._switchboard.take_queued():
            for session in self._sessions.values():
                session.outbox += queued

    def _read(self, session: Session, request: bytes) -> None:
        try:
            report = session.read(request)
            if report.side_channel:
                self._switchboard.deliver(report.side_channel, session.index)
        except Goodbye:
            self._restart(session, Ending("quit", cleanly=True))
        except wire.ProtocolError as error:
            if isinstance(error, NewHandshake) and self._fleet.is_editor:
                logger.warning("The Editor has started afresh. Training carries on.")
                self._read(self._fleet.renew(session), request)
            else:
                event = f"sent a message that cannot be used: {error}"
                self._restart(session, Ending(event, cleanly=False))
        else:
            self.package_version = session.package_version
            for behavior in report.new_behaviors:
                self._catalog.add(behavior, session.index)
            if report.steps:
                self._waiting[session.index] = report.steps

    def _restart(self, session: Session, ending: Ending) -> None:
        self._fleet.restart(session, ending, has_worked=bool(self.specs))
