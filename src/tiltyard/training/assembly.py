"""From a behavior's settings to its learner and buffer."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tiltyard.config.plugins import trainer_plugin
from tiltyard.config.sections.behavior import (
    BehaviorSettings,
    CuriositySettings,
    GAILSettings,
    PluginHyperparameters,
    PPOHyperparameters,
    RewardSignalSettings,
    RNDSettings,
    SACHyperparameters,
)
from tiltyard.console import in_units
from tiltyard.devices.choice import threads_for
from tiltyard.devices.memory_budget import MemoryBudget
from tiltyard.envs.unity.records import ImageLayout
from tiltyard.experience.buffer import Buffer
from tiltyard.experience.demonstrations import Demonstrations, load_demonstrations
from tiltyard.experience.replay import Replay, rows_for
from tiltyard.experience.rollouts import Rollouts
from tiltyard.experience.store import Layout
from tiltyard.learners.cloning import Cloning
from tiltyard.learners.critics import Critic, GroupCritic, SeparateCritic, SharedCritic
from tiltyard.learners.fast.dense import is_plain
from tiltyard.learners.learner import Learner, Stateful
from tiltyard.learners.plugin import PluginLearner
from tiltyard.learners.ppo import PPO
from tiltyard.learners.rewards.curiosity import Curiosity
from tiltyard.learners.rewards.gail import GAIL
from tiltyard.learners.rewards.rnd import RND
from tiltyard.learners.rewards.signals import Extrinsic, Rewards, RewardSignal
from tiltyard.learners.sac import SAC
from tiltyard.networks.actor import Actor
from tiltyard.networks.critics import GroupNetwork, ValueNetwork
from tiltyard.networks.distribution import packed_size
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)


@dataclass
class Learning:
    """A learner, with the buffer that makes its kind of batch."""

    actor: Actor
    learner: Learner[Any]
    buffer: Buffer[Any]
    rewards: Rewards
    threads: int  # for torch, during updates
    cloning: Cloning | None = None
    defers_critic: bool = False  # whether its updates have a remainder

    def parts(self) -> dict[str, Stateful]:
        cloning = self.cloning.parts() if self.cloning else {}
        return {"actor": self.actor, **self.learner.parts(), **cloning}


def build_actor(spec: BehaviorSpec, settings: BehaviorSettings) -> Actor:
    return Actor(spec, settings.network_settings, squashed=settings.trainer_type == "sac")


def build_learning(
    actor: Actor,
    random: np.random.Generator,
    *,
    settings: BehaviorSettings,
    cores: int,
    folder: Path,
    where: str,
    room: MemoryBudget,
    agents: int = 0,
    is_unity: bool = False,
    image_layout: ImageLayout = "auto",
) -> Learning:
    """`folder` is for a buffer on disk, and `where` is the behavior's place, for errors."""
    device = next(actor.parameters()).device
    hyperparameters, spec = settings.hyperparameters, actor.spec
    length = settings.network_settings.sequence_length
    # Cached, since GAIL and cloning mostly share their recordings.
    load = cache(partial(load_demonstrations, spec=spec, layout=image_layout))
    signals = settings.reward_signals.enabled().items()
    rewards = Rewards({name: _signal(each, actor, load, random) for name, each in signals}, device)
    cloning = None
    if source := settings.behavioral_cloning:
        cloning = Cloning(actor, load(source.demo_path, source.demo_alignment), settings, random)
    threads = threads_for(actor, hyperparameters.batch_size, max(cores - settings.threaded, 1))

    if isinstance(hyperparameters, SACHyperparameters):
        sac = SAC(actor, rewards, settings, random)
        layout = Layout(spec, 0, actor.body.memory_size, sac.critic_memory_size)
        open_rows = agents * (length + 2)
        need = layout.bytes_for(rows_for(hyperparameters.buffer_size, open_rows))
        placement = room.place(hyperparameters.buffer_device, need, device, folder, where)
        logger.info(
            "The replay buffer holds %s steps in %s, on %s.",
            *(f"{hyperparameters.buffer_size:,}", in_units(need), placement),
        )
        replay = Replay(
            layout, hyperparameters, length, placement, random, open_rows, sac.extra_samples
        )
        return Learning(actor, sac, replay, rewards, threads, cloning)

    learner: Learner[Any]
    defer = False
    if isinstance(hyperparameters, PluginHyperparameters):
        plugin = trainer_plugin(settings.trainer_type)
        learner = PluginLearner(plugin, actor, rewards, settings, random)
    else:
        critic = _critic(actor, settings, len(rewards))
        critic.network.to(device)
        # While a game plays, in a process of its own, there is time for a critic to learn.
        has_idle_core = is_unity and device.type == "cpu" and cores > 1 and not settings.threaded
        defer = has_idle_core and _is_worth_a_thread(critic, actor)
        learner = PPO(actor, critic, rewards, settings, random, defer_critic=defer)
    sizes = packed_size(spec.actions), actor.body.memory_size, learner.critic_memory_size
    layout = Layout(spec, *sizes, with_groups=settings.trainer_type == "poca")
    # Twice, since an update works on a copy.
    room.place("cpu", layout.bytes_for(2 * hyperparameters.buffer_size), device, folder, where)
    rollouts = Rollouts(layout, hyperparameters.buffer_size, settings.time_horizon, length)
    return Learning(actor, learner, rollouts, rewards, threads, cloning, defer)


def _critic(actor: Actor, settings: BehaviorSettings, signals: int) -> Critic:
    shape = actor.spec, settings.network_settings, signals
    if not isinstance(settings.hyperparameters, PPOHyperparameters):
        return GroupCritic(GroupNetwork(*shape), actor.spec.actions)
    if settings.hyperparameters.shared_critic:
        return SharedCritic(actor.body, signals)
    return SeparateCritic(ValueNetwork(*shape))


def _is_worth_a_thread(critic: Critic, actor: Actor) -> bool:
    """A small dense critic gains nothing by it, and a large one would take 35 MB more."""
    if isinstance(critic, SeparateCritic):
        return not is_plain(actor) or actor.body.memory is not None
    return not isinstance(critic, SharedCritic)


def _signal(
    settings: RewardSignalSettings,
    actor: Actor,
    load: Callable[[str, str], Demonstrations],
    random: np.random.Generator,
) -> RewardSignal:
    spec, device = actor.spec, next(actor.parameters()).device
    if isinstance(settings, GAILSettings):
        return GAIL(settings, actor, load(settings.demo_path, settings.demo_alignment), random)
    if isinstance(settings, CuriositySettings):
        return Curiosity(settings, spec, device)
    if isinstance(settings, RNDSettings):
        return RND(settings, spec, device)
    return Extrinsic(settings)
