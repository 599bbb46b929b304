"""What every algorithm has: an actor to improve, reward signals, and a buffer to learn from."""

import logging
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np
from torch import nn

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.rewards import (
    CuriositySettings,
    GAILSettings,
    RewardSignalSettings,
    RNDSettings,
)
from tiltyard.config.trainer_types import find_trainer_type
from tiltyard.console import in_units
from tiltyard.devices.recording.cuda_graph import captured_if
from tiltyard.devices.recording.recorded import recorded
from tiltyard.devices.recording.trees import Arguments, Result
from tiltyard.devices.threads import multiply_adds, threads_for
from tiltyard.experience.buffer import Buffer
from tiltyard.experience.columns import CPU, Placement
from tiltyard.experience.demonstrations import Demonstrations, load_demonstrations
from tiltyard.experience.messages import Departure, Message, PlayedSteps, covering
from tiltyard.experience.replay import Replay, ReplaySettings, rows_for
from tiltyard.experience.rollouts import Rollouts
from tiltyard.experience.store import Layout
from tiltyard.experience.table import NO_ROW
from tiltyard.learners.cloning import Cloning
from tiltyard.learners.health import MEASURING_INTERVAL
from tiltyard.learners.rewards.curiosity import Curiosity
from tiltyard.learners.rewards.gail import GAIL
from tiltyard.learners.rewards.rnd import RND
from tiltyard.learners.rewards.signals import Extrinsic, Rewards, RewardSignal
from tiltyard.learners.types import Metrics, Resources, Stateful, UpdateResult
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import packed_size
from tiltyard.networks.ops.arithmetic import allow_bfloat16
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

OnPolicy = TypeVar("OnPolicy", bound=Rollouts)
OffPolicy = TypeVar("OffPolicy", bound=Replay)

_WARMUP_STEPS = {False: 200, True: 1_000}  # gradient steps, by whether it is off-policy
_WARMUP_SHARE = 0.1  # of the steps that are left, at most


