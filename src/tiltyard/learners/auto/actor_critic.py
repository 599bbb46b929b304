"""The off-policy learner's networks and gradient steps, for any mix of actions."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from tiltyard.config.sections.auto import AutoHyperparameters
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.recording.cuda_graph import captured_if
from tiltyard.devices.recording.recorded import recorded
from tiltyard.devices.timing import seconds_for
from tiltyard.learners.adam import Adam
from tiltyard.learners.auto import distributional as bins
from tiltyard.learners.auto.batch_norm import NormalizedLayers
from tiltyard.learners.health import EXPLAINED_VARIANCE, GRADIENT_NORM, explained_variance
from tiltyard.learners.learner import build_actor
from tiltyard.learners.synthetic import SyntheticBatch
from tiltyard.learners.types import Report
from tiltyard.networks.actor import Actor
from tiltyard.networks.critics import QNetwork
from tiltyard.networks.ops.basic import join
from tiltyard.networks.ops.primitive import torch_ops
from tiltyard.specs import BehaviorSpec

VALUE_LOSS, VALUE, ENTROPIES = "Losses/Value Loss", "value", "entropies"
_PESSIMISM = 0.75  # the weight of the target critic that expects less


class States(NamedTuple):
    """Observations, with the noise for drawing an action at each."""

    inputs: list[Tensor]  # [rows, ...] for each sensor, normalised
    mask: Tensor  # [rows, choices]
    noise: Tensor  # [rows, continuous] normal
    gumbel: Tensor  # [rows, choices]


class CriticBatch(NamedTuple):
    inputs: list[Tensor]
    continuous: Tensor  # [rows, continuous]
    heads: Tensor  # of the discrete actions, from `chosen_heads`
    target: Tensor  # [rows, bins]


class ActorBatch(NamedTuple):
    states: States
    temperatures: Tensor  # [2] for continuous and for discrete actions


class _Draw(NamedTuple):
    continuous: Tensor
    log_density: Tensor  # [rows] of those
    heads: Tensor
    branches: list[Tensor]  # [rows, choices] log-probabilities


class ActorCritic:
    """Two distributional critics with targets that trail them, and an actor that follows both."""

    def __init__(
        self, actor: Actor, settings: BehaviorSettings, record: Callable[[Any], Any]
    ) -> None:
        self._actor, self._actions = actor, actor.spec.actions
        self._hyperparameters = given = cast(AutoHyperparameters, settings.hyperparameters)
        layers = len(settings.network_settings.layer_sizes)
        shape = {"hidden_units": given.critic_units, "num_layers": layers, "activation": "relu"}
        network = settings.network_settings.model_copy(update=shape)
        heads = 1 + self._actions.choices
        self._critics = [QNetwork(actor.spec, network, heads, bins.BINS) for _ in range(2)]
        for critic in self._critics:
            nn.init.zeros_(critic.heads.weight)
            _weigh_actions(critic, self._actions.continuous)
        self._layers = NormalizedLayers(self._critics if given.batch_norm else [])
        self.critics = nn.ModuleList(self._critics).to(actor.device)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.actor_optimizer = Adam({"actor": actor})
        self.critic_optimizer = Adam({"critics": self.critics})
        self.actor_optimizer.beta2 = self.critic_optimizer.beta2 = 0.99
        # As one vector, so that the targets follow in one operation.
        self._target_weights = nn.utils.parameters_to_vector(self.targets.parameters())
        nn.utils.vector_to_parameters(self._target_weights, self.targets.parameters())
        self._statistics = [*zip(self.targets.buffers(), self.critics.buffers(), strict=True)]
        self._values = bins.bin_values(actor.device)
        self._none = torch.zeros(0, 0, device=actor.device)  # for memory
        self.target = record(self._target)
        self.differentiate_critics = record(self._differentiate_critics)
        self.differentiate_actor = record(self._differentiate_actor)

    @torch.no_grad()
    def _target(self, states: States, earned: Tensor, weight: Tensor) -> Tensor:
        """[rows, bins]: the distribution of `earned + weight * (the return from states)`."""
        draw = self._draw(states)
        first, second = (
            bins.action_logits(_outputs(each, states.inputs, draw.continuous), draw.heads).softmax(
                1
            )
            for each in cast(Sequence[QNetwork], self.targets)
        )
        is_first_lower = ((second - first) @ self._values > 0)[:, None]
        probabilities = second + (first - second) * torch.where(
            is_first_lower, _PESSIMISM, 1 - _PESSIMISM
        )
        return bins.projected(probabilities, earned[:, None] + weight[:, None] * self._values)

    def improve_critics(self, batch: CriticBatch, rate: float) -> Report:
        report: Report = self.differentiate_critics(batch)
        self.critic_optimizer.step(rate)
        self._layers.rescale_rows()
        self._target_weights.lerp_(self.critic_optimizer.weights, tau := self._hyperparameters.tau)
        for target, statistics in self._statistics:
            target.lerp_(statistics, tau)
        return report

    def improve_actor(self, batch: ActorBatch, rate: float) -> Report:
        report: Report = self.differentiate_actor(batch)
        self.actor_optimizer.step(rate)
        return report

    def _differentiate_critics(self, batch: CriticBatch) -> Report:
        """The cross-entropy from the target, summed over both critics."""
        with self._layers.measuring():
            outputs = [_outputs(each, batch.inputs, batch.continuous) for each in self._critics]
        first, second = (
            nn.functional.cross_entropy(bins.action_logits(each, batch.heads), batch.target)
            for each in outputs
        )
        self.critic_optimizer.differentiate(first + second)
        return {VALUE_LOSS: first.detach()}

    def _differentiate_actor(self, batch: ActorBatch) -> Report:
        """Minus entropy and the critics' mean value. Discrete choices are summed exactly."""
        states, (for_continuous, for_discrete) = batch
        draw = self._draw(states)
        outputs = [_outputs(each, states.inputs, draw.continuous) for each in self._critics]
        first, second = (bins.action_logits(each, draw.heads).softmax(dim=1) for each in outputs)
        value = (first + second) @ self._values / 2
        loss = for_continuous * draw.log_density - value
        for branch, values in zip(draw.branches, self._choice_values(outputs, draw), strict=True):
            loss = loss + (branch.exp() * (for_discrete * branch - values)).sum(dim=1)
        self.actor_optimizer.differentiate(loss.mean())
        return {VALUE: value.mean().detach(), ENTROPIES: _entropies(draw).detach()}

    @torch.no_grad()
    def health(self, batch: CriticBatch) -> Report:
        outputs = _outputs(self._critics[0], batch.inputs, batch.continuous)
        probabilities = bins.action_logits(outputs, batch.heads).softmax(dim=1)
        fit = explained_variance(probabilities * self._values, batch.target * self._values)
        return {EXPLAINED_VARIANCE: fit, GRADIENT_NORM: self.actor_optimizer.gradient.norm()}

    def _draw(self, states: States) -> _Draw:
        actions, _ = self._actor.distribution(states.inputs, states.mask, self._none)
        sizes = self._actions.branches
        continuous, log_density = actions.squashed_sample(states.noise)
        noises = states.gumbel.split_with_sizes(sizes, dim=1) if sizes else ()
        choices = [
            (x + y).argmax(1, keepdim=True) for x, y in zip(actions.branches, noises, strict=True)
        ]
        heads = bins.chosen_heads(join(*choices) if sizes else continuous, sizes)
        return _Draw(continuous, log_density, heads, actions.branches)

    @torch.no_grad()
    def _choice_values(self, outputs: Sequence[Tensor], draw: _Draw) -> list[Tensor]:
        if not (sizes := self._actions.branches):
            return []
        both = (bins.choice_values(each, draw.heads, sizes, self._values) for each in outputs)
        return [(first + second) / 2 for first, second in zip(*both, strict=True)]


