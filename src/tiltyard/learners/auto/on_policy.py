"""`auto`'s learner for fast games: PPO, with its settings tied to what it measures."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from tiltyard.config.sections.auto import AutoHyperparameters
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.experience.batches import Rollout
from tiltyard.experience.messages import PlayedSteps
from tiltyard.experience.rollouts import FreshRollouts
from tiltyard.learners import health
from tiltyard.learners.auto import rules
from tiltyard.learners.auto.bonus import novelty
from tiltyard.learners.auto.input_scale import update_normalizers
from tiltyard.learners.auto.joint_loss import joint_loss
from tiltyard.learners.auto.novelty import Novelty
from tiltyard.learners.auto.planner import Planner
from tiltyard.learners.auto.recent import PaidRollout, RecentRollouts, Returns, Reweighted
from tiltyard.learners.auto.step_size import AdaptiveRate, LogitScale, UpdateDamping
from tiltyard.learners.auto.value_scale import ValueScale
from tiltyard.learners.critics import Estimates, SeparateCritic, features_of
from tiltyard.learners.losses import acted_log_prob, masked_mean, standardized
from tiltyard.learners.minibatches import Minibatch, cut_sequences, shuffled
from tiltyard.learners.muon import Muon
from tiltyard.learners.on_policy import OnPolicyLearner, PolicyBatch, Targets
from tiltyard.learners.types import Metrics, Report, Resources, Stateful, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import ActionDistribution
from tiltyard.networks.ops.basic import join

_CLIP, _MOST_WEIGHT = 0.2, 2.0
_DISTILLATION = 0.1  # the weight of the loss that teaches the policy without its memory
_SKILLED_RATE = 0.1  # of the greatest, to begin with, for a policy that is already good


class OnPolicy(OnPolicyLearner):
    """An update's passes go over the latest rollouts in turn (Queeney et al. 2021).

    Its critic has a head for each reward signal, and a last one for novelty.
    """

    buffer: FreshRollouts

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        super().__init__(actor, settings, resources, extra_heads=1)
        self.hyperparameters = cast(AutoHyperparameters, settings.hyperparameters)
        self.value_scale = ValueScale(cast(nn.Linear, self.critic.network.heads))
        self.actor_optimizer.epsilon = 1e-5  # so that a vanishing gradient is not magnified
        rounds = resources.bfloat16 or resources.device.type == "cuda"
        self._muons = Muon(self.actor_optimizer, rounds), Muon(self.critic_optimizer, rounds)
        is_dense = not (rules.has_encoders(actor.spec) or actor.body.hyper or actor.body.memory)
        self._is_critic_cheap = is_dense and isinstance(self.critic, SeparateCritic)
        self.rate, self.damping, self.logit_scale = AdaptiveRate(), UpdateDamping(), LogitScale()
        self.novelty = Novelty(self.hyperparameters.exploration)
        self.planner = Planner(self, self.novelty)
        size = self.planner.plan(0).rollout_size
        kept = rules.rollouts_kept(size, actor.spec, self.hyperparameters)
        self.buffer = self.new_rollouts(FreshRollouts, size, self.critic.memory_size, kept)
        self.recent = RecentRollouts()

    @property
    def lacks_rewards(self) -> bool:
        return self.novelty.has_seen_little

    def own_parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = {"value_scale": self.value_scale, "rate": self.rate}
        parts |= {"signal": self.damping, "sharpness": self.logit_scale, "recent": self.recent}
        return super().own_parts() | parts | self.planner.parts()

    def start_fine_tuning(self, *, has_new_critic: bool) -> None:
        super().start_fine_tuning(has_new_critic=has_new_critic)
        self.novelty.end()
        self.rate.share = min(self.rate.share, _SKILLED_RATE)

    def on_steps(self, played: PlayedSteps) -> None:
        """The actor's normalisers wait for the update, so that a rollout has one policy."""
        self.planner.on_steps(played)
        has_episodes = len(self.planner.length.recent) >= rules.EPISODES_PER_UPDATE
        if has_episodes and not self.gradient_steps:
            self.buffer.steps_per_update = self.planner.plan(0).rollout_size

    def learn(self, batch: Rollout, step: int) -> UpdateResult:
        given, plan = self.hyperparameters, self.planner.plan(step)
        is_first = self.actor.normalizers.start_from(batch.rows.observations)
        gamma = self._discounts(plan)
        kept = rules.rollouts_kept(plan.rollout_size, self.actor.spec, given)
        paid = self.recent.followed_by(self._paid(batch, plan), kept)
        rollouts = [self._reweighted(each, is_older=each.rollout is not batch) for each in paid]

        def estimate() -> list[Returns]:
            return [each.returns(self._estimate(each), gamma, plan.lambd) for each in rollouts]

        found = estimate()
        self.value_scale.update(torch.cat([each.for_critic for each in found]))
        targets, newest = self._targets(rollouts, found, plan), found[-1]
        strength = self.damping.update(rollouts[-1].advantage_spread(newest, gamma, plan.lambd))
        strength = 0.0 if self.in_critic_warmup(step) else 1.0 if plan.exploration else strength
        rate = given.learning_rate * min(self.rate.share, plan.rate_share) * strength

        metrics: Metrics = {}
        for muon in self._muons:  # the last update's targets were others, and it may be undone
            muon.forget()
        for epoch in range(given.num_epoch):
            if epoch and self._is_critic_cheap:  # a better critic gives better advantages
                targets = self._targets(rollouts, estimate(), plan)
            at = (epoch - given.num_epoch) % len(rollouts)  # so that the newest comes last
            raw, rollout = rollouts[at].paid.rollout, rollouts[at].normalized
            minibatches = self._minibatches(raw)
            metrics = self.learn_from(raw, rollout, minibatches, targets[at], rate, False)
        if given.num_epoch and self.is_measuring_due():
            sample, _ = self.batches(rollout, minibatches[0], targets[-1])
            metrics = self.policy_shift(sample, clips_jointly=True) | metrics

        if strength:
            target_kl = given.target_kl * plan.kl_share * strength**2
            self.rate.update(float(metrics.get(health.KL, 0.0)), target_kl)
        self._reduce_noise(plan)
        if not is_first:
            seen = [x.numpy(force=True) for x in batch.rows[: batch.steps].observations]
            update_normalizers(self.actor.normalizers, seen, self.actor, self.critic.network)
        self.buffer.steps_per_update = plan.rollout_size
        metrics |= newest.before.metrics(self.rewards.labels, newest.for_critic)
        metrics |= {"Policy/Learning Rate": rate, "Policy/Discount": plan.discount}
        return UpdateResult(metrics, newest.before.carried_memory(batch.steps))

    def policy_loss(
        self, actions: ActionDistribution, batch: PolicyBatch, trunk: Tensor
    ) -> tuple[Tensor, Report]:
        """Beside an optional memory, the rest of the network learns to play as well as it can."""
        loss, report = joint_loss(actions, batch)
        if self.settings.network_settings.has_optional_memory:
            gap = self.actor.distribution_from(trunk, batch.mask).divergence_from(actions)
            loss = loss + _DISTILLATION * masked_mean(gap, batch.valid)
        return loss, report

    def step_optimizers(self, rate: float, in_critic_warmup: bool) -> Report:
        gradient = self.actor_optimizer.gradient
        gradient /= (norm := gradient.norm()).clamp(min=1)
        self._muons[0].step(rate)
        self._muons[1].step(self.hyperparameters.learning_rate)
        return {health.GRADIENT_NORM: norm}

    def _reduce_noise(self, plan: rules.Plan) -> None:
        if isinstance(self.actor.log_std, nn.Parameter):
            self.actor.log_std.detach().clamp_(max=plan.most_log_std)
        if self.actor.logits:
            self.logit_scale.update(self.actor.logits, plan.logit_scale)

    @torch.no_grad()
    def _paid(self, batch: Rollout, plan: rules.Plan) -> PaidRollout:
        reward, continues = self.rewards.of_rollout(batch)
        bonus = reward.new_zeros(len(reward), 1)
        if plan.exploration:
            branches = self.actor.spec.actions.branches
            bonus = novelty(self.actor.normalizers, batch, branches)[:, None]
        goes_on = torch.ones_like(bonus)  # dying must not end curiosity
        return PaidRollout(batch, join(reward, bonus), join(continues, goes_on))

    def _discounts(self, plan: rules.Plan) -> Tensor:
        """[heads]"""
        gamma = self.rewards.gamma
        gamma[0] = plan.discount
        return torch.cat([gamma, gamma.new_full([1], plan.novelty_discount)])

    @torch.no_grad()
    def _reweighted(self, paid: PaidRollout, *, is_older: bool) -> Reweighted:
        rollout, rows = self.normalized(paid.rollout), paid.rollout.rows[: paid.rollout.steps]
        present = acted = acted_log_prob(self.actor.spec.actions, rows)
        features = None
        if is_older or self.resources.weights_lag or self.settings.threaded:
            features = features_of(self.actor.body, rollout)
            actions = self.actor.distribution_from(features[: len(rows)], rows.mask)
            present = actions.log_prob(rows.continuous, rows.discrete)
        weight = (present - acted).sum(dim=1, keepdim=True).exp_().clamp_(max=_MOST_WEIGHT)
        return Reweighted(paid, rollout, features, present, weight)

    @torch.no_grad()
    def _estimate(self, rollout: Reweighted) -> Estimates:
        value, baseline, memory = self.critic.estimate(rollout.normalized, rollout.features)
        restored = self.value_scale.restore(value)
        baseline = restored if baseline is value else self.value_scale.restore(baseline)
        return Estimates(restored, baseline, memory)

    def _targets(
        self, rollouts: list[Reweighted], found: list[Returns], plan: rules.Plan
    ) -> list[Targets]:
        """Advantages share one scale, so that a rollout with no reward in it counts for little."""
        combined = self._combined(torch.cat([each.advantages for each in found]), plan)
        advantages = combined.split_with_sizes([len(each.advantages) for each in found])
        return [
            Targets(
                rollout.log_prob,
                advantage * rollout.weight,
                self.value_scale.standardize(returns.for_critic),
                returns.before,
                beta=plan.barrier,
                clip=_CLIP,
                baseline_clip=math.inf,
                entropy_weight=plan.entropy_weight,
            )
            for rollout, returns, advantage in zip(rollouts, found, advantages, strict=True)
        ]

    def _combined(self, advantages: Tensor, plan: rules.Plan) -> Tensor:
        """[steps, 1], from one column for each head."""
        paid = standardized(advantages[:, :-1].sum(dim=1, keepdim=True))
        if not plan.exploration:
            return paid
        # Until rewards have varied, the game's own advantages are only the critic's errors.
        has_signal = self.novelty.has_seen_variety or self.rewards.are_learned
        return standardized(paid * has_signal + plan.exploration * standardized(advantages[:, -1:]))

    def _minibatches(self, batch: Rollout) -> list[Minibatch]:
        length = min(batch.sequence_length, int(batch.lengths.max()))
        sequences = len(cut_sequences(batch.lengths, length)[0])
        size = rules.minibatch_size(batch.steps, sequences, self.hyperparameters.batch_size)
        random, device = self.resources.random, self.resources.device
        return list(shuffled(batch.lengths, length, size * length, random, device, fills=True))
