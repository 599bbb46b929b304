"""What a learner does under `smooth`: it pays for changes of action, and acts with less noise.

The cost is a reward, and not a term of the loss, so that the policy also learns to stay out of
states in which it would have to dither.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.experience.batches import Rollout, Rows
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import ActionDistribution

_NOISE_DECAY, _SHARPENING = 0.5, 1.2  # at each update, at most
_COOLING, _LEAST_LOG_ALPHA = 0.005, math.log(1e-4)  # likewise
_DISCRETE_ENTROPY = 0.2  # of its usual target


class Smoothness:
    """It does nothing until the trainer's `Smoothing` gives it weights."""

    def __init__(self, head: ActionHead) -> None:
        self.limit = 1.0 if head.tanh_actions else head.action_limit  # of stored actions
        # Of a change in every branch, and of a jump of 1, relative to the size of the rewards.
        self.weights: Sequence[float] = ()
        self.aims: Sequence[float] = ()  # for the rate of changes, and for the mean jump
        self.is_rough = False  # whether actions still change more than they should

    def charge_rollout(self, reward: Tensor, rollout: Rollout) -> None:
        """Each step pays for differing from the one before. `reward`, [steps], is changed."""
        if self.weights:
            now = torch.arange(rollout.steps, device=reward.device)
            self._charge(reward, rollout.rows, now - 1, now, ~rollout.is_last.roll(1))

    def charge_transitions(self, reward: Tensor, rows: Rows, now: Tensor, then: Tensor) -> None:
        """A replayed step comes without the one before, so it pays for differing from the next."""
        if self.weights:
            self._charge(reward, rows, now, then, ~rows.terminated[then])

    @torch.no_grad()
    def limit_noise(self, actor: Actor, rollout: Rollout) -> None:
        """Learning alone is slow to: at even odds between choices, the cost has no gradient."""
        if not self.weights:
            return
        if isinstance(log_std := actor.log_std, nn.Parameter):
            most = math.log(self._most_spread * self.limit)
            log_std.sub_((log_std - most).clamp(0, -math.log(_NOISE_DECAY)))
        if actor.logits is not None and self.is_rough:
            packed = rollout.rows.distribution[: rollout.steps]
            branches = ActionDistribution.from_packed(actor.spec.actions, packed).branches
            repeats = torch.stack([(2 * each).exp().sum(dim=1) for each in branches]).prod(dim=0)
            if 1 - repeats.mean() > self.aims[0]:  # even if the situation never changed
                for parameter in actor.logits.parameters():
                    parameter.mul_(_SHARPENING)

    def limit_temperature(self, log_alpha: Tensor) -> None:
        """The same goes for `sac`'s weights of entropy."""
        if self.is_rough:
            log_alpha.detach().sub_(_COOLING).clamp_(min=_LEAST_LOG_ALPHA)

    def entropy_targets(self, continuous: float, discrete: float) -> tuple[float, float]:
        """Those of off-policy `auto` would hold up the noise."""
        if not self.weights:
            return continuous, discrete
        # A normal distribution's is 1.4 more, but actions at their limits have far less.
        return min(continuous, math.log(self._most_spread)), _DISCRETE_ENTROPY * discrete

    @property
    def _most_spread(self) -> float:
        """Of a continuous action, so that its noise makes about half of the jump."""
        return self.aims[1] / 2

    def _charge(
        self, reward: Tensor, rows: Rows, first: Tensor, second: Tensor, counts: Tensor
    ) -> None:
        """Only what is above the mean cost, or ending an episode would be a way to save it."""
        cost, (per_change, per_jump) = torch.zeros_like(reward), self.weights
        if rows.discrete.shape[1]:
            cost += per_change * (rows.discrete[first] != rows.discrete[second]).float().mean(dim=1)
        if rows.continuous.shape[1]:
            actions = (rows.continuous / self.limit).clamp(-1, 1)
            cost += per_jump * (actions[first] - actions[second]).abs().mean(dim=1)
        cost -= (cost * counts).sum() / counts.sum().clamp(min=1)
        reward -= reward.square().mean().sqrt() * cost * counts
