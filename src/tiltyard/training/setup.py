"""Building a behavior's trainer when the game announces it, from its checkpoint if it has one."""

import logging
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import torch

from tiltyard.acting.export import export, verify
from tiltyard.config.changes import with_max_steps
from tiltyard.config.collectors import has_collectors
from tiltyard.config.encoders import fitting_encoder, with_encoder
from tiltyard.config.game_names import is_unity
from tiltyard.config.sections.auto import BY_THE_CLOCK
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import Settings
from tiltyard.devices.choice import choose_device, select
from tiltyard.devices.memory_budget import MemoryBudget, keep_freed_memory
from tiltyard.envs.opening import in_workers
from tiltyard.errors import GameError, RunError
from tiltyard.experience.columns import CPU
from tiltyard.learners.auto.actor_critic import time_update
from tiltyard.learners.auto.choices import (
    Choices,
    choose_settings,
    keep_choices,
    obeying,
    with_first_memory,
)
from tiltyard.learners.device_trial import better_device
from tiltyard.learners.types import Resources
from tiltyard.networks.ops.arithmetic import has_bfloat16
from tiltyard.runs.checkpoints import Checkpoint, Misfit, Saved, read_newest
from tiltyard.runs.in_use import newest
from tiltyard.runs.mlagents.conversion import convert
from tiltyard.runs.mlagents.originals import back_up
from tiltyard.runs.mlagents.shapes import settings_of
from tiltyard.runs.progress import read_resumable
from tiltyard.runs.sensors import standardized, with_scales_of
from tiltyard.specs import BehaviorSpec
from tiltyard.training.shared import SharedState
from tiltyard.training.start.changes import (
    game_settings,
    report_changes,
    run_settings,
    saved_settings,
)
from tiltyard.training.start.starting_point import StartingPoint
from tiltyard.training.start.survey import Survey
from tiltyard.training.start.transfers import Transfers, with_sensors_matched
from tiltyard.training.trainer import Trainer
from tiltyard.transfer.sources import ModelFile, read_source

logger = logging.getLogger(__name__)


