"""The behaviors of a run: setting each up when the game announces it, and checkpointing it."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tiltyard.acting.export import export, verify
from tiltyard.acting.nan_filter import NanFilter
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import Settings
from tiltyard.devices.choice import choose_device
from tiltyard.devices.memory_budget import MemoryBudget
from tiltyard.envs.opening import is_unity
from tiltyard.errors import GameError, RunError
from tiltyard.runs.checkpoints import Checkpoint, Saved, read_newest
from tiltyard.runs.mlagents.conversion import convert
from tiltyard.runs.mlagents.originals import back_up
from tiltyard.runs.progress import read_resumable
from tiltyard.runs.sensors import with_sensors_matched
from tiltyard.specs import BehaviorSpec
from tiltyard.training.assembly import build_learning
from tiltyard.training.behavior import Behavior
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.league import League
from tiltyard.training.monitors.scores import ScoreTracker
from tiltyard.training.self_play import SelfPlay
from tiltyard.training.start.changes import (
    game_settings,
    report_changes,
    run_settings,
    saved_settings,
)
from tiltyard.training.start.starting_point import StartingPoint
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Behaviors(dict[str, Behavior]):
    """Every checkpoint also holds what the behaviors share, and a resume takes the newest."""

    def __init__(
        self, settings: Settings, origins: StartingPoint, curriculum: Curriculum, league: League
    ) -> None:
        self._settings, self._origins = settings, origins
        self._curriculum, self._league = curriculum, league
        self._room = MemoryBudget()
        self._is_learning = not settings.checkpoint_settings.inference
        self._cores = torch.get_num_threads()
        where = settings.where("torch_settings", "device")
        self.device = choose_device(settings.torch_settings.device, where)

        self.package: str | None = None  # the version of the game's ML-Agents package

        checkpoints = [read_newest(paths, read_resumable) for paths in origins.resumable()]
        # One in its behavior's own folder comes last, and so wins over a user's backup beside it.
        checkpoints.sort(key=lambda c: c.path in origins.run.behavior(c.behavior).checkpoints())
        self._to_resume = {checkpoint.behavior: checkpoint for checkpoint in checkpoints}
        checkpoints = list(self._to_resume.values())
        self._warned_of: set[str] = set()
        self._saves = 0
        if checkpoints:
            shared = max((c.progress["run"] for c in checkpoints), key=lambda s: s["saves"])
            self._saves = int(shared["saves"])
            curriculum.load_state_dict(shared["curriculum"])
            league.load_state_dict(shared["league"])
        self._earlier = saved_settings(origins.run) if checkpoints else None
        if self._earlier and self._is_learning:
            report_changes("The run", run_settings(self._earlier), run_settings(settings))
        if self._is_learning:  # now, since the first behavior to appear rewrites the run's files
            for checkpoint in checkpoints:
                back_up(checkpoint)
        if settings.checkpoint_settings.lesson is not None:
            curriculum.start_at(settings.checkpoint_settings.lesson)

    def can_resume(self, name: str) -> bool:
        return name in self._to_resume

    def require_same_game(self, announced: Iterable[str]) -> None:
        """A resumed run must meet a behavior that it knows, or that the config adds to those."""
        known = {*self._to_resume, *(self._earlier.behaviors if self._earlier else ())}
        if known & self._settings.behaviors.keys():
            known |= self._settings.behaviors.keys()
        if self._to_resume and known.isdisjoint(announced):
            raise RunError(
                f"{self._origins.run.path} trained {', '.join(self._to_resume)}, but this game has "
                f"{', '.join(announced)}. Check the game and --run-id. To add a behavior to the "
                "run, list it beside the others in the config."
            )

    def enrol(self, name: str, specs: Mapping[str, BehaviorSpec], agents: int = 0) -> Behavior:
        """`agents` is how many have reported so far."""
        settings, spec = self._settings.behavior(name, announced=specs), specs[name]
        _check_trainable(name, spec)
        saved = self._to_resume.pop(name, None)
        has_no_config = settings == BehaviorSettings() and name not in self._settings.behaviors
        if isinstance(saved, Checkpoint) and has_no_config and not self._earlier:
            settings = saved.settings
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
        if saved:
            checkpoint = convert(saved, trainer.checkpoint(), resuming=self._is_learning)
            checkpoint = with_sensors_matched(checkpoint, spec)
            trainer.resume(checkpoint)
            if self._is_learning and (before := self._trained_with(saved)):
                report_changes(name, before.model_dump(), settings.model_dump())
            doing = "Resuming training" if self._is_learning else "Playing the checkpoint"
            logger.info("%s from step %d.", doing, trainer.step)
            if isinstance(saved, Checkpoint):
                _load_replay(trainer, folder.replay)
        elif paths := self._origins.donation(name, settings.init_path):
            donor = convert(read_newest(paths), trainer.checkpoint())
            trainer.start_from(with_sensors_matched(donor, spec))
            logger.info("Initializing %s from %s.", name, donor.path)
        inputs = (f"obs_{i} {each.name} {list(each.shape)}" for i, each in enumerate(spec.sensors))
        logger.info("%s observes: %s.", name, ", ".join(inputs))
        model = export(trainer.actor, settings.network_settings.deterministic, self.package)
        verify(model, trainer.actor, self.package)

        self_play = None
        if settings.self_play and self._is_learning:  # else every team plays the trained policy
            self_play = SelfPlay(trainer, settings.self_play, self._league)
            if checkpoint and checkpoint.progress.get("self_play"):
                self_play.load_state_dict(checkpoint.progress["self_play"])
        judge = ScoreTracker(settings, trainer.roster)
        if isinstance(saved, Checkpoint):
            best: dict[str, Any] = {}
            with suppress(RunError):  # there is none yet, or it is damaged
                best = read_resumable(folder.best).progress.get("judge") or {}
            judge.resume(saved.progress.get("judge") or {}, best, self._change(saved, spec))
        judge.enter(self._curriculum.lessons, trainer.step)
        screen = NanFilter(name, spec, strict=self._settings.env_settings.on_nan == "stop")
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
        checkpoint.progress["unity_package"] = self.package
        checkpoint.progress["judge"] = self[trainer.name].judge.state_dict()
        if self_play := self[trainer.name].self_play:
            checkpoint.progress["self_play"] = self_play.state_dict()
        return checkpoint

    def _trained_with(self, saved: Saved) -> BehaviorSettings | None:
        if isinstance(saved, Checkpoint):
            return saved.settings
        return self._earlier.behaviors.get(saved.behavior) if self._earlier else None

    def _change(self, saved: Checkpoint, spec: BehaviorSpec) -> str | None:
        """Why scores from before the resume may not be comparable with new ones."""
        if saved.spec != spec:
            return "the sensors or actions have changed"
        if self._earlier and game_settings(self._earlier) != game_settings(self._settings):
            return "the game's settings have changed"
        return None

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
