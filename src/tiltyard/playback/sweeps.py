"""Playing at several values of a parameter, and whether the game takes any notice of it."""

import logging
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.sections.parameters import Constant
from tiltyard.console import Terminal
from tiltyard.envs.environment import Environment, Tick
from tiltyard.errors import ConfigError
from tiltyard.playback.rounds import Round, chance_of_differing
from tiltyard.playback.setup import PlaySetup
from tiltyard.playback.uncertainty import NOISE

logger = logging.getLogger(__name__)


def read_sweep(given: Mapping[str, Sequence[float]]) -> dict[str, list[float]]:
    if not isinstance(given, Mapping):
        raise ConfigError(f"sweep is a mapping such as {{'mass': [1, 2]}}, not {given!r}.")
    for name, values in given.items():
        is_list = hasattr(values, "__len__") and len(values) > 0
        if not (is_list and all(isinstance(x, Real) and abs(x) < 3.4e38 for x in values)):
            raise ConfigError(f"--sweep takes one or more numbers for {name!r}, not {values!r}.")
    return {name: list(dict.fromkeys(map(float, values))) for name, values in given.items()}


@dataclass
class Sweep:
    name: str
    setup: PlaySetup
    time_scale: float | None
    # Makes a round at these parameters, yet to be played.
    new_round: Callable[[Environment, Mapping[str, float]], Round]
    terminal: Terminal | None

    def play(self, values: list[float], played: list[Round], usual: Round) -> None:
        """Adds each round to `played` as it begins. `usual` had the game's own value.

        Games do not say which parameters they read, so a misspelt one shows only in their play.
        """
        checksums, known = self._play(values, played), self.setup.last_lessons()
        guess = "" if self.name in known else did_you_mean(self.name, known)
        advice = guess or " Check its spelling, and that the game reads it."
        if len(values) > 1 and len(set(checksums)) == 1:
            raise ConfigError(
                f"--sweep {self.name} has no effect: the game played exactly alike at every "
                f"value.{advice}"
            )
        rounds = played[-len(values) :] if len(values) > 1 else [usual, played[-1]]
        chance = chance_of_differing(rounds)
        if self.name in known or not (guess or chance is None or chance >= NOISE):
            return
        # In a game that repeats itself, any difference is the parameter's doing.
        can_repeat = len(values) > 1 and not self.setup.is_in_editor
        if not (can_repeat and self._play(values[:1], []) == checksums[:1]):
            message = "Nothing shows that the game has the swept parameter %r.%s"
            logger.warning(message, self.name, advice)

    def _play(self, values: list[float], played: list[Round]) -> list[int]:
        """Each value starts from the same seed, unless that means pressing Play again."""
        checksums = []
        for batch in [values] if self.setup.is_in_editor else [[each] for each in values]:
            with self.setup.opened(time_scale=self.time_scale) as game:
                for value in batch:
                    game.set_parameters({self.name: Constant(value=value, seed=0)})
                    played.append(self.new_round(game, {self.name: value}))
                    played[-1].play(game, self.terminal, (trace := _Trace()).add)
                    checksums.append(trace.checksum)
        return checksums


class _Trace:
    """A checksum of all that the agents saw and earned."""

    def __init__(self) -> None:
        self.checksum = 0

    def add(self, game: Environment, tick: Tick) -> None:
        for steps in tick.steps.values():
            for column in (steps.total_reward, steps.terminated, *steps.observations):
                self.checksum = zlib.crc32(column.tobytes(), self.checksum)
