"""One behavior's side of the loop: its collector, its learner, and the plan for both."""

import copy
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tiltyard.acting.agents import Episodes
from tiltyard.acting.collector import Collector
from tiltyard.acting.weights import Publisher, Weights
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.seeding import seeded_from
from tiltyard.diagnosis.recorder import Recorder
from tiltyard.envs.environment import Actions, Stat, Steps
from tiltyard.experience.messages import Message, PlayedSteps
from tiltyard.experience.replay import Replay
from tiltyard.learners.auto.choices import with_memory_of
from tiltyard.learners.health import KL
from tiltyard.learners.learner import build_actor, build_learner
from tiltyard.learners.types import Metrics, Resources, Stateful
from tiltyard.runs.checkpoints import Checkpoint, Misfit
from tiltyard.runs.policies import actor_of, saved_filter
from tiltyard.runs.restoring import misfits, restore
from tiltyard.specs import BehaviorSpec
from tiltyard.training.alternation import Alternation
from tiltyard.training.budget import Budget
from tiltyard.training.coach import Coach
from tiltyard.training.judging.scores import ScoreTracker
from tiltyard.training.matchmaking import Matchmaking
from tiltyard.training.monitors.episode_stats import EpisodeStats
from tiltyard.training.rollback import is_finite
from tiltyard.training.shared import SharedState
from tiltyard.training.smoothing import Smoothing
from tiltyard.training.updater import updater_for

logger = logging.getLogger(__name__)