class Setup:
    def __init__(self, settings: Settings, start: StartingPoint, shared: SharedState) -> None:
        self._settings, self._start, self._shared = settings, start, shared
        self._learns = not settings.checkpoint_settings.inference
        self._memory, self._cores = MemoryBudget(), torch.get_num_threads()
        self._warned_of: set[str] = set()
        where = settings.where("torch_settings", "device")
        self._device = choose_device(settings.torch_settings.device, where)
        self._bfloat16 = settings.torch_settings.bfloat16 and has_bfloat16()
        keep_freed_memory()
        self.transfers = Transfers()

        checkpoints = [read_newest(paths, read_resumable) for paths in start.resumable()]
        # One in its behavior's own folder comes last, and so wins over a copy beside it.
        checkpoints.sort(key=lambda c: c.path in start.run.behavior(c.behavior).checkpoints())
        self.to_resume = {checkpoint.behavior: checkpoint for checkpoint in checkpoints}
        self.resumed = set(self.to_resume)
        shared.load_newest(each.progress["run"] for each in self.to_resume.values())
        self._earlier = saved_settings(start.run) if checkpoints else None
        self.survey = Survey(settings)
        has_choices = any(each.hyperparameters.chooses_settings for each in settings.every_behavior)
        self.needs_survey = has_choices and self._learns
        env = settings.env_settings
        self.players = env.num_envs if is_unity(env.env_path) else 1
        if self._learns:
            if self._earlier:
                report_changes("The run", run_settings(self._earlier), run_settings(settings))
            for checkpoint in self.to_resume.values():  # before any behavior rewrites their files
                back_up(checkpoint)
        if settings.checkpoint_settings.lesson is not None:
            shared.curriculum.start_at(settings.checkpoint_settings.lesson)

    def require_same_game(self, announced: Iterable[str]) -> None:
        """A resumed run must meet a behavior that it knows, or that the config adds to those."""
        known = {*self.to_resume, *(self._earlier.behaviors if self._earlier else ())}
        if known & self._settings.behaviors.keys():
            known |= self._settings.behaviors.keys()
        if self._learns and self.to_resume and known.isdisjoint(announced):
            raise RunError(
                f"{self._start.run.path} trained {', '.join(self.to_resume)}, but this game has "
                f"{', '.join(announced)}. Check the game and --run-id. To add a behavior to the "
                "run, list it beside the others in the config."
            )

    def build_trainer(
        self, name: str, specs: Mapping[str, BehaviorSpec], agents: int = 0
    ) -> Trainer:
        """`agents` is how many have reported so far."""
        settings, spec = self._settings.behavior(name, announced=specs), specs[name]
        _check_trainable(name, spec)
        saved = self.to_resume.pop(name, None)
        if name not in self._settings.behaviors:
            self.warn_of_unused(specs)
            if (
                isinstance(saved, Checkpoint)
                and settings == BehaviorSettings()
                and not self._earlier
            ):
                settings = saved.settings  # there is no config at all
                if settings.hyperparameters.chooses_settings and settings.max_steps == BY_THE_CLOCK:
                    settings = with_max_steps(settings, None)
        paths = (
            []
            if saved
            else self._start.source_checkpoints(name, settings.init_path, is_alone=len(specs) == 1)
        )
        source = read_source(paths) if paths else None
        given, earlier = settings, saved or (None if isinstance(source, ModelFile) else source)
        if earlier and settings.hyperparameters.chooses_settings:
            former = earlier.settings if isinstance(earlier, Checkpoint) else settings_of(earlier)
            settings = keep_choices(settings, former, resumes=source is None)
        elif not source and settings.hyperparameters.chooses_settings:
            settings = with_first_memory(settings, spec, self.survey.facts(name, agents))
        settings, spec = _fit_to_images(name, settings, spec, earlier)
        if settings.hyperparameters.chooses_settings:
            settings, device = self._chosen(name, settings, spec, agents, saved)
            settings = settings if saved else obeying(given, settings)
        else:
            device = self._device_for(name, spec, settings, agents, saved)
        self.survey.chosen[name] = settings
        env = self._settings.env_settings
        select(device)
        resources = Resources(
            # By name, so that the order in which behaviors appear changes nothing.
            random=np.random.default_rng([env.seed % 2**32, zlib.crc32(name.encode())]),
            device=device,
            cores=self._cores,
            bfloat16=self._bfloat16 and device == CPU,
            cuda_graphs=self._captures_on(device),
            memory=self._memory,
            folder=self._start.run.behavior(name).path,
            where=self._settings.where("behaviors", name, "hyperparameters", "buffer_device"),
            agents=agents,
            game_runs_in_background=is_unity(env.env_path) or in_workers(env),
            weights_lag=has_collectors(self._settings),
            image_layout=env.image_layout,
        )
        modes = {"learns": self._learns, "stops_on_nan": env.on_nan == "stop"}
        trainer = Trainer(name, spec, settings, resources, self._shared, **modes)
        if saved:
            self._resume(trainer, saved)
        elif source:
            self.transfers.begin(trainer, source)
        trainer.scores.enter(self._shared.curriculum.lessons, trainer.step)

        inputs = (f"obs_{i} {each.name} {list(each.shape)}" for i, each in enumerate(spec.sensors))
        logger.info("%s observes: %s.", name, ", ".join(inputs))
        package = self._shared.unity_package
        model = export(trainer.actor, settings.network_settings.deterministic, package)
        verify(model, trainer.actor, package)
        return trainer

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

    def _device_for(
        self,
        name: str,
        spec: BehaviorSpec,
        given: BehaviorSettings,
        agents: int,
        saved: Saved | None,
    ) -> torch.device:
        if self._device == CPU or self._settings.torch_settings.device is not None:
            return self._device
        earlier = saved.progress.get("device") if isinstance(saved, Checkpoint) else None
        if earlier in (str(CPU), str(self._device)):
            device, reason = torch.device(str(earlier)), "as before"
        else:
            device, reason = better_device(
                self._device, spec, given, agents, self._captures_on(self._device)
            )
        logger.info(
            "%s uses the device %s, %s. --torch-device overrules that.", name, device, reason
        )
        return device

    def _captures_on(self, device: torch.device) -> bool:
        return device.type == "cuda" and self._settings.torch_settings.cuda_graphs

    def _chosen(
        self,
        name: str,
        given: BehaviorSettings,
        spec: BehaviorSpec,
        agents: int,
        saved: Saved | None,
    ) -> tuple[BehaviorSettings, torch.device]:
        """The device's trial needs the settings, and how many updates fit depends on the device."""

        def choices_on(device: torch.device) -> Choices:
            timer = partial(time_update, spec, device=device, cuda_graphs=self._captures_on(device))
            return choose_settings(given, spec, self.survey.facts(name, agents), timer)

        first = CPU if self._settings.torch_settings.device is None else self._device
        select(first)
        settings, reasons = choices_on(first)
        if (device := self._device_for(name, spec, settings, agents, saved)) != first:
            select(device)
            settings, reasons = choices_on(device)
        if self._learns:
            reasons.append(f"All of its settings go in {self._start.run.configuration}.")
            logger.info("%s trains with auto:\n  %s", name, "\n  ".join(reasons))
        return settings, device

    def _resume(self, trainer: Trainer, saved: Saved) -> None:
        try:
            checkpoint = convert(saved, trainer.checkpoint(), resuming=self._learns)
            trainer.resume(with_sensors_matched(checkpoint, trainer))
        except Misfit as misfit:
            raise RunError(
                f"{misfit.cause} --resume needs the same sensors, actions and network. To carry "
                f"its skill into a new run, use:\n  {self._start.command_to_carry_over()}"
            ) from None
        doing = "Resuming training" if self._learns else "Playing the checkpoint"
        logger.info("%s from step %d.", doing, trainer.step)
        if self._learns and not trainer.is_training:
            message = "%s has had its %d steps. To train it further, give a higher --max-steps."
            logger.info(message, trainer.name, trainer.settings.max_steps)
        before = self._earlier.behaviors.get(trainer.name) if self._earlier else None
        if isinstance(saved, Checkpoint):
            before = saved.settings
            self._resume_scores(trainer, saved)
            self._load_replay(trainer)
            trainer.warm_up_without_replay()
        if self._learns and before:
            report_changes(trainer.name, before.model_dump(), trainer.settings.model_dump())

    def _resume_scores(self, trainer: Trainer, saved: Checkpoint) -> None:
        best = None
        with suppress(RunError):  # there is none yet, or it is damaged
            best = read_resumable(newest(self._start.run.behavior(trainer.name).best))
        change = None
        if saved.spec != trainer.actor.spec:
            change = "the sensors or actions have changed"
        elif self._earlier and game_settings(self._earlier) != game_settings(self._settings):
            change = "the game's settings have changed"
        record = best.progress.get("judge") if best else None
        trainer.scores.resume(saved.progress.get("judge") or {}, record or {}, change)
        if trainer.scores.why_best_is_outdated:
            trainer.budget.restart(trainer.step)
        elif isinstance(best, Checkpoint) and trainer.can_play(best):
            trainer.best = best

    def _load_replay(self, trainer: Trainer) -> None:
        if replay := trainer.saved_replay:
            try:
                replay.load(path := self._start.run.behavior(trainer.name).replay)
            except RunError as error:
                logger.warning("%s The replay buffer starts empty.", error)
            else:
                logger.info("Loaded %s steps from %s.", f"{replay.steps:,}", path)


