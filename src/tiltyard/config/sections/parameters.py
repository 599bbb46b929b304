"""Environment parameters: samplers and the lessons that choose between them."""

import itertools
import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from tiltyard.config.files.values import (
    AnyCase,
    GameReal,
    Switch,
    Text,
    Whole,
    read_number,
)
from tiltyard.config.ranges import ANY, QUEUE, Usual
from tiltyard.config.sections.section import Conflict, Section, check_stat

UNSEEDED = -1

Measure = Literal["reward", "progress", "group_reward", "elo", "stat"]


class _Seeded(Section):
    sampler_type: ClassVar[str]

    seed: Annotated[Whole, ANY] = UNSEEDED
    """Seeds the game's draws. -1 derives it from the run's seed."""


class Constant(_Seeded):
    """Always the same value."""

    sampler_type = "constant"

    value: GameReal = 0.0
    """The value."""

    def __str__(self) -> str:
        return f"Float: value={self.value}"


class Uniform(_Seeded):
    """Drawn evenly from a range."""

    sampler_type = "uniform"

    min_value: GameReal = 0.0
    """The low end of the range."""
    max_value: GameReal = 1.0
    """The high end of the range."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min_value > self.max_value:
            raise Conflict(
                "min_value",
                message=f"({self.min_value}) is above max_value ({self.max_value}). "
                "Lower it, or swap the two.",
            )
        return self

    def __str__(self) -> str:
        return f"Uniform sampler: min={self.min_value}, max={self.max_value}"


class Gaussian(_Seeded):
    """Drawn from a normal distribution."""

    sampler_type = "gaussian"

    mean: GameReal = 1.0
    """The distribution's mean."""
    st_dev: Annotated[GameReal, Usual(0)] = 1.0
    """Its standard deviation."""

    def __str__(self) -> str:
        return f"Gaussian sampler: mean={self.mean}, stddev={self.st_dev}"


class MultiRangeUniform(_Seeded):
    """Drawn evenly from several ranges."""

    sampler_type = "multirangeuniform"

    intervals: tuple[tuple[GameReal, GameReal], ...] = ((0.0, 1.0),)
    """The ranges, as [low, high] pairs."""

    @field_validator("intervals", mode="before")
    @classmethod
    def _check_pairs(cls, intervals: Any) -> Any:
        pairs = intervals if isinstance(intervals, list | tuple) else ()
        if not pairs or not all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
            raise ValueError("must be a list of [low, high] pairs, such as [[0, 1], [5, 7.5]].")
        return intervals

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        for index, (low, high) in enumerate(self.intervals):
            if low > high:
                raise Conflict(
                    "intervals", index, message=f"runs backward. Write it as [{high}, {low}]."
                )
        return self

    def __str__(self) -> str:
        return f"MultiRangeUniform sampler: intervals={list(self.intervals)}"


Sampler = Constant | Uniform | Gaussian | MultiRangeUniform
SAMPLERS: dict[str, type[Sampler]] = {
    kind.sampler_type: kind for kind in (Constant, Uniform, Gaussian, MultiRangeUniform)
}


class SamplerEntry(Section):
    """A sampler as a file spells it."""

    tolerates_unknown_keys = True

    sampler_type: Annotated[
        Literal["constant", "uniform", "gaussian", "multirangeuniform"], AnyCase
    ]
    """The kind of distribution."""
    sampler_parameters: Sampler
    """That distribution's settings."""

    @field_validator("sampler_parameters", mode="before")
    @classmethod
    def _read_as_its_type(cls, data: Any, info: ValidationInfo) -> Sampler:
        if "sampler_type" not in info.data:  # which has an error of its own
            return Constant()
        return SAMPLERS[info.data["sampler_type"]].model_validate(data)


def read_sampler(data: Any) -> Sampler:
    """A sampler from a number, or from a mapping of `sampler_type` and `sampler_parameters`."""
    if isinstance(data, Sampler):
        return data
    if isinstance(data, Mapping):
        return SamplerEntry.model_validate(data).sampler_parameters
    return Constant(value=read_number(data))


class CompletionCriteria(Section):
    """When a lesson gives way to the next."""

    tolerates_unknown_keys = True
    omitted_at_default = ("stat",)

    behavior: Text
    """The behavior whose results are measured."""
    measure: Annotated[Measure, AnyCase] = "reward"
    """Mean episode return, own or the group's; the share of max_steps done; ELO; or a stat."""
    stat: Text | None = None
    """For `measure: stat`, the name under which the game reports it."""
    min_lesson_length: Annotated[Whole, Usual(0), QUEUE] = 0
    """Episodes that must end before the lesson can."""
    signal_smoothing: Switch = True
    """Whether the reward is smoothed before it is compared."""
    threshold: Annotated[float, BeforeValidator(read_number), ANY] = 0.0
    """The lesson ends once the measure is above this."""
    require_reset: Switch = False
    """Whether to reset the environments when the lesson ends."""

    @model_validator(mode="after")
    def _check_measure(self) -> Self:
        check_stat(self.measure, self.stat)
        if math.isnan(self.threshold):
            raise Conflict("threshold", message="must be a number, not NaN.")
        if self.measure == "progress" and not 0 <= self.threshold <= 1:
            raise Conflict(
                "threshold",
                message=f"({self.threshold}) is a share of max_steps when the measure is "
                "progress. Give a value from 0 to 1, or use 'measure: reward'.",
            )
        return self


class Lesson(Section):
    """One stage of a curriculum."""

    value: Annotated[Sampler, BeforeValidator(read_sampler)]
    """A number, or a sampler."""
    name: Text = ""
    """Shown when the lesson starts. The parameter's name unless given."""
    completion_criteria: CompletionCriteria | None = None
    """When to move on. Every lesson but the last needs them."""

    @field_serializer("value")
    def _dump_sampler(self, sampler: Sampler) -> dict[str, Any]:
        return {"sampler_type": sampler.sampler_type, "sampler_parameters": sampler.model_dump()}


class Parameter(Section):
    """A value that the trainer sends to the game."""

    curriculum: tuple[Lesson, ...]
    """The lessons, in order."""

    @model_validator(mode="after")
    def _check_chain(self) -> Self:
        if not self.curriculum:
            raise Conflict("curriculum", message="has no lessons. Give it at least one.")
        *earlier, last = self.curriculum
        for index, lesson in enumerate(earlier):
            if lesson.completion_criteria is None:
                raise Conflict(
                    "curriculum",
                    index,
                    message=f"({lesson.name!r}) has no completion_criteria, so the lessons after "
                    "it would never start. Add them, or make it the last lesson.",
                )
        self._settle(curriculum=(*earlier, last.model_copy(update={"completion_criteria": None})))
        return self


def seeded(parameters: Mapping[str, Parameter], run_seed: int) -> dict[str, Parameter]:
    """Give the unseeded lessons, in file order, the seeds `run_seed`, `run_seed + 1` and so on."""
    seeds = itertools.count(run_seed)

    def seed(lesson: Lesson) -> Lesson:
        if lesson.value.seed != UNSEEDED:
            return lesson
        sampler = lesson.value.model_copy(update={"seed": next(seeds)})
        return lesson.model_copy(update={"value": sampler})

    return {
        name: Parameter(curriculum=tuple(map(seed, parameter.curriculum)))
        for name, parameter in parameters.items()
    }
