"""A checkpoint's policy in its game, where models that are made from it can take its place."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tiltyard.acting.policy import AnyPolicy
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.mapping import InitMapping
from tiltyard.console import Terminal
from tiltyard.envs.environment import Environment, GameClosed
from tiltyard.envs.opening import GymSource
from tiltyard.errors import GameError
from tiltyard.models.arguments import find_checkpoint
from tiltyard.networks.actor import Actor
from tiltyard.playback.lookup import other_models, run_of
from tiltyard.playback.models import Model, Models, Policies
from tiltyard.playback.playing import Runner, play
from tiltyard.playback.rounds import Round
from tiltyard.playback.samples import Samples
from tiltyard.playback.setup import PlaySetup
from tiltyard.runs.checkpoints import Saved
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.naming import file_name
from tiltyard.runs.policies import saved_actor
from tiltyard.specs import BehaviorSpec
from tiltyard.transfer.matching import match
from tiltyard.transfer.teacher import ActorAdvisor, Teacher
from tiltyard.transfer.teacher_steps import TeacherRunner, TeacherSteps, bytes_per_row

_ROWS, _MOST_BYTES = 8_000, 2**27  # of examples


class InGame:
    """The game's other behaviors play as they were trained to."""

    def __init__(
        self,
        saved: Saved,
        run: RunFolder | None,
        environment: Environment,
        random: np.random.Generator,
        terminal: Terminal | None,
        max_decisions: int,
        deterministic: bool,
    ) -> None:
        self.saved, self.environment, self.max_decisions = saved, environment, max_decisions
        self.random, self._terminal, self._deterministic = random, terminal, deterministic
        self._folder = file_name(saved.behavior)
        self._others = other_models(run, self._folder)
        policies = self.policies(saved)
        for tick, _ in play(environment, policies, saved.behavior if self._others else None):
            if names := [name for name in tick.steps if policies.played[name].content is saved]:
                break
        self.name = names[0]  # the behavior's, in this game
        self.actor = saved_actor(saved, self.name, environment.specs[self.name])
        mapping = match(self.actor.spec, self.actor.spec, InitMapping())
        self.teacher = Teacher(ActorAdvisor(self.actor), mapping, {})

    def policies(
        self,
        model: onnx.ModelProto | Saved | None,
        deterministic: bool = False,
        without: Collection[str] = (),
    ) -> Policies:
        """With `model` for the behavior, or random play for None. Some others may be left out."""
        path, absent = self.saved.path or Path(self._folder), set(map(file_name, without))
        models = {name: each for name, each in self._others.items() if name not in absent}
        models[self._folder] = Model(path, model)
        return Policies(
            Models(str(path), models),
            self.environment,
            self.random,
            deterministic or self._deterministic,
        )

    def play(
        self, model: onnx.ModelProto | None, episodes: int, deterministic: bool = False
    ) -> Round:
        played = Round(
            self.policies(model, deterministic), Samples(episodes, self.name, self.max_decisions)
        )
        played.play(self.environment, self._terminal)
        return played

    def examples(self, student: Actor | None = None) -> TeacherSteps:
        """What the policy would do, in its own play or in that of a `student`."""
        spec, others = self.actor.spec, self.policies(None)
        advisor = ActorAdvisor(student) if student else None
        runner = TeacherRunner(spec, self.teacher, self.random, advisor)

        def policy_for(name: str, spec: BehaviorSpec) -> AnyPolicy | Runner:
            return runner if name == self.name else others.policy(name, spec)

        rows = max(min(_ROWS, _MOST_BYTES // bytes_per_row(spec)), 1)
        for _ in play(self.environment, policy_for, self.name):
            if runner.rows >= rows:
                break
        return runner.steps()


@contextmanager
def in_game(
    checkpoint: str | PathLike[str],
    behavior: str | None,
    env: "str | PathLike[str] | GymSource | None",
    flags: Mapping[str, Any],
    terminal: Terminal | None,
    max_decisions: int,
    *,
    editor: bool,
    deterministic: bool,
) -> Iterator[InGame]:
    start = load_settings(results_dir=flags.get("results_dir")).checkpoint_settings
    saved = find_checkpoint(Path(checkpoint), Path(start.results_dir), behavior)
    run = run_of(saved.path) if saved.path else None
    setup = PlaySetup(run, env, flags, editor=editor, deterministic=deterministic)
    try:
        with setup.opened() as environment:
            yield InGame(
                saved, run, environment, setup.random, terminal, max_decisions, deterministic
            )
    except GameClosed:
        raise GameError("The game closed before the model was ready.") from None
