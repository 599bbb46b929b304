"""Writing checkpoints and models, so that a kill at any instant leaves a run that resumes."""

import copy
import logging
import time
from pathlib import Path

from tiltyard.acting.export import export, verify
from tiltyard.config.sections.settings import CheckpointSettings
from tiltyard.errors import RunError, TiltyardError
from tiltyard.networks.actor import Actor
from tiltyard.runs import files
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.delivery import deliver
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.status import Status
from tiltyard.training.rollback import is_finite
from tiltyard.training.setup import Behaviors
from tiltyard.training.start.claim import FolderClaim
from tiltyard.training.trainer import Trainer, next_multiple

logger = logging.getLogger(__name__)


class Saver:
    def __init__(
        self, run: RunFolder, settings: CheckpointSettings, behaviors: Behaviors, claim: FolderClaim
    ) -> None:
        self._run, self._settings, self._behaviors, self._claim = run, settings, behaviors, claim
        self._status = Status(run, keep=settings.resume)
        self._next_step: dict[str, int] = {}
        self._next_time: dict[str, float] = {}
        # Early in a run, records come too fast to write each. They wait for the next save.
        self._best: dict[str, Checkpoint] = {}

    def enrol(self, trainer: Trainer) -> None:
        self._schedule(trainer)
        if not (self._settings.resume and trainer.is_trained):
            self._status.set(trainer.name, "is_trained", False)  # until a save says otherwise
        goes_back = self._settings.resume_from is not None
        if goes_back and (aside := self._run.behavior(trainer.name).set_aside(trainer.first_step)):
            logger.info("Moved the later checkpoints to %s.", aside)
        if goes_back or self._behaviors[trainer.name].judge.why_best_is_outdated:
            self._save(trainer, numbered=False)

    def keep_up(self, trainer: Trainer) -> None:
        """Write a checkpoint, if its step or its time has come."""
        by_steps = trainer.step >= self._next_step[trainer.name]
        if (by_steps and trainer.is_training) or time.monotonic() >= self._next_time[trainer.name]:
            # Those by the clock have no number, so that they do not use up keep_checkpoints.
            self._save(trainer, numbered=by_steps)

    def note_best(self, trainer: Trainer) -> None:
        # First, since a checkpoint waits for a threaded update, whose weights have yet to play.
        played = trainer.acting_weights()
        best = self._best[trainer.name] = copy.deepcopy(self._behaviors.checkpoint(trainer))
        best.parts["actor"] = played

    def finish(self) -> None:
        """One behavior's failure to save does not cost the others theirs."""
        failures = []
        for name in self._next_step:
            try:
                self._save(self._behaviors[name].trainer, numbered=True, final=True)
            except TiltyardError as error:
                failures.append(error)
        self._claim.close()
        if failures:
            raise failures[0]

    def _schedule(self, trainer: Trainer) -> None:
        interval = trainer.settings.checkpoint_interval
        self._next_step[trainer.name] = next_multiple(trainer.step, interval)
        self._next_time[trainer.name] = time.monotonic() + self._settings.checkpoint_every

    def _save(self, trainer: Trainer, *, numbered: bool, final: bool = False) -> None:
        folder, step = self._run.behavior(trainer.name), trainer.step
        checkpoint = self._behaviors.checkpoint(trainer)
        _require_finite(checkpoint)
        try:
            self._write_best(trainer)  # before the checkpoint that tells of it
        finally:
            # Twice, so that damage to one file costs nothing.
            content = checkpoint.to_bytes()
            files.write(folder.checkpoint(step) if numbered else folder.spare, content)
            files.write(folder.latest, content)
        if numbered:  # after the checkpoint, so that a fault in the export cannot cost it
            model = _exported(trainer.actor, checkpoint)
            files.write(folder.model(step), model)
            logger.info("Exported %s", folder.model(step))
            if final:
                files.write(folder.final_model, model)
                logger.info("Copied %s to %s.", folder.model(step), folder.final_model)
            folder.prune(trainer.settings.keep_checkpoints, newest=step)
            self._status.add_checkpoint(trainer.name, step, trainer.scoreboard.mean_reward, final)
        self._write_status(checkpoint)
        self._claim.after_save()
        if replay := trainer.saved_replay:
            with files.replacing(folder.replay) as file:
                replay.save(file)
        if final and self._settings.export_path is not None:
            deliver(folder.final_model, Path(self._settings.export_path))
        self._schedule(trainer)

    def _retire_best(self, name: str) -> None:
        judge = self._behaviors[name].judge
        if judge.why_best_is_outdated and (aside := self._run.behavior(name).set_best_aside()):
            logger.info(
                "%s's best model is chosen anew, since %s. The earlier one is kept in %s.",
                *(name, judge.why_best_is_outdated, aside),
            )
            self._status.set(name, "best", None)
        judge.why_best_is_outdated = None

    def _write_best(self, trainer: Trainer) -> None:
        self._retire_best(trainer.name)
        best, folder = self._best.pop(trainer.name, None), self._run.behavior(trainer.name)
        if best and is_finite(best.parts):
            model = _exported(trainer.actor, best)
            files.write(folder.best, best.to_bytes())  # first: a model alone cannot be resumed
            files.write(folder.best_model, model)

    def _write_status(self, checkpoint: Checkpoint) -> None:
        name, judge = checkpoint.behavior, self._behaviors[checkpoint.behavior].judge
        self._status.set(name, "is_trained", checkpoint.is_trained)
        if self_play := checkpoint.progress.get("self_play"):
            self._status.set(name, "elo", self_play["rating"]["elo"])
            if self_play["frozen"]:
                self._status.set(name, "opponents", self_play["frozen"])
        if judge.best:
            self._status.set(
                name, "best", {"steps": judge.best.step, "score": judge.shown(judge.best)}
            )
        for parameter, lesson in checkpoint.progress["run"]["curriculum"]["lessons"].items():
            self._status.set(parameter, "lesson_num", lesson)
        self._status.save()


def _exported(template: Actor, checkpoint: Checkpoint) -> bytes:
    """With the checkpoint's own weights, which the acting ones need not be."""
    actor = copy.deepcopy(template)
    actor.load_state_dict(checkpoint.parts["actor"])
    deterministic = checkpoint.settings.network_settings.deterministic
    package = checkpoint.progress.get("unity_package")
    verify(model := export(actor, deterministic, package), actor, package)
    return bytes(model.SerializeToString())


def _require_finite(checkpoint: Checkpoint) -> None:
    if broken := [name for name, state in checkpoint.parts.items() if not is_finite(state)]:
        raise RunError(
            f"Training {checkpoint.behavior!r} diverged: its {broken[0]} is no longer finite, and "
            "was not saved. Lower learning_rate or the size of the rewards, and --resume."
        )