def _fit_to_images(
    name: str, settings: BehaviorSettings, spec: BehaviorSpec, weights: Saved | None
) -> tuple[BehaviorSettings, BehaviorSpec]:
    key = "network_settings", "normalize"
    if settings.is_open(*key) or (
        settings.hyperparameters.chooses_settings and settings.value_at(key)
    ):
        spec = standardized(spec)
    spec = with_scales_of(weights, spec) if weights else spec
    for sensor in spec.sensors:
        if sensor.scale > 1:
            logger.info("%r holds small codes, so the network sees them undivided.", sensor.name)
        elif sensor.scale < 1:
            logger.info("The network divides %r by %g.", sensor.name, 1 / sensor.scale)
    fitted = with_encoder(settings, encoder := fitting_encoder(spec.sensors, settings))
    if fitted == settings:
        return settings, spec
    logger.info("%s has an image too small for vis_encode_type simple, so uses %s.", name, encoder)
    return fitted, spec


def _check_trainable(name: str, spec: BehaviorSpec) -> None:
    if not (spec.actions.continuous or spec.actions.branches):
        raise GameError(f"{name!r} has no actions. Give it some in its Behavior Parameters.")
    if not any(all(sensor.shape) for sensor in spec.sensors):
        raise GameError(f"{name!r} observes nothing. Give it a sensor, or a Space Size above 0.")
