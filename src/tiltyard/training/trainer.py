"""One behavior's side of the loop: act, record, learn."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from tiltyard.acting.agents import AgentTable, Episodes, Who
from tiltyard.acting.inference import inference_for
from tiltyard.acting.nan_filter import NanFilter
from tiltyard.acting.policy import Decision, Policy, decide
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.runtime import Floats
from tiltyard.diagnosis.recorder import Recorder
from tiltyard.envs.environment import Actions, Stat, Steps
from tiltyard.experience.columns import Index
from tiltyard.experience.replay import Replay
from tiltyard.experience.store import StoredActions
from tiltyard.experience.table import NO_ROW
from tiltyard.learners.health import KL
from tiltyard.learners.learner import build_actor, build_learner
from tiltyard.learners.types import Metrics, Resources, Stateful
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.restoring import restore
from tiltyard.specs import BehaviorSpec
from tiltyard.training.budget import Budget
from tiltyard.training.monitors.episode_stats import EpisodeStats
from tiltyard.training.monitors.scores import ScoreTracker
from tiltyard.training.self_play import SelfPlay
from tiltyard.training.shared import SharedState
from tiltyard.training.updater import updater_for

logger = logging.getLogger(__name__)


class Trainer:
    """Joins a policy, a buffer and a learner. Unless it `learns`, it only plays."""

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
        self.best: Checkpoint | None = None  # one that has yet to be saved
        self._shared, self.starts_trained = shared, False
        self.budget = Budget(settings, shared.time_used)
        resources = replace(resources, refinement=self.budget.refinement)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.random.integers(2**63)))
            self.actor = build_actor(spec, settings).to(resources.device)
            self.learner = build_learner(self.actor, settings, resources) if learns else None
        if learns and settings.threaded:
            # Weights of its own to act with, so that it never sees half an update.
            shares = {id(self.actor.normalizers): self.actor.normalizers}
            self.actor = copy.deepcopy(self.actor, shares)
        inference = inference_for(
            self.actor, settings.hyperparameters.off_policy, resources.cuda_graphs
        )
        deterministic = settings.network_settings.deterministic
        self.policy = Policy(self.actor, self.random, deterministic, inference)
        self.agents = AgentTable(self.actor.body.memory_size)
        self.stats = EpisodeStats(spec.actions, settings)
        self.scores = ScoreTracker(settings, self.agents, self.budget.see_scores)
        self.recorder = Recorder(name, spec, settings)
        self._nan_filter = NanFilter(name, spec, strict=stops_on_nan)
        self._decided: tuple[Steps, Index, Floats, Decision | None] | None = None
        self._updater = self.learner and updater_for(
            name, self.learner, self._take_new_weights, self._see_metrics
        )
        self.self_play = None
        if settings.self_play and learns:  # else every team plays the trained policy
            self.self_play = SelfPlay(name, self.actor, settings, self.random, shared.league)

    @property
    def is_training(self) -> bool:
        return bool(self.learner) and self.step <= self.settings.max_steps and not self.is_stopped

    @property
    def updates(self) -> int:
        """Since the run was started or resumed."""
        return self._updater.updates if self._updater else 0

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
        if self._updater:
            self._updater.before_acting()
        if self._nan_filter.is_clear(steps):
            return self._act_for_teams(steps)
        rows, cut = self._nan_filter.admit(steps)
        self._end_episodes(cut)
        answer = self._act_for_teams(steps.take(rows)) if len(rows) else None
        return self._nan_filter.complete(steps, rows, answer)

    def record(self) -> None:
        """Store the last `act`, and take note of the episodes that ended in it."""
        decided, self._decided = self._decided, None
        episodes = self._store(*decided) if decided else None
        if decided and episodes:
            self.stats.add_episodes(episodes)
            elo = None
            if self.self_play:
                elo = self.self_play.rate(decided[0], episodes, self.stats.statistics)
            self._shared.curriculum.see_episodes(self.name, episodes, elo)
            self.scores.see_episodes(episodes, elo)
        if self.self_play:
            self.self_play.advance(self.step)

    def see_stats(self, stats: Sequence[Stat]) -> None:
        self.stats.statistics.add_from_game(stats)
        self.scores.see_stats(stats)

    def score_if_due(self) -> None:
        """Before an update, while it still has the weights that earned the score."""
        if self.learner and self.is_training and self.learner.buffer.updates_due:
            self._score()
            if self.budget.is_open and self._shared.curriculum.is_in_last_lessons:
                self._end_on_plateau()

    def start_lessons(self) -> None:
        """Earlier scores say nothing about those to come."""
        self.scores.enter(self._shared.curriculum.lessons, self.step)
        self.budget.restart(self.step)
        self.recorder.start_lesson()

    def change_budget(self, settings: BehaviorSettings) -> None:
        """`settings` differ from its own only in max_steps. Schedules follow, as at a resume."""
        self.settings = settings
        self.budget.plan_for(settings)
        if self.learner:
            self.learner.settings = settings

    def learn_if_due(self) -> None:
        """Make every update that is due or, if threaded, set them going."""
        if self._updater and self.is_training:
            self._updater.learn_if_due(self.step)

    def stop_learning(self) -> None:
        if self._updater:
            self._score()
            self._updater.close()

    def interrupt(self, player: int | None = None) -> None:
        """One player's agents, or all, have vanished."""
        self._end_episodes(player)
        self._nan_filter.forget(player)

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
        if self.settings.hyperparameters.chooses_settings and self.budget.refinement(self.step):
            progress["is_refining"] = True
        if self.budget.is_open:
            progress["budget"] = self.budget.state_dict()
        if self.self_play:
            progress["self_play"] = self.self_play.state_dict()
        return Checkpoint(self.name, self.step, self.actor.spec, self.settings, parts, progress)

    def weights(self) -> Checkpoint:
        """Just enough to play it. Unlike a checkpoint, it waits for no update."""
        parts, spec = {"actor": self.actor.snapshot()}, self.actor.spec
        progress = {"unity_package": self._shared.unity_package}
        return Checkpoint(self.name, self.step, spec, self.settings, parts, progress)

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        """Take its weights and optimisers. Returns the names of the parts that did not fit."""
        afresh = restore(self._parts(), checkpoint, self.actor.spec, self.settings)
        self.starts_trained = checkpoint.is_trained
        self._take_new_weights()
        if self.self_play:
            self.self_play.start_at(self.step)
        return afresh

    def start_fine_tuning(self, *, has_new_critic: bool) -> None:
        """For weights that were trained on another game, or by another learner."""
        if self.learner and self.starts_trained:
            self.learner.start_fine_tuning(has_new_critic=has_new_critic)

    def resume(self, checkpoint: Checkpoint) -> None:
        self.step = self.first_step = checkpoint.step
        self.start_from(checkpoint)
        self.random.bit_generator.state = checkpoint.progress["random"]
        self.stats.recent_rewards.extend(checkpoint.progress["recent_rewards"])
        self.budget.restart(self.step)
        if self.budget.is_open and (state := checkpoint.progress.get("budget")):
            self.budget.resume(state, self.step)
        if self.self_play and (state := checkpoint.progress.get("self_play")):
            self.self_play.load_state_dict(state)

    def _act_for_teams(self, steps: Steps) -> Actions | None:
        return self.self_play.act(steps, self._decide) if self.self_play else self._decide(steps)

    def _decide(self, steps: Steps) -> Actions | None:
        slots = self.agents.assign(steps)
        memory = self.agents.memory.array.take(slots, axis=0)
        decision = decide(self.policy, steps, memory)
        self._decided = steps, slots, memory, decision
        return decision.actions if decision else None

    def _store(
        self, steps: Steps, slots: Index, memory: Floats, decision: Decision | None
    ) -> Episodes | None:
        waiting, actions = slots[steps.ended :], None
        if decision:
            discrete = decision.actions.discrete
            actions = StoredActions(decision.continuous, discrete, decision.distribution)
            self.stats.add_decisions(decision.distribution)
            if memory.size:
                self.agents.memory.array[waiting] = decision.memory
        previous = self.agents.row.array[slots]
        taken, episodes = self.agents.tally(slots, steps)
        if self.learner and self.is_training:
            buffer = self.learner.buffer
            buffer.make_room(len(slots))
            rows, closed = buffer.experience.append(previous, steps, memory, actions)
            buffer.add(closed, taken)
            self.agents.row.array[waiting] = rows[steps.ended :]
            self.learner.observe(steps.observations)
            self.learner.follow(steps, slots, follows := previous != NO_ROW)
            self.recorder.add_steps(steps, slots, follows, actions)
            if episodes:
                score = episodes.reward + episodes.group_reward
                self.recorder.add_episodes(steps, episodes.rows, score, episodes.length)
            if self.budget.is_open:
                age = self.step / max(len(self.agents), 1)
                self.budget.see_rewards(float(steps.reward.sum()), taken, age)
        self.stats.add_rewards(steps, taken)
        self.step += taken
        return episodes

    def _end_episodes(self, who: Who) -> None:
        """Their steps so far are still used."""
        rows = self.agents.remove(who)
        if self.learner and self.is_training:
            self.learner.buffer.add(self.learner.buffer.experience.cut(rows), 0)
        if self.self_play:
            self.self_play.remove(who)

    def _score(self) -> None:
        """Score the present weights, if there is enough to go by. That may end their training."""
        if (score := self.scores.close_window(self.step)) is None:
            return
        may_stop = self.is_training and self._shared.curriculum.is_in_last_lessons
        if may_stop and (why := self.scores.reason_to_stop(score)):
            logger.info("%s stops training at step %d: %s.", self.name, score.step, why)
            self.is_stopped = True
        if score is self.scores.best:
            # First, since a checkpoint waits for a threaded update, whose weights have yet to play.
            played = self.actor.snapshot()
            self._shared.saves += 1
            self.best = copy.deepcopy(self.checkpoint())
            self.best.parts["actor"] = played

    def _end_on_plateau(self) -> None:
        if end := self.budget.plan_end(self.step, len(self.agents)):
            message = "%s has stopped improving. It will refine its play, and end at step %d."
            logger.info(message, self.name, end)
        self.is_stopped |= self.budget.is_spent(self.step)

    def _see_metrics(self, metrics: Metrics) -> None:
        self.stats.statistics.add_all(metrics)
        if KL in metrics:
            self.recorder.add_kl(metrics[KL])

    def _take_new_weights(self) -> None:
        if self.learner and self.learner.actor is not self.actor:
            self.actor.copy_weights(self.learner.actor)
        self.policy.refresh()

    def _parts(self) -> dict[str, Stateful]:
        return self.learner.parts() if self.learner else {"actor": self.actor}


def next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
