"""The process that steps some copies. It ends when its input does, however the trainer ended."""

import logging
from contextlib import closing, suppress
from operator import methodcaller
from typing import NamedTuple

from tiltyard.envs.environment import Tick
from tiltyard.envs.local import open_local
from tiltyard.envs.workers.channel import Channel, open_memory
from tiltyard.errors import TiltyardError
from tiltyard.specs import BehaviorSpec
from tiltyard.system.children import pipes_to_parent


class Reply(NamedTuple):
    tick: Tick | TiltyardError
    specs: dict[str, BehaviorSpec] | None  # after a reset
    log: list[tuple[int, str]]


class HeldLog(logging.Handler):
    """Takes all of this process's messages, for the trainer to show."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[int, str]] = []
        logger = logging.getLogger("tiltyard")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append((record.levelno, record.getMessage()))

    def take(self) -> list[tuple[int, str]]:
        lines, self.lines = self.lines, []
        return lines


def serve(channel: Channel) -> None:
    """After the game's arguments, each message is new parameters, and actions or else None.

    Between those, a `methodcaller` asks the game a question.
    """
    log = HeldLog()
    arguments, handle = channel.receive()
    channel.memory = open_memory(handle)
    try:
        with closing(open_local(**arguments)) as game:
            while True:
                if isinstance(message := channel.receive(), methodcaller):
                    channel.send(message(game))
                    continue
                parameters, actions = message
                game.set_parameters(parameters)
                if actions is None:
                    game.reset()
                else:
                    game.send(actions)
                specs = dict(game.specs) if actions is None else None
                channel.send(Reply(game.receive(), specs, log.take()))
    except TiltyardError as error:
        channel.send(Reply(error, None, log.take()))


def main() -> None:
    with suppress(EOFError, BrokenPipeError):
        serve(Channel(*pipes_to_parent()))
