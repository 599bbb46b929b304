"""Settings that span several runs: how many, where they run, and what a search tries."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tiltyard.config.files.values import (
    AnyCase,
    Count,
    NonNegativeReal,
    PositiveCount,
    PositiveReal,
    Real,
    Switch,
    Text,
    is_null,
)
from tiltyard.config.ranges import ANY, Possible
from tiltyard.config.sections.objective import Objective
from tiltyard.config.sections.section import Conflict, Section


class ExperimentSettings(Section):
    """How several runs, or a search's trials, share machines."""

    num_runs: Annotated[PositiveCount, Possible(high=10_000)] = 1
    """Independent runs to train, each with a seed of its own."""
    jobs: PositiveCount | None = None
    """Runs or trials at once. Null means all runs, or one trial."""
    multi_gpu: Switch = False
    """Whether runs and trials are spread over the visible GPUs."""
    ray: Text | None = None
    """The address of a Ray cluster for runs and trials, or for a single run's players."""
    ray_cpus: PositiveReal = 1.0
    """CPUs to ask Ray for, for each run, trial or player."""
    ray_gpus: NonNegativeReal = 0.0
    """GPUs to ask Ray for, for each run, trial or player. May be a fraction."""


class Dimension(Section):
    """The values that a search may give one setting: a list of choices, or a range."""

    choices: tuple[Any, ...] | None = None
    """The values to choose from. A bare list means this."""
    low: Annotated[Real, ANY] | None = None
    """The least value of a range."""
    high: Annotated[Real, ANY] | None = None
    """The greatest value of a range."""
    log: Switch = False
    """Whether the range is covered evenly in ratio, as suits a learning rate."""
    integer: Switch | None = None
    """Whether only whole numbers are drawn. Null follows the setting's type."""
    points: Annotated[PositiveCount, Possible(high=100_000)] | None = None
    """How many evenly spaced values stand for the range. A grid needs this."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choices is not None:
            if not self.choices:
                raise Conflict(message="has no values. Give it at least one.")
            for key in ("low", "high", "log", "integer", "points"):
                if getattr(self, key) not in (None, False):
                    raise Conflict(key, message="belongs to a range. Remove it, or the choices.")
        elif self.low is None or self.high is None:
            raise Conflict(message="needs a list of values, or a range with low and high.")
        elif self.low > self.high:
            raise Conflict("low", message=f"({self.low:g}) is above high ({self.high:g}).")
        elif self.log and self.low <= 0:
            raise Conflict("low", message=f"({self.low:g}) must be above 0 in a log range.")
        return self


def _expand_choices(data: Any) -> Any:
    if isinstance(data, Mapping | Dimension):
        return data
    return {"choices": data if isinstance(data, list | tuple) else [data]}


class SearchSettings(Section):
    """What `tiltyard search` tries. Training ignores it."""

    method: Annotated[Literal["grid", "random", "bayesian"], AnyCase] = "bayesian"
    """How trials are chosen."""
    trials: Count = 20
    """How many to run. A grid runs all of its points."""
    random_trials: Count = 8
    """How many of a Bayesian search's first trials are random."""
    prune: Switch | None = None
    """Whether hopeless trials are stopped early. Null means yes, except in a grid."""
    finalists: Count = 3
    """How many of the best trials are run again before a winner is named."""
    reruns: Annotated[Count, Possible(high=10_000)] = 3
    """Fresh seeds for each finalist."""
    behavior: Text | None = None
    """The behavior whose score counts. Null means the mean over all."""
    objective: Objective | None = None
    """What is scored, in place of the behaviors' own objective."""
    parameters: dict[str, Annotated[Dimension, BeforeValidator(_expand_choices)]] = Field(
        default_factory=dict
    )
    """The values to try, by each setting's dotted path. Without any, the trainer type's own."""

    @field_validator("parameters", mode="before")
    @classmethod
    def _allow_empty(cls, data: Any) -> Any:
        return {} if is_null(data) else data