class Trainer:
    """Passes its collector's messages to its learner, and the learner's weights back.

    Unless it `learns`, it only plays.
    """

    def __init__(
        self,
        name: str,
        spec: BehaviorSpec,
        settings: BehaviorSettings,
        resources: Resources,
        shared: SharedState,
        *,
        learns: bool = True,
        stops_on_nan: bool = False,
    ) -> None:
        self.name, self.settings, self.random = name, settings, resources.random
        self.step = self.first_step = 0
        self.is_stopped = False  # before max_steps, by its objective or on a plateau
        self.is_memory_unneeded = False  # by these weights, as a play-off has shown
        self.best: Checkpoint | None = None
        self.rivals: list[Checkpoint] = []  # other weights that may be better than the last
        self._shared, self.starts_trained = shared, False
        self.budget = Budget(settings, shared.time_used)
        self.smoothing = Smoothing(self) if settings.smooth else None
        smoothness = self.smoothing.smoothness if self.smoothing else None
        self.resources = replace(resources, anneal=self.budget.anneal, smoothness=smoothness)
        self._spec, self._learns, self._stops_on_nan = spec, learns, stops_on_nan
        self.updates = 0  # since the run was started or resumed
        self._build()
        self.stats = EpisodeStats(spec.actions, settings)
        is_auto = settings.hyperparameters.chooses_settings
        on_scores = self.budget.see_scores if is_auto else None
        self.scores = ScoreTracker(settings, self.collector.agents, on_scores)
        self.recorder = Recorder(name, spec, settings)
        self.coach = Coach(self) if is_auto else None
        self.self_play = None
        if settings.self_play and learns:  # else every team plays the trained policy
            acting, kind = self.collector.actor, Matchmaking if is_auto else Alternation
            self.self_play = kind(
                name, acting, settings, self.random, shared.league, shared.scripts
            )
            self.collector.opponents = self.self_play

    @property
    def is_training(self) -> bool:
        return bool(self.learner) and self.step <= self.settings.max_steps and not self.is_stopped

    @property
    def is_trained(self) -> bool:
        return self.starts_trained or self.updates > 0

    @property
    def progress(self) -> float:
        return self.step / max(self.settings.max_steps, 1)

    @property
    def saved_replay(self) -> Replay | None:
        buffer = self.learner.buffer if self.learner else None
        return buffer if isinstance(buffer, Replay) and buffer.is_saved else None

    def act(self, steps: Steps) -> Actions | None:
        """Does no more than the game is waiting for. `record` does the rest while it simulates."""
        self.before_acting()
        return self.collector.act(steps)

    def before_acting(self) -> None:
        """Publish the weights of an update that an accelerator was left to finish."""
        if self._updater:
            self._updater.before_acting()

    def record(self) -> None:
        """Store the last `act`, and take note of the episodes that ended in it."""
        self._receive()
        if self.self_play:
            self.self_play.advance(self.step)

    def see_stats(self, stats: Sequence[Stat]) -> None:
        self.stats.statistics.add_from_game(stats)
        self.scores.see_stats(stats)

    def score_if_due(self) -> None:
        """Before an update, while it still has the weights that earned the score."""
        if self.learner and self.is_training and self.learner.buffer.updates_due:
            if self.smoothing:
                self.smoothing.before_update()
            self._score()
            if self.coach and self.is_training:
                self.coach.before_update(self._shared.curriculum.is_in_last_lessons)

    def start_lessons(self) -> None:
        """Earlier scores say nothing about those to come."""
        self.scores.enter(self._shared.curriculum.lessons, self.step)
        self.budget.restart(self.step)
        self.recorder.start_lesson()

    def change_budget(self, settings: BehaviorSettings) -> None:
        """`settings` differ from its own only in max_steps. Schedules follow, as at a resume."""
        self.settings = settings
        self.budget.carry_on(self.step, self.budget.anneal(self.step))
        self.budget.plan_for(settings)
        if self.learner:
            self.learner.settings = settings

    def learn_if_due(self) -> None:
        """Make every update that is due or, if threaded, set them going."""
        if self._updater and self.is_training:
            if self.coach and self.starts_trained and not (self.updates or self.rivals):
                self.rivals.append(copy.deepcopy(self.checkpoint()))
            self._updater.learn_if_due(self.step)

    def stop_learning(self) -> None:
        if self._updater:
            self._score()
            self._updater.close()

    def interrupt(self, player: int | None = None) -> None:
        """One player's agents, or all, have vanished."""
        self.collector.interrupt(player)
        self._receive()

    def checkpoint(self) -> Checkpoint:
        if self._updater:
            self._updater.finish()
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        progress: dict[str, Any] = {
            "random": self.random.bit_generator.state,
            "recent_rewards": list(self.stats.recent_rewards),
            "is_trained": self.is_trained,
            "run": self._shared.state_dict(),
            "unity_package": self._shared.unity_package,
            "device": str(self.actor.device),
            "judge": self.scores.state_dict(),
        }
        if self.settings.hyperparameters.chooses_settings:
            progress["is_refining"] = self.budget.anneal(self.step)
        if self.is_memory_unneeded:
            progress["is_memory_unneeded"] = True
        if self.budget.is_open:
            progress["budget"] = self.budget.state_dict()
        if self.smoothing and self.smoothing.filter:
            progress["action_filter"] = tuple(self.smoothing.filter)
        if self.smoothing and any(self.smoothing.usual):
            progress["usual_changes"] = self.smoothing.usual
        if self.self_play:
            progress["self_play"] = self.self_play.state_dict()
        return Checkpoint(self.name, self.step, self.actor.spec, self.settings, parts, progress)

    def weights(self) -> Checkpoint:
        """Just enough to play it. Unlike a checkpoint, it waits for no update."""
        parts, spec = {"actor": self.collector.actor.snapshot()}, self.actor.spec
        progress = {"unity_package": self._shared.unity_package}
        return Checkpoint(self.name, self.step, spec, self.settings, parts, progress)

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        """Take its weights and optimisers. Returns the names of the parts that did not fit."""
        afresh = restore(self._parts(), checkpoint, self.actor.spec, self.settings)
        self.starts_trained = checkpoint.is_trained
        self._publish()
        if self.self_play:
            self.self_play.start_at(self.step)
        return afresh

    def start_fine_tuning(self, *, has_new_critic: bool) -> None:
        """For weights that were trained on another game, or by another learner."""
        if self.learner and self.starts_trained:
            self.learner.start_fine_tuning(has_new_critic=has_new_critic)

    def warm_up_without_replay(self) -> None:
        """`auto`'s critics would fit the first few steps after a resume, and mislead the actor."""
        if self.learner and self.starts_trained and self.settings.hyperparameters.chooses_settings:
            buffer = self.learner.buffer
            if isinstance(buffer, Replay) and not buffer.steps:
                self.learner.warm_up_critics(self.step)

    def resume(self, checkpoint: Checkpoint) -> None:
        self.step = self.first_step = checkpoint.step
        self.start_from(checkpoint)
        self.is_memory_unneeded = bool(checkpoint.progress.get("is_memory_unneeded"))
        self.random.bit_generator.state = checkpoint.progress["random"]
        self.stats.recent_rewards.extend(checkpoint.progress["recent_rewards"])
        self.budget.restart(self.step)
        if self.budget.is_open and (state := checkpoint.progress.get("budget")):
            self.budget.resume(state, self.step)
        self.budget.carry_on(self.step, float(checkpoint.progress.get("is_refining", 0)))
        if self.smoothing:
            self.smoothing.filter = saved_filter(checkpoint)
            self.smoothing.usual = checkpoint.progress.get("usual_changes") or (0.0, 0.0)
        if self.self_play and (state := checkpoint.progress.get("self_play")):
            self.self_play.load_state_dict(state)

    def can_play(self, checkpoint: Checkpoint) -> bool:
        """Whether its policy is whole, and fits the game as it is."""
        with suppress(Misfit):
            actor_of(checkpoint)
            return checkpoint.spec == self._spec and is_finite(checkpoint.parts)
        return False

    def keep_as_best(self, weights: Weights | None = None) -> None:
        # First, since a checkpoint waits for a threaded update, whose weights have yet to play.
        played = self.collector.snapshot(weights or self.publisher.weights)
        self._shared.saves += 1
        self.best = copy.deepcopy(self.checkpoint())
        self.best.parts["actor"] = played

    def go_back_to(self, checkpoint: Checkpoint) -> None:
        """Take up its own earlier weights and optimisers. The count of steps goes on."""
        assert self._updater
        self._updater.discard()
        if checkpoint.settings.network_settings.memory != self.settings.network_settings.memory:
            self.set_memory(with_memory_of(checkpoint.settings, self.settings))
        restore(self._parts(), checkpoint, self.actor.spec, self.settings)
        self._publish()
        self.is_memory_unneeded = bool(checkpoint.progress.get("is_memory_unneeded"))
        self.scores.go_back_to(checkpoint.progress.get("judge") or {}, self.step)
        self.stats.recent_rewards.extend(checkpoint.progress["recent_rewards"])

    def set_memory(self, settings: BehaviorSettings) -> None:
        """`settings` add or drop a MinGRU, and have the method that goes with that.

        The policy keeps its weights, and so does each part that fits.
        """
        assert self._updater
        self._updater.close()
        before = {name: part.state_dict() for name, part in self._parts().items()}
        was_off_policy, self.settings = self.settings.hyperparameters.off_policy, settings
        self._build()
        self.actor.load_state_dict(before["actor"], strict=False)
        for name, part in self._parts().items():
            if not any(misfits(name, before.get(name), part.state_dict())):
                part.load_state_dict(before[name])
        if self.learner and settings.hyperparameters.off_policy != was_off_policy:
            self.learner.warm_up_critics(self.step)
        self._publish()
        self.scores.agents = self.collector.agents
        self.scores.skip_window(self.step)
        self.budget.set_method(settings)
        self.recorder.set_network(settings)

    def _build(self) -> None:
        name, settings, resources = self.name, self.settings, self.resources
        with seeded_from(self.random):
            self.actor = build_actor(self._spec, settings).to(resources.device)
            self.learner = build_learner(self.actor, settings, resources) if self._learns else None
        modes = {"cuda_graphs": resources.cuda_graphs, "stops_on_nan": self._stops_on_nan}
        self.collector = Collector(
            name, self.actor, settings, self.random, explores=self._learns, **modes
        )
        self.publisher = Publisher(self.actor)
        self._updater = self.learner and updater_for(self.learner)(
            name, self.learner, self._publish, self._see_metrics
        )

    def _receive(self) -> None:
        for message, episodes in self.collector.take():
            if self.is_training:
                self._learn_of(message, episodes)
            if isinstance(message, PlayedSteps):
                self._count(message, episodes)

    def _learn_of(self, message: Message, episodes: Episodes | None) -> None:
        assert self.learner
        self.learner.receive(message)
        self.collector.load(self.publisher.weights)
        if not isinstance(message, PlayedSteps):
            return
        steps = message.steps
        self.recorder.add_steps(steps, message.slots, message.acted, message.actions)
        if episodes:
            score = episodes.reward + episodes.group_reward
            self.recorder.add_episodes(steps, episodes.rows, score, episodes.length)
        if self.budget.is_open:
            age = self.step / max(len(self.collector.agents), 1)
            self.budget.see_rewards(float(steps.total_reward.sum()), message.taken, age)

    def _count(self, played: PlayedSteps, episodes: Episodes | None) -> None:
        if played.actions:
            self.stats.add_decisions(played.actions.distribution)
        self.stats.add_rewards(played.steps, taken := played.taken)
        self.step += taken
        self.publisher.on_played(played.version, taken)
        if episodes:
            self.stats.add_episodes(episodes)
            elo = None
            if self.self_play:
                elo = self.self_play.rate(played.steps, episodes, self.stats.statistics)
            self._shared.curriculum.see_episodes(self.name, episodes, elo)
            self.scores.see_episodes(episodes, elo)

    def _score(self) -> None:
        """Score the present weights, if there is enough to go by. That may end their training."""
        was_outdated = self.scores.why_best_is_outdated
        is_trial = bool(self.coach and self.coach.is_trying_memory)
        if (score := self.scores.close_window(self.step, must_be_clear=is_trial)) is None:
            return
        if self.scores.why_best_is_outdated != was_outdated:
            self.budget.restart(self.step)
            if self.best:  # the weights may have fallen, and the game not changed
                self.rivals.append(self.best)
        may_stop = self.is_training and self._shared.curriculum.is_in_last_lessons
        if may_stop and (why := self.scores.reason_to_stop(score)):
            logger.info("%s stops training at step %d: %s.", self.name, score.step, why)
            self.is_stopped = True
        if score is self.scores.best:
            self.keep_as_best(self.publisher.most_played)
        if self.coach and self.is_training:
            self.coach.on_window(score)

    def _see_metrics(self, metrics: Metrics, updates: int) -> None:
        self.updates += updates
        if updates:
            self.scores.verdict, self.is_memory_unneeded = None, False
        self.stats.statistics.add_all(metrics)
        if KL in metrics:
            self.recorder.add_kl(metrics[KL])

    def _publish(self) -> None:
        self.publisher.on_new_parameters()
        self.collector.load(self.publisher.weights)

    def _parts(self) -> dict[str, Stateful]:
        return self.learner.parts() if self.learner else {"actor": self.actor}


def next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
