"""One behavior's whole transfer, which plays the game for a moment before training starts."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import torch

from tiltyard.devices.seeding import seeded_from
from tiltyard.envs.environment import Actions, Steps
from tiltyard.errors import ConfigError
from tiltyard.learners.types import Stateful
from tiltyard.networks.actor import Actor
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.policies import actor_of, as_checkpoint
from tiltyard.transfer import carrying
from tiltyard.transfer.distillation import divergence, fit
from tiltyard.transfer.matching import match
from tiltyard.transfer.rays import Layout
from tiltyard.transfer.rewiring import Rewiring
from tiltyard.transfer.sources import ModelFile, Source, former_spec
from tiltyard.transfer.statistics import doubts, fit_normalizers
from tiltyard.transfer.table import table
from tiltyard.transfer.teacher import (
    ActorAdvisor,
    Advisor,
    ModelAdvisor,
    Teacher,
    with_new_entity_counts,
)
from tiltyard.transfer.teacher_steps import TeacherRunner, TeacherSteps, bytes_per_row
from tiltyard.transfer.trial import Trial

logger = logging.getLogger(__name__)

_ROUND, _MOST_ROUNDS = 800, 6
_STEPS_PER_AGENT = {False: 8, True: 32}  # in a round, by whether there is a memory to fill
_MOST_BYTES = 2**28  # of observations, in each round
_EXACT, _CLOSE = 1e-3, 0.01  # divergences
_WORTH_ANOTHER_ROUND = 0.75  # of the last round's divergence
_ASSUMPTION = "What was added or dropped is taken to be at the end. If it is not, set init_mapping."


class Surgery:
    """Answers the game until `result` is set.

    The old policy plays a first round. If that shows rays whose layout may have changed, it tries
    each layout, and plays that round again with the best. If its weights cannot be made to act as
    it did, the new network is taught to, and then plays further rounds itself so that its errors
    are corrected.

    `fresh` is the untrained behavior's checkpoint, and `critics` are its learner's own parts.
    """

    def __init__(
        self,
        source: Source,
        fresh: Checkpoint,
        critics: Mapping[str, Stateful],
        first: Steps,
        random: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._path, self._fresh, self._critics = source.path, fresh, critics
        self._random, self._device, spec = random, device, fresh.spec
        former = former_spec(source, spec)
        self._saved = None if isinstance(source, ModelFile) else as_checkpoint(source, former)
        with self._explaining():
            self._mapping = match(former, spec, fresh.settings.init_mapping)
        self._old: Actor | None = None
        self._advisor: Advisor
        if self._saved:
            self._mapping = with_new_entity_counts(self._mapping)
            self._old = actor_of(self._saved, self._mapping.old)
            self._advisor = ActorAdvisor(self._old)
        elif isinstance(source, ModelFile):
            self._advisor = ModelAdvisor(source.path, former, random)
        self._student = actor_of(fresh)
        self._layouts: dict[int, list[Layout]] | None = None  # known after the first round
        self._trial: Trial | None = None
        self._notes: list[str] = []
        self._start_collecting()
        rows = max(_ROUND, _STEPS_PER_AGENT[self._teacher.memory_size > 0] * len(first))
        self._round = max(min(rows, _MOST_BYTES // bytes_per_row(spec)), 1)
        self._examples: TeacherSteps | None = None
        self._divergences: list[float] = []  # of each round, before it was learned from
        self._parts: dict[str, Any] = {}
        self.result: Checkpoint | None = None

    @property
    def keeps_critics(self) -> bool:
        """Once the policy has had to be copied, what the old critics read has changed too."""
        return bool(self._parts) and len(self._divergences) == 1

    def answer(self, steps: Steps) -> Actions | None:
        return (self._trial or self._runner).answer(steps)

    def forget(self, player: int | None) -> None:
        """One player's agents, or all, have vanished."""
        (self._trial or self._runner).forget(player)

    def learn_if_due(self) -> None:
        if self._trial:
            if self._trial.is_over:
                self._take_layouts()
        elif self._runner.rows >= self._round:
            if self._layouts is None:
                self._find_layouts()
            else:
                self._learn()

    @property
    def _is_trained(self) -> bool:
        return not self._saved or self._saved.is_trained

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise ConfigError(
                f"{self._fresh.behavior!r} cannot start from the weights in {self._path}. {error}"
            ) from None

    def _start_collecting(self) -> None:
        means = carrying.statistics_of(self._old) if self._old else {}
        usual = {index: mean.numpy() for index, (mean, _) in means.items()}
        self._teacher = Teacher(self._advisor, self._mapping, usual)
        self._runner = TeacherRunner(self._fresh.spec, self._teacher, self._random)

    def _find_layouts(self) -> None:
        given, seen = self._fresh.settings.init_mapping, self._runner.steps().observations
        with self._explaining():
            self._layouts = found = self._mapping.layouts(given, seen)
        rivals = {i: [each.places for each in x] for i, x in found.items() if len(x) > 1}
        if rivals and self._is_trained:
            logger.info(
                "%s may have other rays than it had, so the old policy tries %d layouts of them. "
                "That takes two minutes at most.",
                self._fresh.behavior,
                sum(map(len, rivals.values())),
            )
            self._mapping = self._mapping.with_layouts({i: x[0] for i, x in found.items()})
            self._start_collecting()
            self._trial = Trial(self._teacher, rivals, self._fresh.spec.actions, self._random)
        elif any(each[0].description for each in found.values()):
            self._take_layouts()
        else:
            self._learn()

    def _take_layouts(self) -> None:
        """Those that won the trial, and otherwise the likeliest."""
        races, self._trial = self._trial.races if self._trial else {}, None
        chosen = {}
        for before, layouts in (self._layouts or {}).items():
            race = races.get(before)
            chosen[before] = layout = layouts[race.left[0] if race else 0]
            if layout.description:
                name = self._fresh.spec.sensors[self._mapping.sensors[before].index].name
                note = f"The best guess is that {name!r} {layout.description}."
                if race and (scores := race.scores(race.left[0])):
                    note += f" Of {len(layouts)} layouts tried, that scored {fmean(scores):.3g}."
                self._notes.append(note)
        self._mapping = self._mapping.with_layouts(chosen)
        self._start_collecting()

    def _learn(self) -> None:
        latest, student, teacher = self._runner.steps(), self._student, self._teacher
        if not self._examples:
            self._carry_weights(latest)
        self._examples = self._examples + latest if self._examples else latest
        self._divergences.append(now := divergence(student, teacher, latest))
        *earlier, _ = self._divergences
        if now > (_CLOSE if earlier else _EXACT):
            fit(student, teacher, self._examples, self._random)
            has_stalled = len(earlier) > 1 and now > _WORTH_ANOTHER_ROUND * earlier[-1]
            if len(self._divergences) < _MOST_ROUNDS and not has_stalled:
                self._runner = TeacherRunner(
                    student.spec, teacher, self._random, ActorAdvisor(student)
                )
                return
        self._finish()

    def _carry_weights(self, examples: TeacherSteps) -> None:
        student, old, mapping = self._student, self._old, self._mapping
        fit_normalizers(student, old, mapping, examples.observations)
        if self._saved and old:
            for doubt in doubts(old, mapping, examples.observations):
                logger.warning("%s: %s", self._fresh.behavior, doubt)
            rewiring = Rewiring(mapping, *map(carrying.statistics_of, (old, student)))
            with seeded_from(self._random):
                carrying.carry_actor(student, self._saved, self._fresh.settings, rewiring)
                self._parts = carrying.carry_critics(
                    self._saved, self._fresh, self._critics, rewiring
                )
        student.to(self._device)

    def _has_assumed(self) -> bool:
        mapping, given = self._mapping, self._fresh.settings.init_mapping
        has_other_actions = mapping.old.actions != mapping.new.actions
        if has_other_actions and not (given.continuous or given.branches or given.choices):
            return True
        return any(each.is_assumed for each in mapping.sensors.values())

    def _finish(self) -> None:
        carrying.start_new_actions(self._student.cpu(), self._teacher)
        parts = self._fresh.parts | self._parts | {"actor": self._student.snapshot()}
        progress = {"is_trained": self._is_trained}
        self.result = replace(self._fresh, parts=parts, progress=progress, path=self._path)
        policy = "The policy's weights are kept."
        if len(self._divergences) > 1:
            policy = (
                "The network has learned to copy the old policy, from "
                f"{len(self._examples or ()):,} steps. It differs by a KL divergence of "
                f"{self._divergences[-1]:.2g}."
            )
        if self.keeps_critics and self._critics:
            policy += " The critic is kept."
        elif self._critics:
            policy += " A new critic settles before the policy moves."
        notes = [policy, *self._notes]
        if self._has_assumed():
            notes.append(_ASSUMPTION)
        report = "\n  ".join([table(self._mapping), *notes])
        logger.info("%s starts from %s:\n%s", self._fresh.behavior, self._path, report)
