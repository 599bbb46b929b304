"""What a learner pays for changes of action under `smooth`.

It maximises `score - _PRICE * |score| * log(changes)`, so halving the changes is worth a few
percent of the score in any game, and changes that earn more than that stay. The cost is a reward,
and not a term of the loss, so that the policy also learns to avoid states in which it must dither.
"""

import torch
from torch import Tensor

from tiltyard.acting.changes import action_changes
from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.experience.batches import Rollout, Rows

_PRICE = 0.06
_FEW_CHANGES = 0.1  # below which each one costs no more


class Smoothness:
    def __init__(self, head: ActionHead) -> None:
        self._limit = 1.0 if head.tanh_actions else head.action_limit  # of stored actions
        self.is_on = False
        self.has_sides = False  # whose rewards cancel out, so that their mean is no score

    def charge_rollout(self, reward: Tensor, rollout: Rollout) -> None:
        """Each step pays for differing from the one before. `reward`, [steps], is changed."""
        if self.is_on:
            now = torch.arange(rollout.steps, device=reward.device)
            self._charge(reward, rollout.rows, now - 1, now, ~rollout.is_last.roll(1))

    def charge_transitions(self, reward: Tensor, rows: Rows, now: Tensor, then: Tensor) -> None:
        """A replayed step comes without the one before, so it pays for differing from the next."""
        if self.is_on:
            self._charge(reward, rows, now, then, ~rows.terminated[then])

    def _charge(
        self, reward: Tensor, rows: Rows, first: Tensor, second: Tensor, counts: Tensor
    ) -> None:
        """Only what is above the mean cost, or ending an episode would be a way to save it."""
        actions = torch.cat([rows.discrete, (rows.continuous / self._limit).clamp(-1, 1)], dim=1)
        price = _PRICE * (reward.abs() if self.has_sides else reward).mean().abs()
        for changes in action_changes(actions[first], actions[second], rows.discrete.shape[1]):
            usual = (changes * counts).sum() / counts.sum().clamp(min=1)
            reward -= price / usual.clamp(min=_FEW_CHANGES) * (changes.float() - usual) * counts
