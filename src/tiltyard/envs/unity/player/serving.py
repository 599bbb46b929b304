"""Serves an `Environment` to a trainer, playing the part of a Unity build."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import grpc

from tiltyard.envs.environment import Environment, GameClosed, Stat, Tick
from tiltyard.envs.unity.player.channels import read_parameters, write_stats
from tiltyard.envs.unity.player.team_lists import TeamLists
from tiltyard.envs.unity.player.wire import PlayerMessage
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.errors import GameError

logger = logging.getLogger(__name__)

# Trainers read the order of float images from this. It is the first to send them channels first.
PACKAGE_VERSION = "4.0.1"
_QUIT_SECONDS = 5


@dataclass
class Timing:
    """Counts from the first decision to the last, which leaves out start-up and final saving."""

    agent_steps: int = 0
    seconds: float = 0.0


def serve(
    open_environment: Callable[[int, int], Environment],
    *,
    port: int = schema.EDITOR_PORT,
    step_delay: float = 0.0,
) -> Timing:
    """Play for the trainer at `port` on this machine, until it or the game quits, or Ctrl-C.

    `open_environment(seed, areas)` is called once, with the trainer's values. `step_delay` is a
    wait in every step, in seconds.
    """
    with closing(_Trainer(port)) as trainer:
        try:
            seed, areas = trainer.greet()
            logger.info("Connected to port %d: seed %d, %d area(s).", port, seed, areas)
            with closing(open_environment(seed, areas)) as environment:
                _play(environment, trainer, step_delay)
        except _TrainerLeft as reason:
            logger.info("%s", reason)
        except (GameClosed, KeyboardInterrupt):
            # Any other exception sends no quit message, so that the trainer sees a crash.
            trainer.announce_quit()
        return trainer.timing


def _play(environment: Environment, trainer: "_Trainer", step_delay: float) -> None:
    team_lists = TeamLists()
    reply = trainer.exchange()  # The handshake's second call. Its answer stands for a reset.
    tick: Tick | None = None
    while True:
        if reply.side_channel and (parameters := read_parameters(reply.side_channel)):
            environment.set_parameters(parameters)
        if tick is None or reply.command == schema.Command.RESET:
            environment.reset()
        else:
            trainer.count(sum(len(steps) - steps.ended for steps in tick.steps.values()))
            environment.send(team_lists.read_actions(reply))
        if step_delay:
            time.sleep(step_delay)
        tick = _next_tick(environment)
        output = team_lists.write_output(tick.steps, environment.specs, write_stats(tick.stats))
        reply = trainer.exchange(output)


def _next_tick(environment: Environment) -> Tick:
    """As in Unity, a step in which no agent reports causes no call, and its stats wait."""
    earlier: list[Stat] = []
    while not (tick := environment.receive()).steps:
        earlier += tick.stats
        environment.send({})
    return Tick(tick.steps, [*earlier, *tick.stats])


class _TrainerLeft(Exception):
    """The trainer has closed the connection, which is how a player normally ends."""


class _Trainer:
    """The player's gRPC client, which calls the trainer."""

    def __init__(self, port: int) -> None:
        self.timing = Timing()
        self._first_answer: float | None = None
        self._port = port
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
        ]
        self._channel = grpc.insecure_channel(f"127.0.0.1:{port}", options)
        self._call: grpc.UnaryUnaryMultiCallable[Any, Any] = self._channel.unary_unary(
            schema.METHOD_PATH, PlayerMessage.SerializeToString, PlayerMessage.FromString
        )

    def greet(self) -> tuple[int, int]:
        """Make the handshake, and return the trainer's seed and number of areas."""
        greeting = {
            "name": "AcademySingleton",
            "communication_version": schema.COMMUNICATION_VERSION,
            "package_version": PACKAGE_VERSION,
            "capabilities": {**schema.ALL_CAPABILITIES, "training_analytics": False},
        }
        try:
            answer = self._send({"rl_initialization_output": greeting})
        except grpc.RpcError as error:
            raise GameError(
                f"No trainer answered on port {self._port}. Start the trainer first, or give its "
                "port with --mlagents-port."
            ) from error
        settings = answer.rl_initialization_input
        return settings.seed % 2**32, max(settings.num_areas, 1)

    def exchange(self, output: Mapping[str, Any] | None = None) -> Any:
        """Send an `Output`, and wait for the `RLInput` that answers it."""
        try:
            reply = self._send(output).rl_input
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise GameError(
                    f"One step is more than the trainer accepts ({error.details()}). Use fewer "
                    "agents or smaller observations."
                ) from error
            raise _TrainerLeft(f"The connection ended: {error.details()}") from error
        if reply.command == schema.Command.QUIT:
            raise _TrainerLeft("The trainer asked to quit.")
        return reply

    def _send(self, output: Mapping[str, Any] | None) -> Any:
        reply = self._call(PlayerMessage(header={"status": schema.STATUS_OK}, unity_output=output))
        if reply.header.status != schema.STATUS_OK:
            raise _TrainerLeft("The trainer closed.")
        return reply.unity_input

    def count(self, decisions: int) -> None:
        """Count decisions that were just answered. The first answer only starts the clock."""
        now = time.perf_counter()
        if self._first_answer is None:
            self._first_answer = now
        else:
            self.timing.agent_steps += decisions
            self.timing.seconds = now - self._first_answer

    def announce_quit(self) -> None:
        with suppress(grpc.RpcError):
            self._call(PlayerMessage(header={"status": schema.STATUS_CLOSING}), _QUIT_SECONDS)

    def close(self) -> None:
        self._channel.close()
