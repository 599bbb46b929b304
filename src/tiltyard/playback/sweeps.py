"""Playing at several values of a parameter, and whether the game takes any notice of it."""

import logging
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.sections.parameters import Constant
from tiltyard.envs.environment import Environment, Tick
from tiltyard.errors import ConfigError
from tiltyard.playback.models import Models
from tiltyard.playback.rounds import Round, chance_of_differing
from tiltyard.playback.session import Session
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
    session: Session
    models: Models

    def play(self, values: list[float]) -> None:
        """Games do not say which parameters they read, so a misspelt one shows only in play."""
        session, setup = self.session, self.session.setup
        played, usual = session.rounds["sweep"], session.rounds["scores"][0]
        if setup.is_in_editor:  # which keeps a parameter until it stops
            session.close()
        checksums, known = [], setup.last_lessons()
        for value in values:
            trace = self._play(value, played)
            checksums.append(trace.checksum)
            session.count_wins(played[-1], trace.teams)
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
        can_repeat = len(values) > 1 and not setup.is_in_editor
        if not (can_repeat and self._play(values[0], []).checksum == checksums[0]):
            message = "Nothing shows that the game has the swept parameter %r.%s"
            logger.warning(message, self.name, advice)

    def _play(self, value: float, played: list[Round]) -> "_Trace":
        session, trace = self.session, _Trace()
        session.restart()
        session.game.set_parameters({self.name: Constant(value=value, seed=0)})
        played.append(replace(session.new_round(self.models), parameters={self.name: value}))
        played[-1].play(session.game, session.terminal, trace.watch)
        return trace


class _Trace:
    """A checksum of all that the agents saw and earned, and their teams."""

    def __init__(self) -> None:
        self.checksum, self.teams = 0, set[int]()

    def watch(self, played: Round, game: Environment, tick: Tick, actions: object) -> None:
        for steps in tick.steps.values():
            self.teams.update([0] if steps.team is None else steps.team.tolist())
            for column in (steps.total_reward, steps.terminated, *steps.observations):
                self.checksum = zlib.crc32(column.tobytes(), self.checksum)
