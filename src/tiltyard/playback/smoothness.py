"""How much an agent's actions change from one decision to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean


@dataclass(slots=True)
class ActionChanges:
    """Of one agent, in one episode."""

    pairs: int = 0  # of consecutive decisions
    changes: int = 0  # the pairs that differ in any discrete branch
    jumps: float = 0.0  # each pair's mean absolute difference in continuous values, summed
    continuous: Sequence[float] = ()  # the last action, from -1 to 1
    discrete: Sequence[int] = ()

    def add(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        if self.continuous or self.discrete:
            self.pairs += 1
            self.changes += discrete != self.discrete
        if self.continuous:
            self.jumps += fmean(
                [abs(a - b) for a, b in zip(continuous, self.continuous, strict=True)]
            )
        self.continuous, self.discrete = continuous, discrete


def change_rate(episodes: Sequence[ActionChanges]) -> float | None:
    pairs = sum(each.pairs for each in episodes if each.discrete)
    return sum(each.changes for each in episodes) / pairs if pairs else None


def mean_jump(episodes: Sequence[ActionChanges]) -> float | None:
    pairs = sum(each.pairs for each in episodes if each.continuous)
    return sum(each.jumps for each in episodes) / pairs if pairs else None
