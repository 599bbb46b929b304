"""The latest rollouts, which on-policy `auto` learns from again, and their returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tiltyard.experience.batches import Rollout
from tiltyard.learners.critics import Estimates, lambda_returns


class PaidRollout(NamedTuple):
    rollout: Rollout  # with observations as the game sent them
    reward: Tensor  # [steps, heads]
    continues: Tensor  # [steps, heads] 1.0 where the next state's value counts


class RecentRollouts(list[PaidRollout]):
    """The newest comes last. None is saved, and loading weights drops them all.

    An update is undone by loading, so a rollout that gave NaN does not spoil the next ones too.
    """

    def followed_by(self, newest: PaidRollout, most: int) -> list[PaidRollout]:
        """Those for one update. Only what the next can use is kept, since images are large."""
        rollouts = [*self, newest][-most:]
        self[:] = rollouts[1:] if len(rollouts) == most else rollouts
        return rollouts

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.clear()


class Returns(NamedTuple):
    before: Estimates  # that they rest on
    for_critic: Tensor  # [steps, heads]
    advantages: Tensor  # [steps, heads]


class Reweighted(NamedTuple):
    """A rollout as the present policy sees it, although an older one may have played it.

    The update is held near the present policy, and each step is weighted by how much likelier that
    makes its action (Hilton et al. 2022).
    """

    paid: PaidRollout
    normalized: Rollout
    features: Tensor | None  # [rows, size] the actor's, if it had to look again
    log_prob: Tensor  # [steps, components]
    weight: Tensor  # [steps, 1]

    def returns(self, before: Estimates, gamma: Tensor, lambd: float) -> Returns:
        """Not V-trace's. Its corrections shorten the reach of a reward, and long tasks stall."""
        rollout, reward, continues = self.paid
        returns = lambda_returns(rollout, before.value, reward, continues, gamma, lambd)
        advantages = returns - before.baseline[: rollout.steps]
        # While play improves, the critic expects too little of the newest rollout as a whole.
        return Returns(before, returns, advantages - advantages.mean(dim=0))

    def advantage_spread(self, found: Returns, gamma: Tensor, lambd: float) -> float:
        """Leaving novelty out, and no more than it would be with a constant critic.

        What a critic adds beyond that is its own error. A policy that follows the error comes to
        states where it is greater still, so that it would pass for a growing signal.
        """
        (rollout, reward, continues), value = self.paid, found.before.value
        errors = reward + gamma * continues * value.mean(dim=0)
        errors = errors - errors[0]  # so that equal ones leave no rounding error
        errors, none = errors - errors.mean(dim=0), torch.zeros_like(value)
        both = found.advantages, lambda_returns(rollout, none, errors, continues, gamma, lambd)
        return min(float(each[:, :-1].sum(dim=1).std(correction=0)) for each in both)
