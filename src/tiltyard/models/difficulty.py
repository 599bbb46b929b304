"""Weaker versions of a model, for a game's difficulty levels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from tiltyard.acting.export import export, verify
from tiltyard.console import console
from tiltyard.envs.opening import GymSource
from tiltyard.errors import ConfigError, RunError
from tiltyard.models.arguments import require_output
from tiltyard.models.in_game import InGame, in_game
from tiltyard.models.mistakes import Features, Mistakes
from tiltyard.models.movement import Movement, MovementLimits
from tiltyard.models.skill import SkillScale, Trial
from tiltyard.networks.action_filter import ActionFilter
from tiltyard.networks.actor import Actor
from tiltyard.playback.playing import MAX_DECISIONS, require_episodes
from tiltyard.runs import files
from tiltyard.runs.policies import saved_package
from tiltyard.training.judging.estimate import STANDARD_ERRORS, Estimate

logger = logging.getLogger(__name__)

_TOLERANCE = 0.07  # within which the whole interval of a model's skill must lie
_NEAR = 0.025  # a miss so small that it is no reason to search on
_CLEAR = 3.0  # standard errors. A trial is looked at often, and a wrong turn is never taken back
_HALVINGS = 14
# The habit and the size of each set of mistakes that is tried. Habits make an agent dither less.
# Small errors leave it unsure instead, for games in which a sure mistake means pacing or freezing.
_KINDS = (0.2, 1.0), (0.5, 1.0), (0.8, 1.0), (0.95, 1.0), (0.95, 0.1), (0.5, 0.1), (0.5, 0.02)
_STRENGTHS = 1.0, 4.0, 16.0  # of the action filters that are tried if none of those moves well
_AS_SAMPLED = 0.25  # the amount of mistakes below which ALWAYS_DRAWN choices are less random
_WATCHED_EPISODES = 100  # for how a model moves
_MOST_LEVELS = 20


@dataclass(frozen=True, kw_only=True)
class Level:
    """A model that was written."""

    path: Path
    skill: float  # that was asked for
    measured: float
    interval: tuple[float, float]  # 95%, for the measured skill
    # The share of decisions that change a discrete action, plus the mean jump of continuous ones.
    action_changes: float
    original_action_changes: float


def export_levels(
    checkpoint: str | PathLike[str],
    output: str | PathLike[str],
    levels: int | Sequence[float] = 3,
    *,
    env: "str | PathLike[str] | GymSource | None" = None,
    editor: bool = False,
    episodes: int = 2000,
    behavior: str | None = None,
    deterministic: bool = False,
    unity_package: str | None = None,
    force: bool = False,
    max_decisions: int = MAX_DECISIONS,
    quiet: bool = False,
    **flags: Any,
) -> tuple[Level, ...]:
    """Write weaker models of a checkpoint, as `tiltyard export --levels` does.

    `levels` is a list of skills, or how many to space evenly up to the original's. Several files
    are named like `output` with -1, -2 and so on. Each model that is tried plays at most
    `episodes`. The other arguments are those of `export` and `evaluate`.
    """
    require_episodes(episodes, max_decisions)
    names = _numbered(Path(output), _count(levels))
    paths = [require_output(name, unity_package, force=force) for name in names]
    with console(bool(flags.get("debug")), quiet=quiet) as terminal:
        options = {"editor": editor, "deterministic": deterministic}
        with in_game(checkpoint, behavior, env, flags, terminal, max_decisions, **options) as game:
            package = str(unity_package) if unity_package else saved_package(game.saved)
            calibrator = _Calibrator(game, episodes, deterministic)
            skills = calibrator.skills(levels)
            made = [calibrator.model(skill, package) for skill in skills]
        written = []
        for path, skill, (model, found) in zip(paths, skills, made, strict=True):
            files.write(path, model.SerializeToString())
            mean, margin = found.skill.mean, STANDARD_ERRORS * found.skill.error
            logger.info("Exported %s, whose skill is %.2f ± %.2f.", path, mean, margin)
            level = Level(
                path=path,
                skill=skill,
                measured=mean,
                interval=(mean - margin, mean + margin),
                action_changes=found.movement.changes,
                original_action_changes=calibrator.original.movement.changes,
            )
            written.append(level)
    return tuple(written)


def _count(levels: int | Sequence[float]) -> int:
    if isinstance(levels, Sequence) and levels:
        for skill in levels:
            if not (isinstance(skill, Real) and 0 <= skill <= 1):
                raise ConfigError(f"--skill takes a share from 0 to 1, such as 0.4, not {skill!r}.")
        return len(levels)
    if not (isinstance(levels, int) and 2 <= levels <= _MOST_LEVELS):
        raise ConfigError(f"--levels takes a number from 2 to {_MOST_LEVELS}, not {levels!r}.")
    return levels


def _numbered(output: Path, count: int) -> list[Path]:
    if count == 1:
        return [output]
    if not output.suffix:  # a folder
        output /= "Level.onnx"
    return [output.with_stem(f"{output.stem}-{number + 1}") for number in range(count)]


class _Outputs(Enum):
    """Which of a model's outputs play. Under the last two, its opponents are deterministic."""

    SAMPLED = auto()
    LIKELIEST = auto()
    ALWAYS_DRAWN = auto()  # the deterministic ones, of a model that samples those too


