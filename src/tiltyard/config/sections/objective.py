"""What makes one model, run or trial better than another."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from tiltyard.config.files.values import (
    AnyCase,
    PositiveCount,
    Real,
    Switch,
    Text,
)
from tiltyard.config.ranges import ANY, QUEUE
from tiltyard.config.sections.section import Section, check_stat


class Objective(Section):
    """A behavior's score, which picks its best model, can end its training, and ranks trials."""

    measure: Annotated[Literal["auto", "reward", "group_reward", "elo", "stat"], AnyCase] = "auto"
    """What is scored. auto is ELO under self-play, and otherwise own plus group reward."""
    stat: Text | None = None
    """For `measure: stat`, the name under which the game reports it."""
    episodes: Annotated[PositiveCount, QUEUE] = 100
    """The score is the mean of this many last episodes, or reports of the stat."""
    minimize: Switch = False
    """Whether a lower score is better."""
    target: Annotated[Real, ANY] | None = None
    """Stop training once the score reaches this, in the last lesson."""
    patience: PositiveCount | None = None
    """Stop training after this many steps without a score that is clearly better, likewise."""

    @model_validator(mode="after")
    def _check_stat(self) -> Self:
        if self.stat is not None:
            self._default_to(measure="stat")
        check_stat(self.measure, self.stat)
        return self
