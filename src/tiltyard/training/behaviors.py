"""The behaviors of a run: setting each up when the game announces it, and checkpointing it."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from tiltyard.config.settings import Settings
from tiltyard.envs.opening import is_unity
from tiltyard.errors import GameError, RunError
from tiltyard.networks.export import export, verify
from tiltyard.runs.checkpoints import Checkpoint, blaming, read_checkpoint, read_newest
from tiltyard.runs.mlagents.adoption import adopt
from tiltyard.runs.mlagents.originals import preserve
from tiltyard.specs import BehaviorSpec
from tiltyard.training.assembly import build_learning
from tiltyard.training.behavior import Behavior
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.devices import choose_device
from tiltyard.training.judge import Judge
from tiltyard.training.league import League
from tiltyard.training.origins import Origins
from tiltyard.training.room import Room
from tiltyard.training.screening import Screen
from tiltyard.training.self_play import SelfPlay
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Behaviors(dict[str, Behavior]):
    """Every checkpoint also holds what the behaviors share, and a resume takes the newest."""

    def __init__(
        self, settings: Settings, origins: Origins, curriculum: Curriculum, league: League
    ) -> None:
        self._settings, self._origins = settings, origins
        self._curriculum, self._league = curriculum, league
        self._room = Room()
        self._is_learning = not settings.checkpoint_settings.inference
        self._cores = torch.get_num_threads()
        where = settings.where("torch_settings", "device")
        self.device = choose_device(settings.torch_settings.device, where)

        checkpoints = [read_newest(paths) for paths in origins.resumable()]
        # One in its behavior's own folder comes last, and so wins over a user's backup beside it.
        checkpoints.sort(key=lambda c: c.path in origins.run.behavior(c.behavior).checkpoints())
        self._to_resume = {checkpoint.behavior: checkpoint for checkpoint in checkpoints}
        checkpoints = list(self._to_resume.values())
        self._warned_of: set[str] = set()
        self._saves = 0
        if checkpoints:
            with blaming(f"A checkpoint in {origins.run.path}"):
                shared = max((c.progress["run"] for c in checkpoints), key=lambda s: s["saves"])
                self._saves = int(shared["saves"])
                curriculum.load_state_dict(shared["curriculum"])
                league.load_state_dict(shared["league"])
        if self._is_learning:  # now, since the first behavior to appear rewrites the run's files
            for checkpoint in checkpoints:
                preserve(checkpoint)
        if settings.checkpoint_settings.lesson is not None:
            curriculum.start_at(settings.checkpoint_settings.lesson)

    def enrol(self, name: str, specs: Mapping[str, BehaviorSpec], agents: int = 0) -> Behavior:
        """`agents` is how many have reported so far."""
        settings, spec = self._settings.behavior(name, announced=specs), specs[name]
        _check_trainable(name, spec)
        if name not in self._settings.behaviors:
            self.warn_of_unused(specs)
        folder = self._origins.run.behavior(name)
        builder = None
        if self._is_learning:
            where = self._settings.where("behaviors", name, "hyperparameters", "buffer_device")
            builder = partial(
                build_learning,
                settings=settings,
                cores=self._cores,
                folder=folder.path,
                where=where,
                room=self._room,
                agents=agents,
                is_unity=is_unity(self._settings.env_settings.env_path),
                image_layout=self._settings.env_settings.image_layout,
            )
        seed = self._settings.env_settings.seed
        trainer = Trainer(name, spec, settings, seed, self.device, builder)

        checkpoint = None
        if saved := self._to_resume.pop(name, None):
            checkpoint = adopt(saved, trainer.checkpoint(), resuming=self._is_learning)
            with blaming(checkpoint.path):
                trainer.resume(checkpoint)
            doing = "Resuming training" if self._is_learning else "Playing the checkpoint"
            logger.info("%s from step %d.", doing, trainer.step)
            if isinstance(saved, Checkpoint):
                _load_replay(trainer, folder.replay)
        elif paths := self._origins.donation(name, settings.init_path):
            trainer.start_from(donor := adopt(read_newest(paths), trainer.checkpoint()))
            logger.info("Initializing %s from %s.", name, donor.path)
        inputs = (f"obs_{i} {each.name} {list(each.shape)}" for i, each in enumerate(spec.sensors))
        logger.info("%s observes: %s.", name, ", ".join(inputs))
        verify(export(trainer.actor), trainer.actor)

        self_play = None
        if settings.self_play and self._is_learning:  # else every team plays the trained policy
            self_play = SelfPlay(trainer, settings.self_play, self._league)
            if checkpoint and "self_play" in checkpoint.progress:
                with blaming(checkpoint.path):
                    self_play.load_state_dict(checkpoint.progress["self_play"])
        judge = Judge(settings, trainer.roster)
        if checkpoint:
            with blaming(checkpoint.path):
                judge.load_state_dict(checkpoint.progress.get("judge", {}))
            with suppress(RunError), blaming(folder.best):  # there is none yet, or it is damaged
                judge.recall_best(read_checkpoint(folder.best).progress["judge"])
        judge.enter(self._curriculum.lessons, trainer.step)
        screen = Screen(name, spec, strict=self._settings.env_settings.on_nan == "stop")
        self[name] = Behavior(trainer, self_play, judge, screen)
        return self[name]

    def checkpoint(self, trainer: Trainer) -> Checkpoint:
        checkpoint = trainer.checkpoint()
        self._saves += 1
        checkpoint.progress["run"] = {
            "saves": self._saves,
            "curriculum": self._curriculum.state_dict(),
            "league": self._league.state_dict(),
        }
        checkpoint.progress["judge"] = self[trainer.name].judge.state_dict()
        if self_play := self[trainer.name].self_play:
            checkpoint.progress["self_play"] = self_play.state_dict()
        return checkpoint

    def warn_of_unused(self, announced: Iterable[str]) -> None:
        names = list(announced)
        if unused := sorted(self._settings.behaviors.keys() - {*names, *self._warned_of}):
            self._warned_of.update(unused)
            logger.warning(
                "%s: the game has not announced a behavior %s, so those settings are unused. "
                "It has announced: %s.",
                self._settings.where("behaviors", unused[0]),
                *(" or ".join(map(repr, unused)), ", ".join(names)),
            )


def _check_trainable(name: str, spec: BehaviorSpec) -> None:
    if not (spec.actions.continuous or spec.actions.branches):
        raise GameError(f"{name!r} has no actions. Give it some in its Behavior Parameters.")
    if not any(all(sensor.shape) for sensor in spec.sensors):
        raise GameError(f"{name!r} observes nothing. Give it a sensor, or a Space Size above 0.")


def _load_replay(trainer: Trainer, path: Path) -> None:
    if replay := trainer.saved_replay:
        try:
            replay.load(path)
        except RunError as error:
            logger.warning("%s The replay buffer starts empty.", error)
        else:
            logger.info("Loaded %s steps from %s.", f"{replay.steps:,}", path)
