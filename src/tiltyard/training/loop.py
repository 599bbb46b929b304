"""The training loop."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tiltyard.acting.scripts import ScriptedOpponents
from tiltyard.collecting.batches import PlayedTick
from tiltyard.collecting.pool import CollectorPool
from tiltyard.config.sections.parameters import seeded
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment, GameClosed, Tick
from tiltyard.envs.unity.analytics import UnityGame
from tiltyard.errors import GameError
from tiltyard.runs.changes import ChangeLog
from tiltyard.runs.reporting.timers import Timers
from tiltyard.runs.steering.endpoint import Endpoint
from tiltyard.training.control import Control
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.delegation import Delegate, are_current
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.judging.filtering import choose_filter, filtering_seconds, needs_filter
from tiltyard.training.judging.play_off import PlayOff
from tiltyard.training.judging.shipping import (
    choice_by_play,
    choice_by_training,
    needs_score,
    play_off_seconds,
    rivals_of,
    ship,
)
from tiltyard.training.monitors.analytics import Analytics
from tiltyard.training.monitors.diagnosis import Diagnoser
from tiltyard.training.monitors.results import ResultReporter
from tiltyard.training.monitors.saver import Saver
from tiltyard.training.monitors.state import StateReporter
from tiltyard.training.monitors.summaries import StoppedByCallback, SummaryWriter
from tiltyard.training.results import BehaviorResult, Callback, RunResult
from tiltyard.training.setup import Setup
from tiltyard.training.shared import SharedState
from tiltyard.training.start.starting_point import StartingPoint
from tiltyard.training.time_limit import TimeLimit
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_GAMES_GRACE = 0.5  # seconds

Result = TypeVar("Result")


class Loop:
    def __init__(
        self,
        settings: Settings,
        start: StartingPoint,
        environment: Environment,
        interrupts: Interrupts,
        on_progress: Callable[[Sequence[BehaviorResult]], None],
        callback: Callback | None = None,
    ) -> None:
        self._environment, self._interrupts, self._run = environment, interrupts, start.run
        self._timers = Timers()
        self._time_limit = TimeLimit(settings.checkpoint_settings.time_limit, self._timers)
        parameters = seeded(settings.environment_parameters, settings.env_settings.seed)
        self.shared = SharedState(
            Curriculum(parameters),
            scripts=ScriptedOpponents(settings, environment),
            time_used=self._time_limit.share_used,
        )
        self.curriculum, self.league = self.shared.curriculum, self.shared.league
        self.setup = Setup(settings, start, self.shared)
        self.trainers: dict[str, Trainer] = {}
        self._pool = environment if isinstance(environment, CollectorPool) else None
        self._delegates: dict[str, Delegate] = {}  # while collectors play
        self._is_game_ready = False  # for a reset: no call to it was cut short

        self._summaries = SummaryWriter(
            start.run, settings, self.curriculum, self._timers, callback
        )
        self._results = ResultReporter(start.run, self.trainers, self._timers, on_progress)
        self._monitors = [self._summaries.write_if_due, self._results.report_if_due]
        self._monitors.append(self.setup.transfers.skill.check_if_due)
        self._diagnoser = Diagnoser(start.run, self.trainers, self.shared)
        self.saver: Saver | None = None
        self._state: StateReporter | None = None
        self._writers: list[Callable[[Trainer], None]] = []
        if not settings.checkpoint_settings.inference:
            analytics = Analytics(settings, start.run, environment)
            self._writers += [
                self._summaries.start_writing,
                analytics.add_behavior,
                self._diagnoser.start_writing,
            ]
            self.saver = Saver(start, settings.checkpoint_settings, self.shared, self._writers)
            self.saver.on_new_folder.append(self._summaries.write_configuration)
            self._monitors[1:1] = self.saver.save_if_due, self._diagnoser.look_if_due

    def answer_to(self, endpoint: Endpoint, changes: ChangeLog) -> None:
        """Let other processes see and steer the run, if it is one that trains."""
        if self.saver is None:
            return
        trainers, curriculum, limit = self.trainers, self.curriculum, self._time_limit
        game, saver, summaries = self._environment, self.saver, self._summaries
        control = Control(endpoint, changes, trainers, game, curriculum, limit, saver, summaries)
        self._state = StateReporter(endpoint, trainers, curriculum, self._timers, limit)
        self._monitors += control.serve, self._state.report_if_due
        self._writers.append(lambda _: changes.save())
        saver.on_new_folder.append(changes.save)

    def run(self) -> RunResult:
        """Train until every behavior has had its steps. However that ends, save what it learned."""
        self.curriculum.announce(self.curriculum.lessons)
        self._environment.set_parameters(self.curriculum.samplers)
        finished = stopped = False
        try:
            self._reset()
            if self.setup.needs_survey:
                with self._interrupts:
                    self.setup.survey.play(self._environment, self.setup.players)
                self._reset()
            while not finished:
                self._tick()
                finished = self._is_finished()
        except (KeyboardInterrupt, GameClosed, StoppedByCallback) as reason:
            stopped = True
            stopping = "Stopping. Please wait for the save." if self.saver else "Stopping."
            logger.info("%s", stopping if isinstance(reason, KeyboardInterrupt) else reason)
        finally:
            is_saved = False
            try:
                self._finish(finished=finished, stopped=stopped)
                is_saved = True
            finally:
                self._summaries.close_writers(failed=not (is_saved and (finished or stopped)))
        results = {each.name: each for each in self._results.results()}
        return RunResult(folder=self._run.path, behaviors=results, finished=finished)

    def _tick(self) -> None:
        lap = self._timers.lap
        tick = self._call_game(self._environment.receive)
        lap("waiting for the game" if self.trainers else "setting up")
        transfers = self.setup.transfers
        if not self.trainers.keys() >= tick.steps.keys() - transfers.held.keys():
            self._add_behaviors(tick)
            lap("setting up")
            self._time_limit.start()
        for player in tick.lost_players:
            for trainer in self.trainers.values():
                trainer.interrupt(player)

        active = self._adopt(tick) if isinstance(tick, PlayedTick) else self._act(tick)

        # A game in another process simulates its next step during all that follows.
        for trainer in active:
            trainer.record()
        self._record_stats(tick)
        if self._pool and self._pool.is_behind:
            self._forget_results()
        lap("recording")
        for trainer in active:
            trainer.score_if_due()
            with self._interrupts:
                trainer.learn_if_due()
        lap("learning")
        if self.saver:
            self._advance_lessons_and_teams()
        for monitor in self._monitors:
            monitor(active)
        lap("saving")
        if transfers.held:
            self._advance_transfers()
            lap("setting up")
        if self._pool and not are_current(self._delegates, self._to_delegate):
            self._reset()

    def _act(self, tick: Tick) -> list[Trainer]:
        transfers = self.setup.transfers
        active = [self.trainers[name] for name in tick.steps if name not in transfers.held]
        actions = {t.name: answer for t in active if (answer := t.act(tick.steps[t.name]))}
        if transfers.held:
            actions |= transfers.answer(tick)
        self._timers.lap("acting")
        self._call_game(self._environment.send, actions)
        self._timers.lap("waiting for the game")
        return active

    def _adopt(self, tick: PlayedTick) -> list[Trainer]:
        for name, played in tick.played.items():
            self._delegates[name].adopt(played)
        return [self.trainers[name] for name in tick.played]

    @property
    def _to_delegate(self) -> dict[str, Trainer]:
        """Surgery plays the game itself."""
        return {} if self.setup.transfers.held else self.trainers

    def _add_behaviors(self, tick: Tick) -> None:
        game, held = self._environment, self.setup.transfers.held
        names = [name for name in tick.steps if name not in self.trainers and name not in held]
        if not (self.trainers or held):
            self.setup.require_same_game(game.specs)
            self.shared.unity_package = (
                game.package_version if isinstance(game, UnityGame) else None
            )
        self.setup.survey.see(tick.steps)
        if self.saver:
            self.saver.claim.require_own_files(game.specs, self.setup.resumed)
            self.saver.claim.check(name for name in names if name not in self.setup.to_resume)
        # All are built before any is added, so that nothing is saved of a start that fails.
        for trainer in [self.setup.build_trainer(n, game.specs, len(tick.steps[n])) for n in names]:
            if trainer.name not in held:
                self._add(trainer)

    def _advance_transfers(self) -> None:
        with self._interrupts:
            ready = list(self.setup.transfers.advance())
        for trainer in ready:
            self._add(trainer)
        if ready:  # so that its first episodes are whole
            self._reset()

    def _add(self, trainer: Trainer) -> None:
        self.trainers[trainer.name] = trainer
        self._summaries.add_behavior(trainer)
        if self.saver:
            self.saver.add_behavior(trainer)

    def _record_stats(self, tick: Tick) -> None:
        if stats := [stat for stat in tick.stats if math.isfinite(stat.value)]:
            self.curriculum.see_stats(stats)
            for trainer in self.trainers.values():
                trainer.see_stats(stats)

    def _forget_results(self) -> None:
        """Those that were played ahead in an earlier lesson must not pass the present one."""
        self.curriculum.forget_results()
        for trainer in self.trainers.values():
            trainer.scores.leave()
            trainer.start_lessons()

    def _advance_lessons_and_teams(self) -> None:
        reset, trainers = False, self.trainers.values()
        if self.curriculum.is_active and (met := self.curriculum.advance(self._lesson_progress())):
            self._environment.set_parameters(self.curriculum.samplers)
            reset = any(criteria.require_reset for criteria in met)
            for trainer in trainers:
                trainer.start_lessons()
        if len(self.league.teams) > 1:
            sides = [each.self_play for each in trainers if each.self_play]
            if self.league.learner_has_left() or any(side.wants_team_change for side in sides):
                self.league.next_team()
                for side in sides:
                    side.change_team()
                reset |= any(side.resets_at_team_change for side in sides)
        if reset:
            self._reset()

    def _lesson_progress(self) -> dict[str, float]:
        return {name: x.budget.lesson_progress(x.step) for name, x in self.trainers.items()}

    def _reset(self) -> None:
        for trainer in self.trainers.values():
            trainer.interrupt()
        self.setup.transfers.forget_agents()
        if pool := self._pool:
            self._delegates = {k: Delegate(x, len(pool)) for k, x in self._to_delegate.items()}
            self._call_game(pool.delegate, self._delegates)
        else:
            self._call_game(self._environment.reset)

    def _call_game(self, method: Callable[..., Result], *arguments: Any) -> Result:
        """A stop waits a moment for the call to end, so that the game can still hold a play-off."""
        self._interrupts.check()
        self._is_game_ready = False
        with self._interrupts.after(_GAMES_GRACE):
            result = method(*arguments)
        self._is_game_ready = True
        return result

    def _is_finished(self) -> bool:
        if self._time_limit.left <= 0:
            logger.info("The time limit is reached.")
            return True
        is_learning = bool(self.saver and self.trainers and not self.setup.transfers.held)
        return is_learning and not any(each.is_training for each in self.trainers.values())

    def _play_off(self, *, finished: bool) -> None:
        """A run that was stopped gets only the shortest."""
        is_possible = self._is_game_ready and not self.setup.transfers.held
        if not (is_possible and self.saver and (finished or self.saver.claim.is_held)):
            return
        seconds = play_off_seconds(elapsed := self._time_limit.elapsed if finished else 0)
        fields = {name: rivals_of(x, self._run.behavior(name)) for name, x in self.trainers.items()}
        playing = [
            x for x in self.trainers.values() if fields[x.name] or (finished and needs_score(x))
        ]
        rough = [each for each in self.trainers.values() if needs_filter(each)]
        if (playing or rough) and self.saver.claim.is_held:
            self.saver.save_all(numbered=False)  # in case it is killed meanwhile
        play_off = PlayOff(self._environment, self.trainers)
        try:
            for trainer in playing:
                with self._interrupts.after(0 if finished else seconds + _GAMES_GRACE):
                    if self._pool:  # before the play-off's time begins
                        self._pool.repeats &= finished
                        self._pool.play_out()
                    rivals = fields[trainer.name]
                    choice = choice_by_play(trainer, rivals, play_off, seconds / len(playing))
                if choice:
                    ship(trainer, choice)
            seconds = filtering_seconds(elapsed)
            for trainer in rough:
                with self._interrupts.after(0 if finished else seconds + _GAMES_GRACE):
                    choose_filter(trainer, play_off, seconds / len(rough))
        except (KeyboardInterrupt, GameClosed, GameError) as reason:
            logger.info("The play-off was cut short. %s", reason)

    def _finish(self, *, finished: bool, stopped: bool) -> None:
        if not self.trainers:
            return
        try:
            for trainer in self.trainers.values():
                trainer.stop_learning()
            if finished or stopped:
                self._play_off(finished=finished)
            for trainer in self.trainers.values():
                if self.saver and (choice := choice_by_training(trainer)):
                    ship(trainer, choice)
        finally:
            if self.saver:
                self.saver.finish(finished=finished, stopped=stopped)
        if self.saver and self.saver.claim.is_held:
            self._diagnoser.finish(finished=finished)
        self._summaries.close(writes=bool(self.saver and self.saver.claim.is_held))
        self.setup.warn_of_unused(self._environment.specs)
        self.curriculum.warn_of_unreported()
        self._results.sum_up(is_saved=bool(self.saver and self.saver.claim.is_held))
        if self._state:
            self._state.report()
