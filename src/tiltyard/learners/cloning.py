"""Behavioral cloning: supervised steps towards the expert's actions, between the learner's own."""

import copy
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.experience.columns import CPU, move
from tiltyard.experience.demonstrations import Demonstrations
from tiltyard.learners import schedules
from tiltyard.learners.adam import Adam
from tiltyard.learners.losses import masked_mean
from tiltyard.learners.minibatches import Minibatch, shuffled
from tiltyard.learners.types import Metrics, Stateful
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import FORBIDDEN

LOSS = "Losses/Pretraining Loss"
DEFAULT_EPOCHS = 3


def cloning_error(
    sample: Tensor,  # [steps, continuous] on the expert's scale
    branches: Sequence[Tensor],  # [steps, choices] log-probabilities, for each branch
    continuous: Tensor,  # [steps, continuous] the expert's
    discrete: Tensor,  # [steps, branches] likewise
) -> Tensor:  # [steps]
    """Mean squared error over continuous values, plus mean cross-entropy over branches."""
    error = (sample - continuous).square().sum(dim=1) / max(sample.shape[1], 1)
    for index, branch in enumerate(branches):
        log_prob = branch.gather(1, discrete[:, index, None]).squeeze(1)
        # A person can press a key that the mask forbids, and there is nothing to learn from that.
        error = error - log_prob.where(log_prob > FORBIDDEN / 2, 0) / len(branches)
    return error


class Cloning:
    """An `Adam` owns the storage of its weights, and the learner's owns the actor's.

    So this one trains a copy, whose weights come from the actor and go back after each update.
    """

    def __init__(
        self,
        actor: Actor,
        demonstrations: Demonstrations,
        behavior: BehaviorSettings,
        random: np.random.Generator,
    ) -> None:
        assert behavior.behavioral_cloning is not None
        settings, hyperparameters = behavior.behavioral_cloning, behavior.hyperparameters
        self._actor, self.demonstrations, self._random = actor, demonstrations, random
        self._rate, self._steps = hyperparameters.learning_rate * settings.strength, settings.steps
        self._epochs = DEFAULT_EPOCHS if settings.num_epoch is None else settings.num_epoch
        self._length = behavior.network_settings.sequence_length
        self._batch_size = max(settings.batch_size or hyperparameters.batch_size, self._length)
        self._most_batches = None
        if settings.samples_per_update > 0:
            self._most_batches = max(settings.samples_per_update // self._batch_size, 1)
        self._copy = copy.deepcopy(actor)
        self._optimizer = Adam({"actor": self._copy})
        self._device = self._optimizer.weights.device

    def parts(self) -> dict[str, Stateful]:
        return {"cloning_optimizer": self._optimizer}

    def learning_rate(self, step: int) -> float:
        """It falls to nothing over `steps`, if that is set."""
        if self._steps <= 0:
            return self._rate
        progress = step / self._steps
        return schedules.learning_rate("linear", self._rate, progress) if progress < 1 else 0.0

    def update(self, step: int) -> Metrics:
        rate = self.learning_rate(step)
        if rate <= 0 or not self._epochs:
            return {LOSS: 0.0}
        self._copy.copy_weights(self._actor)
        lengths, losses = self.demonstrations.lengths, []
        for _ in range(self._epochs):
            batches = shuffled(lengths, self._length, self._batch_size, self._random, CPU)
            for batch in islice(batches, self._most_batches):
                self._optimizer.minimize(loss := self._loss(batch), rate)
                losses.append(loss.detach())
        self._actor.copy_weights(self._copy)
        return {LOSS: torch.stack(losses).mean()}

    def _loss(self, batch: Minibatch) -> Tensor:
        expert, body = self.demonstrations.take(batch.steps, self._device), self._copy.body
        # Recordings hold no memories, so every sequence starts blank.
        memory = torch.zeros(len(batch.starts), body.memory_size, device=self._device)
        inputs, head = self._actor.normalizers(expert.observations), self._actor.head
        actions, _ = self._copy.distribution(inputs, expert.mask, memory)
        noise = torch.from_numpy(self._random.standard_normal(actions.mean.shape, np.float32))
        sample = actions.mean + actions.log_std.exp() * move(noise, self._device)
        # As the game would get it, but unclipped, so that a sample that is far out is drawn back.
        sample = sample.tanh() if head.tanh_actions else sample / head.action_limit
        error = cloning_error(sample, actions.branches, expert.continuous, expert.discrete)
        return masked_mean(error, None if batch.valid is None else move(batch.valid, self._device))
