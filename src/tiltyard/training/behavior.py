"""All that takes part in one behavior's steps."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from tiltyard.acting.nan_filter import NanFilter
from tiltyard.envs.environment import Actions, Stat, Steps
from tiltyard.runs.folder import BehaviorFolder
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.league import table
from tiltyard.training.monitors.scores import ScoreTracker, WindowScore
from tiltyard.training.results import BehaviorResult
from tiltyard.training.self_play import SelfPlay
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


@dataclass
class Behavior:
    trainer: Trainer
    self_play: SelfPlay | None
    judge: ScoreTracker
    screen: NanFilter

    @property
    def _controller(self) -> Trainer | SelfPlay:
        return self.self_play or self.trainer

    def decide(self, steps: Steps) -> Actions | None:
        if self.screen.is_clear(steps):
            return self._controller.decide(steps)
        rows, cut = self.screen.admit(steps)
        self._controller.interrupt(cut)
        answer = self._controller.decide(steps.take(rows)) if len(rows) else None
        return self.screen.complete(steps, rows, answer)

    def record(self, curriculum: Curriculum) -> None:
        if episodes := self._controller.record():
            elo = self.self_play.rating.elo if self.self_play else None
            curriculum.see_episodes(self.trainer.name, episodes, elo)
            self.judge.see_episodes(episodes, elo)

    def see_stats(self, stats: Sequence[Stat]) -> None:
        self.trainer.scoreboard.statistics.add_from_game(stats)
        self.judge.see_stats(stats)

    def interrupt(self, player: int | None = None) -> None:
        """One player's agents, or all, have vanished."""
        self._controller.interrupt(player)
        self.screen.forget(player)

    def sets_record(self, in_last_lesson: bool) -> bool:
        """Score the present weights, if there is enough to go by. That may end their training."""
        verdict = self.judge.verdict(self.trainer.step)
        if verdict is None:
            return False
        if self.trainer.is_training and (why := self.judge.reason_to_stop(verdict, in_last_lesson)):
            logger.info("%s stops training at step %d: %s.", self.trainer.name, verdict.step, why)
            self.trainer.is_stopped = True
        return verdict is self.judge.best

    def result(self, folder: BehaviorFolder) -> BehaviorResult:
        trainer = self.trainer
        return BehaviorResult(
            name=trainer.name,
            steps=trainer.step,
            max_steps=trainer.settings.max_steps if trainer.learning else None,
            mean_reward=trainer.scoreboard.mean_reward,
            model=folder.final_model,
            score=self.judge.score,
            best_model=folder.best_model if self.judge.best else None,
            updates=trainer.updates,
        )

    def sum_up(self) -> None:
        name, stat = self.trainer.name, self.trainer.settings.objective.stat
        if self.trainer.learning and (best := self.judge.best):
            logger.info(
                "%s's best stretch ended at step %d, with a mean score of %.3f.%s",
                *(name, best.step, self.judge.shown(best), self._remark_on_the_end(best)),
            )
        if stat is not None and self.judge.score is None:
            logger.warning("%s's objective is the stat %r, which the game never sent.", name, stat)
        if self.self_play and self.self_play.frozen:
            ratings = {path: each.rating for path, each in self.self_play.frozen.items()}
            logger.info("Results against the frozen opponents of %s:\n%s", name, table(ratings))

    def _remark_on_the_end(self, best: WindowScore) -> str:
        if not self.judge.has_since_beaten(best):
            return ""
        return (
            f" The latest episodes score {self.judge.score:.3f}, but their stretch is unfinished, "
            "so the final model may be better than the best one."
        )
