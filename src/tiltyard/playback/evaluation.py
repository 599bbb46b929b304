"""Scoring models by playing them."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from tiltyard.console import console
from tiltyard.envs.environment import Environment, GameClosed
from tiltyard.envs.opening import GymSource
from tiltyard.errors import ConfigError
from tiltyard.playback.lookup import Player, find, find_models, saved_models
from tiltyard.playback.models import RANDOM, Models
from tiltyard.playback.playing import MAX_DECISIONS, PolicyFor, require_episodes
from tiltyard.playback.rounds import Round, chance_of_differing, mean
from tiltyard.playback.samples import Samples
from tiltyard.playback.scores import Evaluation, Score
from tiltyard.playback.setup import PlaySetup
from tiltyard.playback.sweeps import Sweep, read_sweep
from tiltyard.playback.video import Video
from tiltyard.runs.folder import RunFolder

logger = logging.getLogger(__name__)

_MOST_RANKED = 12


def evaluate(
    model: Player,
    *,
    env: "str | PathLike[str] | GymSource | None" = None,
    editor: bool = False,
    episodes: int = 100,
    behavior: str | None = None,
    best: bool = False,
    deterministic: bool = False,
    time_scale: float | Sequence[float] | None = None,
    video: str | PathLike[str] | None = None,
    rank: bool = False,
    baseline: bool = False,
    sweep: Mapping[str, Sequence[float]] | None = None,
    max_decisions: int = MAX_DECISIONS,
    quiet: bool = False,
    **flags: Any,
) -> Evaluation:
    """Play a model and score it, as `tiltyard evaluate` does. Changes nothing in a run.

    `model` is an `.onnx` file, a checkpoint, a run's folder or id, or "random". `env`, `quiet` and
    `flags` are as for `train`, and default to the run's own game; `editor` waits for Unity's Editor
    instead. Each behavior, or just `behavior`, plays `episodes` episodes at each time scale. One
    that lasts `max_decisions` is cut there. `video` names a GIF to write.

    With `rank`, a run's saved models are played first, and the best is then scored on new episodes.
    `baseline` also scores acting at random. `sweep` gives environment parameters, each with values
    to try in turn. If the game is closed or Ctrl-C is pressed, the result is `partial`.
    """
    require_episodes(episodes, max_decisions)
    changes = read_sweep(sweep or {})
    with console(bool(flags.get("debug")), quiet=quiet) as terminal:
        rivals = _saved(model, flags, best) if rank else [find_models(model, flags, best=best)]
        setup = PlaySetup(rivals[0].run, env, flags, editor=editor, deterministic=deterministic)
        scales, clip = (
            _time_scales(time_scale, setup),
            None if video is None else Video(Path(video)),
        )
        rounds: dict[str, list[Round]] = {k: [] for k in ("scores", "baseline", "ranking", "sweep")}

        def new_round(
            models: Models, game: Environment, parameters: Mapping[str, float] = {}
        ) -> Round:
            samples = Samples(episodes, behavior, max_decisions)
            return Round(setup.policies(models, game), samples, scale, parameters)

        def play(kind: str, models: Models) -> float:
            rounds[kind].append(new := new_round(models, game))
            is_filmed = kind == "scores" and len(rounds[kind]) == 1
            new.play(game, terminal, clip.add_frames if clip and is_filmed else None)
            if kind == "ranking" and len(rounds[kind]) == 1:
                _require_one_side(new, model)
            return _mean_reward(new)

        chosen, is_whole = None if rank else rivals[0], False
        with suppress(GameClosed, KeyboardInterrupt):
            for scale in scales:
                if len(scales) > 1:
                    logger.info("Starting the game at time scale %g.", scale)
                is_filmed = bool(clip) and not rounds["scores"]
                with setup.opened(time_scale=scale, rendering=is_filmed) as game:
                    chosen = chosen or max(rivals, key=lambda each: play("ranking", each))
                    play("scores", chosen)
                    if baseline:
                        play("baseline", RANDOM)
            scale, with_chosen = scales[0], partial(new_round, chosen or rivals[0])
            for name, values in changes.items():
                swept = Sweep(name, setup, scale, with_chosen, terminal)
                swept.play(values, rounds["sweep"], usual=rounds["scores"][0])
            is_whole = True
        if clip:
            clip.save()
    return _summarize(rounds, is_whole, setup.seed, max_decisions)


def play(environment: Environment, policy_for: PolicyFor, episodes: int) -> dict[str, list[float]]:
    """Each behavior's rewards, its group's included, in that many episodes."""
    samples = Samples(episodes)
    samples.fill(environment, policy_for)
    return {name: [each.reward for each in sample.finished] for name, sample in samples.items()}


def _saved(model: Player, flags: Mapping[str, Any], best: bool) -> list[Models]:
    """Newest first, since the first of equal scores wins and more training is the safer bet."""
    if best or not isinstance(run := find(model, flags), RunFolder):
        raise ConfigError("--rank compares all of a run's models. Name a run, without --best.")
    rivals = saved_models(run, _MOST_RANKED)[::-1]
    rivals[:2] = sorted(rivals[:2], key=lambda each: each.name == "best")  # it may be much older
    return rivals


def _require_one_side(played: Round, run: Player) -> None:
    """Behaviors in different teams may yet work together, so those only get a warning."""
    teams = [set(each.team_rewards) for each in played.scores()]
    advice = f"rewards do not show which model is better. Rank them with: tiltyard match {run}"
    if any(len(each) > 1 for each in teams):
        raise ConfigError(f"This run plays against itself, so its {advice}")
    if len(set().union(*teams)) > 1:
        logger.warning("This game has several teams. If they are rivals, their %s", advice)


def _time_scales(given: float | Sequence[float] | None, setup: PlaySetup) -> Sequence[float | None]:
    if given is None:
        return [setup.time_scale]
    scales = list(given) if isinstance(given, Sequence) else [given]
    if not scales or not all(isinstance(each, Real) and 0 < each < math.inf for each in scales):
        raise ConfigError(f"--time-scale takes one or more numbers above 0, not {given}.")
    if setup.time_scale is None:
        logger.warning("Only Unity games have a time scale, so --time-scale is ignored.")
        return [None]
    return list(dict.fromkeys(map(float, scales)))


def _summarize(
    rounds: Mapping[str, list[Round]], is_whole: bool, seed: int, max_decisions: int
) -> Evaluation:
    def scores(played: Sequence[Round]) -> tuple[Score, ...]:
        return tuple(score for each in played for score in each.scores())

    rewards = [reward for each in rounds["scores"] for reward in each.rewards]
    is_whole &= all(each.samples.is_complete for kind in rounds.values() for each in kind)
    return Evaluation(
        mean_reward=mean(rewards),
        episodes=len(rewards),
        partial=not is_whole,
        seed=seed,
        scores=scores(rounds["scores"]),
        time_scale_p_value=chance_of_differing(rounds["scores"]),
        max_decisions=max_decisions,
        baseline=scores(rounds["baseline"]),
        ranking=scores(sorted(rounds["ranking"], key=_mean_reward, reverse=True)),
        sweep=scores(rounds["sweep"]),
    )


def _mean_reward(played: Round) -> float:
    return -math.inf if (value := mean(played.rewards)) is None else value