def time_update(
    spec: BehaviorSpec, settings: BehaviorSettings, device: torch.device, cuda_graphs: bool
) -> float:
    """The seconds that one update takes, measured on networks that are then thrown away."""
    record = partial(recorded, device=device, at_once=True)
    with torch.random.fork_rng(devices=[]):
        networks = ActorCritic(build_actor(spec, settings).to(device), settings, record)

    def update_twice(critic: CriticBatch, actor: ActorBatch) -> None:
        for _ in range(2):
            networks.target(actor.states, critic.target[:, 0], critic.target[:, 0])
            networks.improve_critics(critic, 0.0)
        networks.improve_actor(actor, 0.0)

    made = SyntheticBatch(spec, settings.hyperparameters.batch_size, device)
    heads = bins.chosen_heads(made.discrete, spec.actions.branches)
    critic = CriticBatch(made.inputs, made.continuous, heads, made.normal(bins.BINS).softmax(dim=1))
    states = States(made.inputs, made.mask, made.continuous, made.normal(made.mask.shape[1]))
    actor = ActorBatch(states, torch.zeros(2, device=device))
    update = captured_if(cuda_graphs, update_twice, device)
    return seconds_for(partial(update, critic, actor), device) / 2


def _weigh_actions(critic: QNetwork, actions: int) -> None:
    """Start the actions with as much say as all the observations, which would drown a few out.

    Their values are about half as large as standardised ones.
    """
    if actions and critic.body.layers:
        weight = cast(nn.Linear, critic.body.layers[0]).weight.detach()
        weight[:, -actions:] *= 2 * math.sqrt(critic.body.senses.size / actions)


def _outputs(critic: QNetwork, inputs: Sequence[Tensor], continuous: Tensor) -> Tensor:
    encoded = critic.body.senses.compute(torch_ops, inputs)
    outputs: Tensor = critic.compute(torch_ops, encoded, continuous, None)[0]
    return outputs


def _entropies(draw: _Draw) -> Tensor:
    """[2]: of the continuous actions, from their sample, and of all branches together."""
    discrete = sum(
        ((x.exp() * x).sum(dim=1) for x in draw.branches), torch.zeros_like(draw.log_density)
    )
    return -torch.stack([draw.log_density, discrete]).mean(dim=1)
