"""How far on-policy `auto` moves its policy at each update."""

import math

from torch import nn

from tiltyard.learners.auto.state import PlainState

_MOST_CHANGE = 1.5  # of the rate, after one update
_LEAST_RATE = 1e-3  # of the greatest
_FAINT = 0.15  # of the peak: the least signal that gets a full update
_PEAK_DECAY = 0.99  # at each update


class AdaptiveRate(PlainState):
    """A learning rate that holds each update's KL divergence near a target."""

    saved = ("share",)

    def __init__(self) -> None:
        self.share = 1.0  # of the greatest rate

    def update(self, kl: float, target: float) -> None:
        change = math.sqrt(target / kl) if kl > 0 else _MOST_CHANGE  # KL grows as its square
        self.share *= min(max(change, 1 / _MOST_CHANGE), _MOST_CHANGE)
        self.share = min(max(self.share, _LEAST_RATE), 1.0)


class UpdateDamping(PlainState):
    """How far to move the policy, as a share of a full update.

    Once a game is mastered, advantages are only the critic's errors. Standardising makes those look
    as large as ever, and the policy would wander until it fails.
    """

    saved = ("recent", "peak")

    def __init__(self) -> None:
        self.recent, self.peak = (0.0, 0.0), 0.0

    def update(self, spread: float) -> float:
        """`spread` is of the advantages. A peak must last three updates, so an outlier is none."""
        self.peak = max(_PEAK_DECAY * self.peak, min(*self.recent, spread))
        # Where rewards are rare, some rollouts have none, and the critic still knows the way.
        signal, self.recent = max(*self.recent, spread), (self.recent[1], spread)
        return min(signal / (_FAINT * self.peak), 1.0) if self.peak else float(signal > 0)


class LogitScale(PlainState):
    """Makes discrete choices less random as training ends, as a smaller spread does for the rest.

    Where a mix of choices is really best, the updates in between push back.
    """

    saved = ("factor",)

    def __init__(self) -> None:
        self.factor = 1.0  # by which the logits have been multiplied so far

    def update(self, logits: nn.Module, factor: float) -> None:
        """A lower factor takes nothing back: learning has since relied on the higher one."""
        for parameter in logits.parameters():
            parameter.detach().mul_(max(factor / self.factor, 1.0))
        self.factor = factor
