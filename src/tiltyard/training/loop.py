"""The training loop."""

import logging
import math
from collections.abc import Callable, Sequence

from tiltyard.config.sections.parameters import seeded
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment, GameClosed, Tick
from tiltyard.envs.unity.analytics import UnityGame
from tiltyard.training.behavior import Behavior
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.league import League
from tiltyard.training.monitors.analytics import Analytics
from tiltyard.training.monitors.saver import Saver
from tiltyard.training.monitors.summaries import SummaryWriter
from tiltyard.training.results import MILESTONES, BehaviorResult, RunResult
from tiltyard.training.setup import Behaviors
from tiltyard.training.start.claim import FolderClaim
from tiltyard.training.start.starting_point import StartingPoint

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 0.25


class Loop:
    def __init__(
        self,
        settings: Settings,
        origins: StartingPoint,
        environment: Environment,
        interrupts: Interrupts,
        on_progress: Callable[[Sequence[BehaviorResult]], None],
    ) -> None:
        self._environment, self._origins, self._interrupts = environment, origins, interrupts
        self._on_progress, self._next_progress, self._milestone = on_progress, 0.0, 0
        start, run = settings.checkpoint_settings, origins.run
        self._time_limit = start.time_limit or math.inf
        self._deadline = math.inf  # set when the game is up, which the Editor may not be for hours
        parameters = seeded(settings.environment_parameters, settings.env_settings.seed)
        self.curriculum, self.league = Curriculum(parameters), League()
        self.behaviors = Behaviors(settings, origins, self.curriculum, self.league)
        self._recorder = SummaryWriter(run, settings, self.curriculum)
        self._analytics = Analytics(settings, run, environment, self.behaviors.device.type)
        self._claim = FolderClaim(origins)
        self._saver = None if start.inference else Saver(run, start, self.behaviors, self._claim)
        self._unwritten: list[Behavior] = []  # those that have yet to get their files

    def run(self) -> RunResult:
        """Train until every behavior has had its steps. However that ends, save what it learned."""
        self.curriculum.announce(self.curriculum.lessons)
        self._environment.set_parameters(self.curriculum.samplers)
        finished, failed = False, True
        try:
            self._reset()
            while not finished:
                self._step()
                finished = self._is_finished()
            failed = False
        except KeyboardInterrupt:
            logger.info("Stopping. Please wait for the save." if self._saver else "Stopping.")
            failed = False
        except GameClosed as closed:
            logger.info("%s", closed)
            failed = False
        finally:
            # A run that learned nothing is saved only where that costs no earlier run its place.
            self._finish(saves_untrained=finished or not (failed or self._replaces_a_run))
        results = {each.name: each for each in self._results()}
        return RunResult(folder=self._origins.run.path, behaviors=results, finished=finished)

    @property
    def _replaces_a_run(self) -> bool:
        return self._origins.replaces_run and not self._claim.was_empty

    @property
    def _has_learned(self) -> bool:
        return any(each.trainer.updates for each in self.behaviors.values())

    def _step(self) -> None:
        lap = self._recorder.timers.lap
        with self._interrupts:
            tick = self._environment.receive()
        lap("waiting for the game" if self.behaviors else "setting up")
        if not self.behaviors.keys() >= tick.steps.keys():
            self._enrol(tick)
            lap("setting up")
            self._deadline = min(self._deadline, self._recorder.timers.elapsed + self._time_limit)
        for player in tick.lost_players:
            for behavior in self.behaviors.values():
                behavior.interrupt(player)

        actions = {}
        for name, steps in tick.steps.items():
            if answer := self.behaviors[name].decide(steps):
                actions[name] = answer
        lap("acting")
        with self._interrupts:
            self._environment.send(actions)
        lap("waiting for the game")

        # A game in another process simulates its next step during all that follows.
        reporting = [self.behaviors[name] for name in tick.steps]
        self._record(tick, reporting)
        lap("recording")
        for behavior in reporting:
            if behavior.trainer.owes_update:
                self._judge(behavior)  # while it has the weights that earned its score
            with self._interrupts:
                behavior.trainer.learn()
        lap("learning")
        if self._saver:
            self._move_on()
            if self._unwritten and self._has_learned:
                self._start_writing()
        for behavior in reporting:
            self._recorder.keep_up(behavior.trainer)
            if self._saver and self._claim.is_held:
                self._saver.keep_up(behavior.trainer)
        self._report_progress()
        lap("saving")

    def _enrol(self, tick: Tick) -> None:
        specs = self._environment.specs
        agents = {
            name: len(steps) for name, steps in tick.steps.items() if name not in self.behaviors
        }
        try:
            if self._saver and not self.behaviors:
                self.behaviors.require_same_game(specs)
            for name in agents if self._saver else ():
                if not self.behaviors.can_resume(name):
                    self._claim.check(name)
            game = self._environment
            self.behaviors.package = game.package_version if isinstance(game, UnityGame) else None
            new = [self.behaviors.enrol(name, specs, count) for name, count in agents.items()]
        except BaseException:
            for name in agents:  # nothing of theirs is worth saving
                self.behaviors.pop(name, None)
            raise
        for behavior in new:
            self._recorder.enrol(behavior.trainer)
        if self._saver:
            self._unwritten += new
            if self._claim.was_empty or self._claim.is_held:
                self._start_writing()

    def _start_writing(self) -> None:
        assert self._saver
        self._claim.take()
        while self._unwritten:
            trainer = self._unwritten.pop(0).trainer
            self._claim.make_way(trainer.name)
            self._saver.enrol(trainer)
            self._recorder.start_writing(trainer)
            self._analytics.enrol(trainer.name, trainer.settings)

    def _record(self, tick: Tick, reporting: list[Behavior]) -> None:
        for behavior in reporting:
            behavior.record(self.curriculum)
        if stats := [stat for stat in tick.stats if math.isfinite(stat.value)]:
            self.curriculum.see_stats(stats)
            for behavior in self.behaviors.values():
                behavior.see_stats(stats)

    def _judge(self, behavior: Behavior) -> None:
        if self._saver and behavior.sets_record(self.curriculum.is_in_last_lessons):
            self._saver.note_best(behavior.trainer)

    def _move_on(self) -> None:
        """To the next lessons and the next learning team, when their time has come."""
        reset = False
        if self.curriculum.is_active:
            progress = {name: each.trainer.progress for name, each in self.behaviors.items()}
            if met := self.curriculum.advance(progress):
                self._environment.set_parameters(self.curriculum.samplers)
                reset = any(criteria.require_reset for criteria in met)
                for behavior in self.behaviors.values():
                    behavior.judge.enter(self.curriculum.lessons, behavior.trainer.step)
        if len(self.league.teams) > 1:
            sides = [each.self_play for each in self.behaviors.values() if each.self_play]
            if self.league.learner_has_left() or any(side.wants_team_change for side in sides):
                self.league.next_team()
                for side in sides:
                    side.change_team()
                reset = True
        if reset:
            self._reset()

    def _report_progress(self) -> None:
        """At each milestone too, so that a search compares its trials at the same steps."""
        progress = min((each.trainer.progress for each in self.behaviors.values()), default=0)
        milestone, now = int(progress * MILESTONES), self._recorder.timers.elapsed
        if milestone > self._milestone or now >= self._next_progress:
            self._milestone, self._next_progress = milestone, now + _PROGRESS_SECONDS
            self._on_progress(self._results())

    def _reset(self) -> None:
        for behavior in self.behaviors.values():
            behavior.interrupt()
        with self._interrupts:
            self._environment.reset()

    def _is_finished(self) -> bool:
        if self._recorder.timers.elapsed >= self._deadline:
            logger.info("The time limit is reached.")
            return True
        if not (self._saver and self.behaviors):
            return False
        return not any(each.trainer.is_training for each in self.behaviors.values())

    def _finish(self, *, saves_untrained: bool) -> None:
        if self._saver:
            try:
                for behavior in self.behaviors.values():
                    self._judge(behavior)
                    behavior.trainer.stop_learning()
            finally:
                if self.behaviors and (saves_untrained or self._has_learned):
                    self._start_writing()
                    self._saver.finish()
                elif self.behaviors:
                    self._claim.give_up()
        self._recorder.close(writes=self._claim.is_held)
        if self.behaviors:
            self.behaviors.warn_of_unused(self._environment.specs)
            self.curriculum.warn_of_unreported()
        for behavior in self.behaviors.values():
            behavior.sum_up()

    def _results(self) -> list[BehaviorResult]:
        run = self._origins.run
        return [each.result(run.behavior(name)) for name, each in self.behaviors.items()]
