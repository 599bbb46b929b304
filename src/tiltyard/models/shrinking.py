"""Teaching a small network to play as a large one does, for a game that must run it cheaply."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

from tiltyard.acting.cost import cost_of
from tiltyard.acting.export import export, verify
from tiltyard.acting.policy import AnyPolicy
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.mapping import InitMapping
from tiltyard.console import Terminal, console
from tiltyard.devices.seeding import seeded_from
from tiltyard.envs.environment import Environment, GameClosed
from tiltyard.envs.opening import GymSource
from tiltyard.errors import ConfigError, GameError
from tiltyard.learners.learner import build_actor
from tiltyard.models.exporting import find_checkpoint, require_output
from tiltyard.networks.actor import Actor
from tiltyard.playback.lookup import other_models, run_of
from tiltyard.playback.models import Model, Models, Policies
from tiltyard.playback.playing import MAX_DECISIONS, Runner, play, require_episodes
from tiltyard.playback.rounds import Round
from tiltyard.playback.samples import Samples
from tiltyard.playback.scores import Score
from tiltyard.playback.setup import PlaySetup
from tiltyard.runs import files
from tiltyard.runs.checkpoints import Checkpoint, Saved
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.mlagents.shapes import settings_of
from tiltyard.runs.naming import file_name
from tiltyard.runs.policies import saved_actor, saved_package
from tiltyard.specs import BehaviorSpec
from tiltyard.transfer.distillation import divergence, fit
from tiltyard.transfer.matching import match
from tiltyard.transfer.teacher import ActorAdvisor, Teacher
from tiltyard.transfer.teacher_steps import TeacherRunner, TeacherSteps, bytes_per_row

logger = logging.getLogger(__name__)

_WIDTHS = (32, 64, 128, 256)
_ROUNDS, _ROWS, _MOST_BYTES = 4, 8_000, 2**27  # the last two in each round
_MOST_LOSS = 0.03  # of the original's score
_MOST_DIVERGENCE = 0.02


def shrink(
    checkpoint: str | PathLike[str],
    output: str | PathLike[str],
    *,
    hidden_units: int | None = None,
    env: "str | PathLike[str] | GymSource | None" = None,
    editor: bool = False,
    episodes: int = 100,
    behavior: str | None = None,
    deterministic: bool = False,
    unity_package: str | None = None,
    force: bool = False,
    max_decisions: int = MAX_DECISIONS,
    quiet: bool = False,
    **flags: Any,
) -> dict[str, dict[str, Any]]:
    """Write a smaller model that plays as a checkpoint does, as `tiltyard export --shrink` does.

    It is the narrowest that keeps the score, unless `hidden_units` is given. The other arguments
    are those of `export` and `evaluate`. Returns the size, cost and score of the "original" and of
    the "shrunk" model.
    """
    require_episodes(episodes, max_decisions)
    path = require_output(output, unity_package, force=force)
    if hidden_units is not None and not (isinstance(hidden_units, int) and hidden_units > 0):
        raise ConfigError(f"--hidden-units must be a whole number above 0, not {hidden_units!r}.")
    with console(bool(flags.get("debug")), quiet=quiet) as terminal:
        start = load_settings(results_dir=flags.get("results_dir")).checkpoint_settings
        saved = find_checkpoint(Path(checkpoint), Path(start.results_dir), behavior)
        settings = saved.settings if isinstance(saved, Checkpoint) else settings_of(saved)
        widths = [hidden_units] if hidden_units else _narrower(settings)
        run = run_of(saved.path) if saved.path else None
        setup = PlaySetup(run, env, flags, editor=editor, deterministic=deterministic)
        try:
            with setup.opened() as game:
                distiller = _Distiller(saved, run, setup, game, terminal, episodes, max_decisions)
                student = distiller.best_of(settings, widths)
                actors = {"original": distiller.original, "shrunk": student}
                scores = {name: distiller.score(actor) for name, actor in actors.items()}  # afresh
        except GameClosed:
            raise GameError("The game closed before the smaller model was ready.") from None
        package = str(unity_package) if unity_package else saved_package(saved)
        models = {name: export(actor, deterministic, package) for name, actor in actors.items()}
        verify(models["shrunk"], student, package)
        files.write(path, models["shrunk"].SerializeToString())
        logger.info("Exported %s.", path)
        if models["shrunk"].ByteSize() >= models["original"].ByteSize():
            logger.warning("It is no smaller than the original. Give fewer --hidden-units.")
    return {
        name: cost_of(models[name]) | {"mean_reward": each.mean_reward, "interval": each.interval}
        for name, each in scores.items()
    }


def _narrower(settings: BehaviorSettings) -> list[int]:
    widest = max(settings.network_settings.layer_sizes, default=0)
    return [each for each in _WIDTHS if each < widest] or [max(widest // 2, 1)]


class _Distiller:
    """The student plays while the original says what it should have done (Ross et al. 2011)."""

    def __init__(
        self,
        saved: Saved,
        run: RunFolder | None,
        setup: PlaySetup,
        game: Environment,
        terminal: Terminal | None,
        episodes: int,
        cap: int,
    ) -> None:
        self._setup, self._game, self._terminal = setup, game, terminal
        self._episodes, self._cap, self._random = episodes, cap, setup.random
        own = Model(saved.path or Path(), saved)
        self._folder = file_name(saved.behavior)
        self._others = other_models(run, self._folder)
        policies = self._policies(own)
        for tick, _ in play(game, policies, saved.behavior if self._others else None):
            if names := [name for name in tick.steps if policies.played[name] is own]:
                break
        self._name, spec = names[0], game.specs[names[0]]
        self.original = saved_actor(saved, self._name, spec)
        spec = self.original.spec
        mapping = match(spec, spec, InitMapping())
        self._teacher = Teacher(ActorAdvisor(self.original), mapping, {})

    def best_of(self, settings: BehaviorSettings, widths: list[int]) -> Actor:
        """The first that keeps the score, or else the one that comes closest."""
        shown = self._examples(None)
        if len(widths) == 1:
            return self._taught(settings, widths[0], shown)
        original, tried = self.score(self.original), []
        wanted = original.mean_reward or 0.0
        for width in widths:
            student = self._taught(settings, width, shown)
            if len(original.team_rewards) > 1:  # it plays itself, so its score says nothing
                gap = divergence(student, self._teacher, self._examples(student)) / _MOST_DIVERGENCE
            else:
                score = self.score(student).mean_reward or 0.0
                logger.info("With %d units it scores %.4g, against %.4g.", width, score, wanted)
                gap = (wanted - score) / max(_MOST_LOSS * abs(wanted), 1e-9)
            if gap <= 1:
                return student
            tried.append((gap, student))
        logger.warning("No smaller network played as well, so this is the one that came closest.")
        return min(tried, key=lambda each: each[0])[1]

    def score(self, actor: Actor) -> Score:
        policies = self._policies(Model(Path(self._folder), export(actor)))
        played = Round(policies, Samples(self._episodes, self._name, self._cap))
        played.play(self._game, self._terminal)
        return played.scores()[0]

    def _policies(self, own: Model) -> Policies:
        """The game's other behaviors play as they were trained to."""
        models = Models(str(own.path), self._others | {self._folder: own})
        return self._setup.policies(models, self._game)

    def _taught(self, settings: BehaviorSettings, width: int, examples: TeacherSteps) -> Actor:
        logger.info("Teaching a network of %d units.", width)
        with seeded_from(self._random):
            student = build_actor(self.original.spec, _with_width(settings, width))
        student.normalizers.load_state_dict(self.original.normalizers.state_dict())
        for index in range(_ROUNDS):
            examples = examples + self._examples(student) if index else examples
            fit(student, self._teacher, examples, self._random)
        return student

    def _examples(self, student: Actor | None) -> TeacherSteps:
        spec, others = self.original.spec, self._policies(Model(Path(), None))
        advisor = ActorAdvisor(student) if student else None
        runner = TeacherRunner(spec, self._teacher, self._random, advisor)

        def policy_for(name: str, spec: BehaviorSpec) -> AnyPolicy | Runner:
            return runner if name == self._name else others.policy(name, spec)

        rows = max(min(_ROWS, _MOST_BYTES // bytes_per_row(spec)), 1)
        for _ in play(self._game, policy_for, self._name):
            if runner.rows >= rows:
                break
        return runner.steps()


def _with_width(settings: BehaviorSettings, width: int) -> BehaviorSettings:
    network = settings.network_settings
    shape: dict[str, Any] = {"hidden_units": width, "num_layers": min(len(network.layer_sizes), 2)}
    if network.memory:
        size = min(network.memory.memory_size, 2 * width)
        shape["memory"] = network.memory.model_copy(update={"memory_size": size})
    return settings.model_copy(update={"network_settings": network.model_copy(update=shape)})