class Learner(ABC):
    """A subclass builds its critics and optimisers, sets `buffer`, and defines two methods."""

    buffer: Buffer[Any]
    defers = False  # whether its updates pass a part to `defer`

    def __init__(self, actor: Actor, settings: BehaviorSettings, resources: Resources) -> None:
        self.actor, self.settings, self.resources = actor, settings, resources
        self.gradient_steps = 0  # since it was built
        self._rows = np.zeros(0, np.int64)  # by slot: each agent's latest in the store
        self._next_measure, self._warmup_steps, self._warmup_end = 1, 0, 0.0
        # Does a part of an update that leaves the actor alone. An updater may give it a thread.
        self.defer: Callable[[Callable[[], Metrics]], Metrics] = operator.call
        cores = max(resources.cores - settings.threaded, 1)
        self.work = settings.hyperparameters.batch_size * multiply_adds(actor)
        self.threads = threads_for(self.work, cores)
        self.has_spare_core = resources.device == CPU and self.threads == 1 < cores
        # Cached, since GAIL and cloning mostly share their recordings.
        load = cache(partial(load_demonstrations, spec=actor.spec, layout=resources.image_layout))
        signals = {k: self._signal(v, load) for k, v in settings.reward_signals.enabled().items()}
        self.rewards = Rewards(signals, resources.device, resources.smoothness)
        self.cloning = None
        if source := settings.behavioral_cloning:
            demonstrations = load(source.demo_path, source.demo_alignment)
            self.cloning = Cloning(actor, demonstrations, settings, resources.random)

    @abstractmethod
    def learn(self, batch: Any, step: int) -> UpdateResult:
        """Improve the actor. `step` is the behavior's count of steps, which drives schedules."""

    @abstractmethod
    def own_parts(self) -> dict[str, Stateful]:
        """Its critics, optimisers and other state, by the names under which they are saved."""

    @property
    def lacks_rewards(self) -> bool:
        """Whether nearly every step so far has paid the same."""
        return False

    def update(self, batch: Any, step: int) -> UpdateResult:
        result = self.learn(batch, step)
        if self.cloning:
            result.metrics.update(self.cloning.update(step))
        return result

    def parts(self) -> dict[str, Stateful]:
        """All that a checkpoint holds, and that a rollback restores."""
        cloning = self.cloning.parts() if self.cloning else {}
        return {"actor": self.actor, **self.own_parts(), **self.rewards.parts(), **cloning}

    def receive(self, message: Message) -> None:
        """Store what a collector has sent."""
        store = self.buffer.experience
        self._rows = covering(self._rows, message.slots)
        if isinstance(message, Departure):
            self.buffer.add(store.cut(self._rows[message.slots]), 0)
            return
        steps, slots = message.steps, message.slots
        self.buffer.make_room(len(slots))
        previous = np.where(message.acted, self._rows[slots], NO_ROW)
        rows, closed = store.append(previous, steps, message.memory, message.actions)
        self.buffer.add(closed, message.taken)
        self._rows[slots[steps.ended :]] = rows[steps.ended :]
        self.rewards.observe(steps.observations)
        self.on_steps(message)

    def on_steps(self, played: PlayedSteps) -> None:
        """See each agent's reports in order, as they arrive."""
        self.actor.normalizers.observe(played.steps.observations)

    def start_fine_tuning(self, *, has_new_critic: bool) -> None:
        """The actor is already good. An empty replay buffer misleads it as a new critic would."""
        if has_new_critic or self.settings.hyperparameters.off_policy:
            self.warm_up_critics(0)

    def warm_up_critics(self, step: int) -> None:
        self._warmup_steps = _WARMUP_STEPS[self.settings.hyperparameters.off_policy]
        self._warmup_end = step + _WARMUP_SHARE * (self.settings.max_steps - step)

    def in_critic_warmup(self, step: int) -> bool:
        """Whether only the critics may learn for now."""
        return self.gradient_steps < self._warmup_steps and step <= self._warmup_end

    def is_measuring_due(self) -> bool:
        """Whether to take the figures of `learners/health.py` now."""
        if is_due := self.gradient_steps >= self._next_measure:
            self._next_measure = self.gradient_steps + MEASURING_INTERVAL
        return is_due

    def progress(self, step: int) -> float:
        return min(step / max(self.settings.max_steps, 1), 1.0)

    def recorded(self, work: Callable[[*Arguments], Result]) -> Callable[[*Arguments], Result]:
        """For a function that works out a gradient. It must keep to the rules of `Recorded`."""
        return recorded(work, self.resources.device, self.has_spare_core)

    def captured(self, step: Callable[[*Arguments], Result]) -> Callable[[*Arguments], Result]:
        """For a whole gradient step. It must keep to the rules of `Captured`."""
        return captured_if(self.resources.cuda_graphs, step, self.resources.device)

    def new_rollouts(
        self, kind: type[OnPolicy], size: int, critic_memory_size: int = 0, copies: int = 1
    ) -> OnPolicy:
        """An on-policy buffer, whose batches are `Rollout`s. The learner holds `copies` of them."""
        spec, given = self.actor.spec, self.settings.hyperparameters
        sizes = packed_size(spec.actions), self.actor.body.memory_size, critic_memory_size
        layout = Layout(spec, *sizes, with_groups=given.uses_groups)
        self._place("cpu", layout.bytes_for((1 + copies) * size))
        length = self.settings.network_settings.sequence_length
        return kind(layout, size, self.settings.time_horizon, length)

    def new_replay(
        self, kind: type[OffPolicy], given: ReplaySettings, critic_memory_size: int = 0
    ) -> OffPolicy:
        """An off-policy buffer, whose batches are `Sequences`."""
        layout = Layout(self.actor.spec, 0, self.actor.body.memory_size, critic_memory_size)
        length = self.settings.network_settings.sequence_length
        open_rows = self.resources.agents * (length + 2)
        need = layout.bytes_for(rows_for(given.buffer_size, open_rows))
        placement = self._place(given.buffer_device, need)
        logger.info(
            "The replay buffer holds %s steps in %s, on %s.",
            *(f"{given.buffer_size:,}", in_units(need), placement),
        )
        return kind(layout, given, length, placement, self.resources.random, open_rows)

    def _place(self, requested: str, need: int) -> Placement:
        given = self.resources
        return given.memory.place(requested, need, given.device, given.folder, given.where)

    def _signal(
        self, settings: RewardSignalSettings, load: Callable[[str, str], Demonstrations]
    ) -> RewardSignal:
        match settings:
            case GAILSettings():
                demonstrations = load(settings.demo_path, settings.demo_alignment)
                return GAIL(settings, self.actor, demonstrations, self.resources.random)
            case CuriositySettings():
                return Curiosity(settings, self.actor.spec, self.resources.device)
            case RNDSettings():
                return RND(settings, self.actor.spec, self.resources.device)
        return Extrinsic(settings)


def build_actor(spec: BehaviorSpec, settings: BehaviorSettings) -> Actor:
    return Actor(spec, settings.network_settings, settings.hyperparameters.action_head)


def build_learner(actor: Actor, settings: BehaviorSettings, resources: Resources) -> Learner:
    trainer_type = find_trainer_type(settings.trainer_type)
    assert trainer_type  # the settings were validated
    learner: Learner = resolve_name(trainer_type.learner)(actor, settings, resources)
    if resources.bfloat16:
        # The policy's outputs stay exact, since they are compared with those that it acted on.
        allow_bfloat16(actor, forward=False)
        for critic in learner.own_parts().values():
            if isinstance(critic, nn.Module):
                allow_bfloat16(critic, forward=True)
    return learner
