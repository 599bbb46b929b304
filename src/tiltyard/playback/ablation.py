"""How far the score falls without a sensor: its permutation importance (Breiman 2001).

A sensor that is left out shows, at each decision, what it showed at a random moment of normal play.
Zeros or the mean would be values that the model may never have seen, so even a useless sensor could
seem to be needed.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.envs.environment import Actions, Environment, Steps, Tick
from tiltyard.errors import ConfigError
from tiltyard.playback.models import Models
from tiltyard.playback.playing import PolicyFor, Runner, as_runner
from tiltyard.playback.rounds import Round, difference
from tiltyard.playback.scores import SensorEffect
from tiltyard.playback.session import Session
from tiltyard.specs import BehaviorSpec, SensorSpec

logger = logging.getLogger(__name__)

_MOST_PARTS = 32  # of a lone vector
_MOST_ROWS, _MOST_BYTES = 4096, 2**26  # of each behavior, that are kept to draw from
_VALUES = re.compile(r"(.+)\[(\d+)(?::(\d+))?\]")


class _Part(NamedTuple):
    """What is left out at once."""

    name: str
    values: Sequence[tuple[int, NDArray[np.bool_]]]  # sensors, each with a mask of its own shape


class Ablation:
    """It watches a round of normal play, and then plays that again without each part."""

    def __init__(self, every_sensor: bool, named: str | Sequence[str], seed: int) -> None:
        self._every_sensor, self._named = every_sensor, [named] if isinstance(named, str) else named
        self._random = np.random.default_rng([seed % 2**32, 1])  # apart from the policies'
        self._seen: dict[str, _Pool] = {}
        self.effects: list[SensorEffect] = []

    def watch(self, played: Round, game: Environment, tick: Tick, _: Mapping[str, Actions]) -> None:
        if tick.steps and not self._seen and not played.policies.unplayed():
            self._require_names(game.specs)
        for name, steps in tick.steps.items():
            if name not in self._seen:
                self._seen[name] = _Pool(game.specs[name], self._random)
            self._seen[name].add(steps)

    def play(self, session: Session, models: Models, usual: Round) -> None:
        self._require_names({name: self._seen[name].spec for name in usual.samples})
        for behavior, sample in usual.samples.items():
            # If every team lost the sensor, a zero-sum game would show no fall.
            teams = {each.team for each in sample.finished}
            team, pool = min(teams) if len(teams) > 1 else None, self._seen[behavior]
            parts = [*_each_sensor(pool)] if self._every_sensor else []
            parts += filter(None, (_named_part(text, pool.spec) for text in self._named))
            for number, part in enumerate(parts, 1):
                logger.info("Playing without %s (%d of %d).", part.name, number, len(parts))
                session.restart()
                played = session.new_round(models, behavior)
                session.rounds["sensors"].append(played)
                without = _Without(played.policies, behavior, team, part, pool)
                played.play(session.game, session.terminal, policy_for=without.runner_for)
                if played.samples.is_complete:
                    self.effects.append(without.effect(usual, played))

    def _require_names(self, specs: Mapping[str, BehaviorSpec]) -> None:
        for text in self._named:
            if not any(_named_part(text, spec) for spec in specs.values()):
                sensors = {x.name: x.shape for spec in specs.values() for x in spec.sensors}
                listed = ", ".join(f"{name} {shape}" for name, shape in sensors.items())
                raise ConfigError(
                    f"--without {text!r} fits no behavior's sensors, which are: {listed}."
                    f"{did_you_mean(str(text), sensors)} Write NAME, NAME[3] or NAME[3:6], with "
                    "commas between several."
                )


class _Pool:
    """An even sample of one behavior's observations, by reservoir sampling."""

    def __init__(self, spec: BehaviorSpec, random: np.random.Generator) -> None:
        self.spec, self._random, self._rows = spec, random, 0
        self._size = max(min(_MOST_ROWS, _MOST_BYTES // (4 * spec.observed_values or 1)), 2)
        self._sensors = [np.empty((self._size, *x.shape), x.dtype) for x in spec.sensors]

    def add(self, steps: Steps) -> None:
        rows = np.arange(steps.ended, len(steps))
        counts, self._rows = self._rows + np.arange(len(rows)), self._rows + len(rows)
        places = np.where(counts < self._size, counts, self._random.integers(counts + 1))
        kept = places < self._size
        for pooled, sensor in zip(self._sensors, steps.observations, strict=True):
            pooled[places[kept]] = sensor[rows[kept]]

    def of(self, sensor: int) -> NDArray[Any]:
        return self._sensors[sensor][: self._rows]

    def draw(self, count: int) -> NDArray[np.int64]:
        return self._random.integers(min(self._rows, self._size), size=count)


@dataclass
class _Without:
    """Plays one behavior, or one team of it, without a part."""

    policy_for: PolicyFor
    behavior: str
    team: int | None
    part: _Part
    pool: _Pool
    _runner: Runner = field(init=False)

    def runner_for(self, name: str, spec: BehaviorSpec) -> Runner:
        runner = as_runner(self.policy_for(name, spec))
        if name != self.behavior:
            return runner
        self._runner = runner
        return self

    def answer(self, steps: Steps) -> Actions | None:
        is_everyone = self.team is None or steps.team is None
        rows = np.arange(len(steps)) if is_everyone else np.flatnonzero(steps.team == self.team)
        observations, drawn = list(steps.observations), self.pool.draw(len(rows))
        for sensor, mask in self.part.values:
            observations[sensor] = seen = observations[sensor].copy()
            seen[rows] = np.where(mask, self.pool.of(sensor)[drawn], seen[rows])
        return self._runner.answer(replace(steps, observations=tuple(observations)))

    def forget(self, player: int | None) -> None:
        self._runner.forget(player)

    def effect(self, usual: Round, played: Round) -> SensorEffect:
        behavior, team = self.behavior, self.team
        fall, interval = difference(usual.samples[behavior], played.samples[behavior], team)
        (score,) = played.scores()
        return SensorEffect(
            behavior=behavior,
            team=team,
            sensor=self.part.name,
            mean_reward=score.mean_reward if team is None else score.team_rewards.get(team),
            fall=fall,
            interval=interval,
        )


def _each_sensor(pool: _Pool) -> Iterator[_Part]:
    """A lone vector is split into its values, unless they are the one-hot code of a choice."""
    sensors = pool.spec.sensors
    if len(sensors) != 1 or sensors[0].kind != "vector" or _is_one_hot(pool.of(0)):
        for index, sensor in enumerate(sensors):
            yield _Part(sensor.name, [(index, np.ones(sensor.shape, np.bool_))])
        return
    (sensor,) = sensors
    size = sensor.shape[0] // sensor.stack
    for values in np.array_split(np.arange(size), min(size, _MOST_PARTS)):
        start, stop = int(values[0]), int(values[-1]) + 1
        span = f"{start}:{stop}" if len(values) > 1 else start
        yield _Part(f"{sensor.name}[{span}]", [(0, _mask(sensor, start, stop))])


def _is_one_hot(rows: NDArray[Any]) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())


def _named_part(text: str, spec: BehaviorSpec) -> _Part | None:
    """None unless the behavior has all that the text names."""
    indices, values = {sensor.name: index for index, sensor in enumerate(spec.sensors)}, []
    for word in [text] if text in indices else map(str.strip, str(text).split(",")):
        if word in indices:
            values.append((indices[word], np.ones(spec.sensors[indices[word]].shape, np.bool_)))
            continue
        if not (found := _VALUES.fullmatch(word)) or found[1] not in indices:
            return None
        sensor, start = spec.sensors[indices[found[1]]], int(found[2])
        stop = int(found[3] or start + 1)
        if not start < stop <= sensor.shape[0] // sensor.stack:
            return None
        values.append((indices[found[1]], _mask(sensor, start, stop)))
    return _Part(text, values)


def _mask(sensor: SensorSpec, start: int, stop: int) -> NDArray[np.bool_]:
    """Those places along its first axis, in every stacked frame."""
    mask = np.zeros((sensor.stack, sensor.shape[0] // sensor.stack, *sensor.shape[1:]), np.bool_)
    mask[:, start:stop] = True
    return mask.reshape(sensor.shape)
