"""Writing checkpoints and models, so that a kill at any instant leaves a run that resumes."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tiltyard.acting.export import export, verify
from tiltyard.config.sections.settings import CheckpointSettings
from tiltyard.errors import RunError, TiltyardError
from tiltyard.runs import files
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.delivery import deliver
from tiltyard.runs.in_use import FileInUse
from tiltyard.runs.policies import actor_of
from tiltyard.runs.status import Status
from tiltyard.training.judging.scores import ScoreTracker
from tiltyard.training.rollback import is_finite
from tiltyard.training.shared import SharedState
from tiltyard.training.start.claim import FolderClaim
from tiltyard.training.start.starting_point import StartingPoint
from tiltyard.training.trainer import Trainer, next_multiple

logger = logging.getLogger(__name__)


class Saver:
    """`writers` are told of each behavior once the run may write to its folder.

    `on_new_folder` write the run's settings again, if that folder is moved away.
    """

    def __init__(
        self,
        start: StartingPoint,
        settings: CheckpointSettings,
        shared: SharedState,
        writers: Sequence[Callable[[Trainer], None]],
    ) -> None:
        self._run, self._settings, self._shared = start.run, settings, shared
        self.claim, self._writers = FolderClaim(start), writers
        self._status = Status(start.run, keep=settings.resume)
        self.on_new_folder: list[Callable[[], None]] = []
        self._trainers: list[Trainer] = []
        self._written_best: dict[str, Checkpoint | None] = {}
        self._next_step: dict[str, int] = {}
        self._next_time: dict[str, float] = {}
        self._next_look = 0.0  # at whether the folder is still there

    def add_behavior(self, trainer: Trainer) -> None:
        self._trainers.append(trainer)
        self._written_best[trainer.name] = trainer.best  # which a resume has read from its file
        if self.claim.was_empty or self.claim.is_held:
            self._start_writing()

    def save_if_due(self, active: Sequence[Trainer]) -> None:
        if not self.claim.is_held:
            if not any(trainer.updates for trainer in active):
                return
            self._start_writing()
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + 1
            self._keep_folder()
        for trainer in active:
            by_steps = trainer.step >= self._next_step[trainer.name]
            by_clock = time.monotonic() >= self._next_time[trainer.name]
            if by_clock or (by_steps and trainer.is_training):
                # Those by the clock have no number, so that they do not use up keep_checkpoints.
                self._save(trainer, numbered=by_steps)

    def save_all(self, *, numbered: bool = True) -> dict[str, Path]:
        """Returns each behavior's model, which only a numbered save writes."""
        for trainer in self._trainers:
            self._save(trainer, numbered=numbered)
        return {x.name: self._run.behavior(x.name).model(x.step) for x in self._trainers}

    def finish(self, *, finished: bool, stopped: bool) -> None:
        """A run that learned nothing is not saved if it failed, or was stopped under --force."""
        has_learned = any(trainer.updates for trainer in self._trainers)
        if not (has_learned or finished or (stopped and not self.claim.displaces_a_run)):
            self.claim.give_up()
            return
        self._start_writing()
        failures = []  # one behavior's does not cost the others their saves
        for trainer in self._trainers:
            try:
                self._save(trainer, numbered=True, final=True)
            except TiltyardError as error:
                failures.append(error)
        self.claim.close()
        if failures:
            raise failures[0]

    def _start_writing(self) -> None:
        self.claim.take()
        for trainer in [each for each in self._trainers if each.name not in self._next_step]:
            self._schedule(trainer)
            if self._settings.resume:
                self._status.adopt(trainer.name)
            if not (self._settings.resume and trainer.is_trained):
                self._status.set(trainer.name, "is_trained", False)  # until a save says otherwise
            self._status.save()  # first: only what it lists is the run's own
            self.claim.make_way(trainer.name)
            folder, goes_back = self._run.behavior(trainer.name), self._settings.resume_from
            if goes_back and (aside := folder.set_aside(after=trainer.first_step)):
                logger.info("Moved the later checkpoints to %s.", aside)
            if goes_back or trainer.scores.why_best_is_outdated:
                self._save(trainer, numbered=False)
            for writer in self._writers:
                writer(trainer)

    def _keep_folder(self) -> None:
        if self.claim.regain():
            for write in self.on_new_folder:
                write()
            self._written_best.clear()

    def _schedule(self, trainer: Trainer) -> None:
        interval = trainer.settings.checkpoint_interval
        self._next_step[trainer.name] = next_multiple(trainer.step, interval)
        self._next_time[trainer.name] = time.monotonic() + self._settings.checkpoint_every

    def _save(self, trainer: Trainer, *, numbered: bool, final: bool = False) -> None:
        folder, step = self._run.behavior(trainer.name), trainer.step
        self._keep_folder()
        self._shared.saves += 1
        checkpoint = trainer.checkpoint()
        _require_finite(checkpoint)
        if numbered:  # before the files, which a kill would otherwise leave with no owner
            self._status.add_checkpoint(trainer.name, step, trainer.stats.mean_reward, final=False)
            self._status.save()
        try:
            self._write_best(trainer)  # before the checkpoint that tells of it
        except FileInUse as error:  # the earlier best cannot even be copied: at the next save, then
            logger.warning("%s's best model is not saved yet. %s", trainer.name, error)
        finally:
            # Twice, so that damage to one file costs nothing.
            content = checkpoint.to_bytes()
            files.write(folder.checkpoint(step) if numbered else folder.spare, content)
            files.write(folder.latest, content)
        if numbered:  # after the checkpoint, so that a fault in the export cannot cost it
            model = _exported(checkpoint)
            files.write(folder.model(step), model)
            logger.info("Exported %s", folder.model(step))
            if final:
                files.write(folder.final_model, model)
                logger.info("Copied %s to %s.", folder.model(step), folder.final_model)
            folder.prune(trainer.settings.keep_checkpoints, newest=step)
            self._status.add_checkpoint(trainer.name, step, trainer.stats.mean_reward, final)
        self._write_status(checkpoint, trainer.scores)
        self.claim.after_save()
        if replay := trainer.saved_replay:
            with files.replacing(folder.replay) as file:
                replay.save(file)
        if final and self._settings.export_path is not None:
            deliver(folder.final_model, Path(self._settings.export_path))
        self._schedule(trainer)

    def _write_best(self, trainer: Trainer) -> None:
        """Early in a run, records come too fast to write each. So they wait for the next save."""
        folder, scores = self._run.behavior(trainer.name), trainer.scores
        if scores.why_best_is_outdated and (aside := folder.set_best_aside()):
            logger.info(
                "%s has a new contest for its best model, since %s. The earlier one is kept in %s.",
                *(trainer.name, scores.why_best_is_outdated, aside),
            )
            self._status.set(trainer.name, "best", None)
        written = self._written_best.get(trainer.name)
        if scores.why_best_is_outdated and trainer.best is written:
            trainer.best = None
        scores.why_best_is_outdated = None
        if (best := trainer.best) and best is not written and is_finite(best.parts):
            model = _exported(best)
            files.write(folder.best, best.to_bytes())  # first: a model alone cannot be resumed
            files.write(folder.best_model, model)
            self._written_best[trainer.name] = best

    def _write_status(self, checkpoint: Checkpoint, scores: ScoreTracker) -> None:
        name = checkpoint.behavior
        self._status.set(name, "is_trained", checkpoint.is_trained)
        if self_play := checkpoint.progress.get("self_play"):
            self._status.set(name, "elo", self_play["rating"]["elo"])
            if self_play["frozen"]:
                self._status.set(name, "opponents", self_play["frozen"])
        if scores.best:
            best: dict[str, object] = {
                "steps": scores.best.step,
                "score": scores.shown(scores.best),
                "error": scores.best.estimate.error,
            }
            if verdict := scores.verdict:
                best["verdict"] = {
                    "score": scores.shipped,
                    "episodes": verdict.episodes,
                    "cut_at": verdict.cut_at,
                    "is_clear": verdict.is_clear,
                }
            self._status.set(name, "best", best)
        elif earlier := self._status.get(name, "best", None):  # the winner of an earlier lesson
            earlier.pop("verdict", None)
        for parameter, lesson in checkpoint.progress["run"]["curriculum"]["lessons"].items():
            self._status.set(parameter, "lesson_num", lesson)
        self._status.save()


def _exported(checkpoint: Checkpoint) -> bytes:
    """With the checkpoint's own weights, which the acting ones need not be."""
    actor = actor_of(checkpoint)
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
