"""A trainer type: advantage actor-critic, with one-step returns."""

from typing import ClassVar

import torch

from tiltyard.plugins import Batch, Toolkit


class A2C:
    defaults: ClassVar = {"batch_size": 128, "buffer_size": 512, "entropy_weight": 0.01}

    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit = toolkit
        self.critic = toolkit.network("critic", outputs=1)
        self.optimizer = toolkit.optimizer("both", toolkit.policy, self.critic)

    def update(self, batch: Batch, progress: float) -> dict[str, torch.Tensor]:
        settings = self.toolkit.hyperparameters
        order = torch.from_numpy(self.toolkit.random.permutation(len(batch)))
        for steps in order.split(settings["batch_size"]):
            part = batch[steps]
            with torch.no_grad():
                future = self.critic(part.next_observations)[:, 0] * ~part.terminated
            error = part.reward + self.toolkit.gamma * future - self.critic(part.observations)[:, 0]
            log_prob, entropy = self.toolkit.evaluate(part)
            policy_loss, value_loss = -(log_prob * error.detach()).mean(), error.square().mean()
            loss = policy_loss + value_loss / 2 - settings["entropy_weight"] * entropy.mean()
            self.optimizer.minimize(loss, settings["learning_rate"] * (1 - progress))
        return {"Losses/Policy Loss": policy_loss, "Losses/Value Loss": value_loss}
