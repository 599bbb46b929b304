"""Teaching a small network to play as a large one does, for a game that must run it cheaply."""

import logging
from os import PathLike
from typing import Any

from tiltyard.acting.cost import cost_of
from tiltyard.acting.export import export, verify
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.console import console
from tiltyard.devices.seeding import seeded_from
from tiltyard.envs.opening import GymSource
from tiltyard.errors import ConfigError
from tiltyard.learners.learner import build_actor
from tiltyard.models.arguments import require_output
from tiltyard.models.in_game import InGame, in_game
from tiltyard.networks.actor import Actor
from tiltyard.playback.playing import MAX_DECISIONS, require_episodes
from tiltyard.playback.scores import Score
from tiltyard.runs import files
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.mlagents.shapes import settings_of
from tiltyard.runs.policies import saved_package
from tiltyard.transfer.distillation import divergence, fit
from tiltyard.transfer.teacher_steps import TeacherSteps

logger = logging.getLogger(__name__)

_WIDTHS = (32, 64, 128, 256)
_ROUNDS = 4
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
        options = {"editor": editor, "deterministic": deterministic}
        with in_game(checkpoint, behavior, env, flags, terminal, max_decisions, **options) as game:
            saved, distiller = game.saved, _Distiller(game, episodes)
            settings = saved.settings if isinstance(saved, Checkpoint) else settings_of(saved)
            settings = settings if game.actor.body.memory else settings.with_memory(None)
            student = distiller.best_of(
                settings, [hidden_units] if hidden_units else _narrower(settings)
            )
            actors = {"original": game.actor, "shrunk": student}
            scores = {name: distiller.score(actor) for name, actor in actors.items()}  # afresh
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

    def __init__(self, game: InGame, episodes: int) -> None:
        self._game, self._episodes = game, episodes

    def best_of(self, settings: BehaviorSettings, widths: list[int]) -> Actor:
        """The first that keeps the score, or else the one that comes closest."""
        shown = self._game.examples(None)
        if len(widths) == 1:
            return self._taught(settings, widths[0], shown)
        original, tried = self.score(self._game.actor), []
        wanted = original.mean_reward or 0.0
        for width in widths:
            student = self._taught(settings, width, shown)
            if len(original.team_rewards) > 1:  # it plays itself, so its score says nothing
                gap = (
                    divergence(student, self._game.teacher, self._game.examples(student))
                    / _MOST_DIVERGENCE
                )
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
        return self._game.play(export(actor), self._episodes).scores()[0]

    def _taught(self, settings: BehaviorSettings, width: int, examples: TeacherSteps) -> Actor:
        logger.info("Teaching a network of %d units.", width)
        with seeded_from(self._game.random):
            student = build_actor(self._game.actor.spec, _with_width(settings, width))
        student.normalizers.load_state_dict(self._game.actor.normalizers.state_dict())
        student.filter = self._game.actor.filter
        for index in range(_ROUNDS):
            examples = examples + self._game.examples(student) if index else examples
            fit(student, self._game.teacher, examples, self._game.random)
        return student


def _with_width(settings: BehaviorSettings, width: int) -> BehaviorSettings:
    network = settings.network_settings
    shape: dict[str, Any] = {"hidden_units": width, "num_layers": min(len(network.layer_sizes), 2)}
    if network.memory:
        size = min(network.memory.memory_size, 2 * width)
        shape["memory"] = network.memory.model_copy(update={"memory_size": size})
    return settings.model_copy(update={"network_settings": network.model_copy(update=shape)})
