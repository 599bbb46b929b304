"""One behavior's side of the loop: decide, record, learn."""

import copy
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tiltyard.acting.agents import AgentTable, Episodes, Who
from tiltyard.acting.performer import decide
from tiltyard.acting.policy import Decision, Policy
from tiltyard.acting.runtime import Floats
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Actions, Steps
from tiltyard.experience.columns import Index
from tiltyard.experience.replay import Replay
from tiltyard.experience.store import StoredActions
from tiltyard.learners.learner import Metrics, Stateful
from tiltyard.networks.actor import Actor
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.restoring import restore
from tiltyard.specs import BehaviorSpec
from tiltyard.training.assembly import Learning, build_actor
from tiltyard.training.monitors.episode_stats import EpisodeStats
from tiltyard.training.updater import DeferringUpdater, ThreadedUpdater, Updater

LearningBuilder = Callable[[Actor, np.random.Generator], Learning]


class Trainer:
    """Without `build_learning` it only plays."""

    def __init__(
        self,
        name: str,
        spec: BehaviorSpec,
        settings: BehaviorSettings,
        seed: int,
        device: torch.device,
        build_learning: LearningBuilder | None,
    ) -> None:
        self.name, self.settings, self.step = name, settings, 0
        # By name, so that the order in which behaviors appear changes nothing.
        self.random = np.random.default_rng([seed % 2**32, zlib.crc32(name.encode())])
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.random.integers(2**63)))
            self.actor = build_actor(spec, settings).to(device)
            self.learning = build_learning(self.actor, self.random) if build_learning else None
        self._updater = None
        if self.learning:
            unthreaded = DeferringUpdater if self.learning.defers_critic else Updater
            kind = ThreadedUpdater if settings.threaded else unthreaded
            self._updater = kind(name, self.learning, self)
        if self.learning and settings.threaded:
            # Weights of its own to act with, so that it never sees half an update.
            self.actor = copy.deepcopy(
                self.actor, {id(self.actor.normalizers): self.actor.normalizers}
            )
        self.policy = Policy(self.actor, self.random, settings.network_settings.deterministic)
        self.scoreboard = EpisodeStats(spec.actions, settings)
        self.roster = AgentTable(self.actor.body.memory_size)
        self._decided: tuple[Steps, Index, Floats, Decision | None] | None = None
        self.is_stopped = False  # before max_steps, by its objective
        self.first_step, self._starts_trained = 0, False

    @property
    def updates(self) -> int:
        """Since the run was started or resumed."""
        return self._updater.updates if self._updater else 0

    @property
    def is_trained(self) -> bool:
        return self._starts_trained or self.updates > 0

    @property
    def is_training(self) -> bool:
        return bool(self.learning) and self.step <= self.settings.max_steps and not self.is_stopped

    @property
    def owes_update(self) -> bool:
        return bool(self.learning and self.is_training and self.learning.buffer.updates_due)

    @property
    def saved_replay(self) -> Replay | None:
        buffer = self.learning.buffer if self.learning else None
        return buffer if isinstance(buffer, Replay) and buffer.is_saved else None

    @property
    def progress(self) -> float:
        return self.step / max(self.settings.max_steps, 1)

    def decide(self, steps: Steps) -> Actions | None:
        """Does no more than the game is waiting for. `record` does the rest while it simulates."""
        seats = self.roster.seat(steps)
        memory = self.roster.memory.array.take(seats, axis=0)
        decision = decide(self.policy, steps, memory)
        self._decided = steps, seats, memory, decision
        return decision.actions if decision else None

    def record(self) -> Episodes | None:
        """Take note of the last `decide`, and return the episodes that ended in it."""
        if self._decided is None:
            return None
        (steps, seats, memory, decision), self._decided = self._decided, None
        waiting, answer = seats[steps.ended :], None
        if decision:
            answer = StoredActions(
                decision.continuous, decision.actions.discrete, decision.distribution
            )
            self.scoreboard.add_decisions(decision.distribution)
            if memory.size:
                self.roster.memory.array[waiting] = decision.memory
        previous = self.roster.row.array[seats]
        taken, episodes = self.roster.tally(seats, steps)

        if self.learning and self.is_training:
            buffer = self.learning.buffer
            buffer.make_room(len(seats))
            rows, closed = buffer.experience.append(previous, steps, memory, answer)
            buffer.add(closed, taken)
            self.roster.row.array[waiting] = rows[steps.ended :]
            self.actor.normalizers.observe(steps.observations)
            self.learning.rewards.observe(steps.observations)
        self.step += taken
        if episodes:
            self.scoreboard.add_episodes(episodes)
        return episodes

    def learn(self) -> None:
        """Make every update that is due or, if threaded, set them going."""
        if self._updater and self.is_training:
            self._updater.keep_up(self.step)

    def finish_learning(self) -> None:
        if self._updater:
            self._updater.finish()

    def stop_learning(self) -> None:
        if self._updater:
            self._updater.close()

    def take_up_weights(self) -> None:
        """Act with the learner's new ones."""
        if self.learning and self.learning.actor is not self.actor:
            self.actor.copy_weights(self.learning.actor)
        self.policy.refresh()

    def note_metrics(self, metrics: Metrics) -> None:
        self.scoreboard.statistics.add_all(metrics)

    def acting_weights(self) -> dict[str, Any]:
        """A copy on the CPU. A deep copy would take along the optimiser's whole vector."""
        return {
            name: value.to("cpu", copy=True) if isinstance(value, torch.Tensor) else value
            for name, value in self.actor.state_dict().items()
        }

    def interrupt(self, who: Who = None) -> None:
        """Those agents have vanished. Their steps so far are still used."""
        rows = self.roster.dismiss(who)
        if self.learning and self.is_training:
            self.learning.buffer.add(self.learning.buffer.experience.cut(rows), 0)

    def checkpoint(self) -> Checkpoint:
        self.finish_learning()
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        progress: dict[str, Any] = {
            "random": self.random.bit_generator.state,
            "recent_rewards": list(self.scoreboard.recent_rewards),
            "is_trained": self.is_trained,
        }
        return Checkpoint(self.name, self.step, self.actor.spec, self.settings, parts, progress)

    def start_from(self, checkpoint: Checkpoint) -> None:
        """Take its weights and optimisers."""
        restore(self._parts(), checkpoint, self.actor.spec, self.settings)
        self._starts_trained = checkpoint.is_trained
        self.take_up_weights()

    def resume(self, checkpoint: Checkpoint) -> None:
        self.start_from(checkpoint)
        self.step = self.first_step = checkpoint.step
        self.random.bit_generator.state = checkpoint.progress["random"]
        self.scoreboard.recent_rewards.extend(checkpoint.progress["recent_rewards"])

    def _parts(self) -> dict[str, Stateful]:
        return self.learning.parts() if self.learning else {"actor": self.actor}


def next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