class _Weakening(NamedTuple):
    mistakes: Mistakes
    filter: ActionFilter | None
    outputs: _Outputs

    def actor(self, amount: float) -> Actor:
        # Sampling alone may lose too much to a deterministic opponent, so it grows from none too.
        is_drawn = self.outputs is _Outputs.ALWAYS_DRAWN
        actor = self.mistakes.actor(amount, max(_AS_SAMPLED / amount, 1.0) if is_drawn else 1.0)
        actor.filter = self.filter
        return actor

    def model(self, amount: float) -> tuple[onnx.ModelProto, bool]:
        """And whether it plays deterministically."""
        model = export(self.actor(amount), always_draws=self.outputs is _Outputs.ALWAYS_DRAWN)
        return model, self.outputs is not _Outputs.SAMPLED


class _Found(NamedTuple):
    actor: Actor
    skill: Estimate
    movement: Movement


class _Calibrator:
    """Searches by play for the amount of mistakes that gives a skill."""

    def __init__(self, game: InGame, episodes: int, deterministic: bool) -> None:
        self._game, self._deterministic = game, deterministic
        self._watched = min(episodes, _WATCHED_EPISODES)
        logger.info("Measuring the run's model and random play.")
        self._scale = SkillScale(game, model := export(game.actor), episodes)
        self.original = _Found(game.actor, self._scale.highest, own := self._watch(model))
        self._limits = MovementLimits(own, self._watch(None))
        features = Features(game.actor, game.examples())
        self._mistakes = [Mistakes(game.actor, features, game.random, *kind) for kind in _KINDS]
        self._trial = cache(self._new_trial)  # the searches for several skills begin alike

    def skills(self, levels: int | Sequence[float]) -> list[float]:
        low, high = self._scale.lowest.mean, self._scale.highest.mean
        if not isinstance(levels, Sequence):
            return [high - (high - low) * below / levels for below in reversed(range(levels))]
        if max(levels) > high + _TOLERANCE:
            raise ConfigError(
                "In a game with sides, --skill is the share of the points that the model wins "
                f"against the run's own. That itself wins {high:.2f}, so ask for no more."
            )
        return [float(skill) for skill in levels]

    def model(self, skill: float, package: str | None) -> tuple[onnx.ModelProto, _Found]:
        """Its sampled and its deterministic outputs are calibrated apart, since they play apart."""
        found, steady, always_draws = self.original, None, False
        if skill < self.original.skill.mean:
            logger.info("Searching for a skill of %.2f.", skill)
            found = self._required(skill)
            if not self._deterministic:
                steady = self._find(skill, found.actor.filter, _Outputs.LIKELIEST)
                if always_draws := not steady or self._excess(steady) > self._excess(found):
                    logger.warning(
                        "Deterministic play would dither or freeze at a skill of %.2f here, so "
                        "this model samples its actions even under Deterministic Inference.",
                        skill,
                    )
                    steady = self._drawing(skill, found)
        for each in filter(None, (found, steady)):
            verify(export(each.actor, package=package), each.actor, package)
        heads = steady.actor if steady else None
        model = export(
            found.actor, self._deterministic, package, steady=heads, always_draws=always_draws
        )
        return model, found

    def _drawing(self, skill: float, sampled: _Found) -> _Found | None:
        """None if the `sampled` outputs will do. They have not met deterministic opponents."""
        if not self._scale.has_sides:
            return None
        if not (found := self._find(skill, sampled.actor.filter, _Outputs.ALWAYS_DRAWN)):
            logger.warning("Against a deterministic opponent, its skill may be off.")
        return found

    def _required(self, skill: float) -> _Found:
        """Where mistakes alone make the agent dither or freeze, it is also made to react late."""
        outputs = _Outputs.LIKELIEST if self._deterministic else _Outputs.SAMPLED
        own = self._game.actor.filter
        found = self._find(skill, own, outputs)
        for strength in _STRENGTHS:
            if not found or not self._excess(found):
                break
            slower = ActionFilter(
                *map(max, own or (0, 0), ActionFilter.of_strength(*[strength] * 2))
            )
            if not (other := self._find(skill, slower, outputs)):  # that alone costs too much
                break
            found = min(found, other, key=self._excess)
        if found is None:
            advice = "Choose another --skill"
            advice += ", or leave out --deterministic." if self._deterministic else "."
            raise RunError(f"No weaker model was found whose skill is near {skill:.2f}. {advice}")
        if STANDARD_ERRORS * found.skill.error > 0.1:
            logger.warning("Its skill may be off by more than 0.1. More --episodes would help.")
        for fault in self._limits.faults(found.movement):
            logger.warning(fault)
        return found

    def _find(self, skill: float, given: ActionFilter | None, outputs: _Outputs) -> _Found | None:
        """By the first set of mistakes with which the agent moves well, or else by the best."""
        tried = []
        # A filter holds a sure mistake still longer, so it suits small errors best.
        for mistakes in self._mistakes[:: 1 if given == self._game.actor.filter else -1]:
            way = _Weakening(mistakes, given, outputs)
            if (amount := self._bisect(way, skill)) is not None:
                measured = self._scale.skill(self._trial(way, amount))
                measured = self._scale.with_error_of_ends(measured)
                tried.append(_Found(way.actor(amount), measured, self._watch(*way.model(amount))))
                if not self._excess(tried[-1]):
                    break
        return min(tried, key=self._excess, default=None)

    def _bisect(self, way: _Weakening, skill: float) -> float | None:
        """None if the skill jumps past the one that is wanted, as it may with few situations."""
        low, high = 0.0, 1.0
        for _ in range(_HALVINGS):
            amount = (low + high) / 2
            if not (miss := self._miss(self._trial(way, amount), skill)):
                return amount
            low, high = (amount, high) if miss > 0 else (low, amount)
        return None

    def _miss(self, trial: Trial, skill: float) -> float:
        """It plays until the model is clearly off, or else near enough, which gives 0."""
        while True:
            mean, error = self._scale.skill(trial)
            size = abs(miss := mean - skill)
            is_sure = size + STANDARD_ERRORS * error <= _TOLERANCE
            if is_sure or size > max(_CLEAR * error, _NEAR) or not trial.play_more():
                return miss if size > max(error, _NEAR) else 0.0

    def _new_trial(self, way: _Weakening, amount: float) -> Trial:
        return self._scale.trial(*way.model(amount))

    def _watch(self, model: onnx.ModelProto | None, deterministic: bool = False) -> Movement:
        played = self._game.play(model, self._watched, deterministic)
        return Movement.of(played.samples[self._game.name])

    def _excess(self, found: _Found) -> float:
        return self._limits.excess(found.movement)
