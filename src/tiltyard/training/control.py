"""Carrying out other processes' requests, between two steps of the game."""

import logging
from collections.abc import Mapping, Sequence

from tiltyard.config.changes import Change, read_change, with_max_steps
from tiltyard.config.sections.parameters import seeded
from tiltyard.envs.environment import Environment
from tiltyard.errors import ConfigError, RunError, TiltyardError
from tiltyard.runs import files
from tiltyard.runs.changes import ChangeLog
from tiltyard.runs.steering.endpoint import Endpoint
from tiltyard.runs.steering.requests import Call, Reply, Request
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.monitors.saver import Saver
from tiltyard.training.monitors.summaries import SummaryWriter
from tiltyard.training.time_limit import TimeLimit
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Control:
    """A request that fails is answered with the reason, and training goes on."""

    def __init__(
        self,
        endpoint: Endpoint,
        changes: ChangeLog,
        trainers: Mapping[str, Trainer],
        environment: Environment,
        curriculum: Curriculum,
        time_limit: TimeLimit,
        saver: Saver,
        summaries: SummaryWriter,
    ) -> None:
        self._calls, self._changes, self._trainers = endpoint.calls, changes, trainers
        self._environment, self._curriculum, self._time_limit = environment, curriculum, time_limit
        self._saver, self._summaries = saver, summaries

    def serve(self, active: Sequence[Trainer]) -> None:
        while self._calls and self._trainers:
            call, request = self._calls.popleft()
            if call.is_withdrawn:
                continue
            try:
                call.reply(self._answer(call, request))
            except TiltyardError as error:
                call.reply(Reply(error=str(error)))

    def _answer(self, call: Call, request: Request) -> Reply:
        if request.command == "weights":
            paths = {name: call.path(f"-{i}.pt") for i, name in enumerate(self._trainers)}
            for name, path in paths.items():
                files.write(path, self._trainers[name].weights().to_bytes(), durable=False)
            return Reply(files={name: path.name for name, path in paths.items()})
        if request.command == "set":
            return Reply(lines=self._set(request.changes))
        if not self._saver.claim.is_held:
            raise RunError("It has made no update since it started, so there is nothing to save.")
        return Reply(files={name: path.name for name, path in self._saver.save_all().items()})

    def _set(self, texts: Mapping[str, str]) -> list[str]:
        """All of them, or none."""
        settings = self._changes.settings
        training = [name for name, each in self._trainers.items() if each.is_training]
        changes = [x for key in texts for x in read_change(key, texts[key], settings, training)]
        for change in changes:
            self._check(change)
        changes.sort(key=lambda each: each.kind != "lesson")
        claim, step = self._saver.claim, max(each.step for each in self._trainers.values())
        self._changes.add(changes, step, saves=claim.is_held or not claim.displaces_a_run)
        for change in changes:
            self._apply(change)
            self._summaries.see_change(change)
            logger.info("tiltyard set: %s.", change)
        lines = list(map(str, changes))
        try:
            if claim.is_held:
                self._summaries.write_configuration()
                self._saver.save_all(numbered=False)  # for its lessons
        except TiltyardError as error:
            logger.warning("%s", error)
            lines.append(f"That is in effect, but the run could not save a checkpoint. {error}")
        return lines

    def _check(self, change: Change) -> None:
        if change.value is None:
            return
        if change.kind == "max_steps" and change.value <= (at := self._trainers[change.name].step):
            raise ConfigError(
                f"{change.name} is already at step {at:,}. Give more, or end it with tiltyard stop."
            )
        if change.kind == "time_limit" and change.value <= (used := self._time_limit.elapsed):
            raise ConfigError(
                f"The time limit counts from the run's start, {used:,.0f} s ago. Give more, or end "
                "it with tiltyard stop."
            )

    def _apply(self, change: Change) -> None:
        settings = self._changes.settings
        match change.kind:
            case "max_steps":
                trainer = self._trainers[change.name]
                trainer.change_budget(with_max_steps(trainer.settings, int(change.value or 0)))
                return
            case "time_limit":
                self._time_limit.seconds = change.value
                for name, trainer in self._trainers.items():
                    if change.value is None and settings.behavior(name).is_open("max_steps"):
                        trainer.change_budget(with_max_steps(trainer.settings, None))
                return
            case "lesson":
                self._curriculum.move(change.name, int(change.value or 0))
            case "parameter":
                parameters = seeded(settings.environment_parameters, settings.env_settings.seed)
                self._curriculum.move(change.name, 0, parameters[change.name])
                for trainer in self._trainers.values():
                    trainer.scores.outdate(f"{change.name} has been changed")
        self._environment.set_parameters(self._curriculum.samplers)
        for trainer in self._trainers.values():
            trainer.start_lessons()
