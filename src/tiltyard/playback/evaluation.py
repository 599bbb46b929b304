"""Scoring models by playing them."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from tiltyard.console import console
from tiltyard.envs.environment import Environment, GameClosed
from tiltyard.envs.importing import restoring_import_path
from tiltyard.envs.opening import GymSource
from tiltyard.errors import ConfigError
from tiltyard.playback.ablation import Ablation
from tiltyard.playback.lookup import Player, find, find_all, find_models, saved_models
from tiltyard.playback.matches.pairing import shown_teams
from tiltyard.playback.models import RANDOM, Models
from tiltyard.playback.playing import MAX_DECISIONS, PolicyFor, require_episodes
from tiltyard.playback.requirements import Requirements
from tiltyard.playback.rounds import Round, chance_of_differing, difference, mean
from tiltyard.playback.samples import Samples
from tiltyard.playback.scores import Comparison, Evaluation, Score
from tiltyard.playback.session import Session
from tiltyard.playback.setup import PlaySetup
from tiltyard.playback.sweeps import Sweep, read_sweep
from tiltyard.playback.video import Video
from tiltyard.playback.worst import Worst
from tiltyard.runs.folder import RunFolder

logger = logging.getLogger(__name__)

_MOST_RANKED = 12


def evaluate(
    model: Player,
    *others: Player,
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
    worst: int | None = None,
    output: str | PathLike[str] | None = None,
    sensors: bool = False,
    without: str | Sequence[str] = (),
    require: str | Sequence[str] = (),
    max_decisions: int = MAX_DECISIONS,
    quiet: bool = False,
    **flags: Any,
) -> Evaluation:
    """Play a model and score it, as `tiltyard evaluate` does. Changes nothing in a run.

    `model` is an `.onnx` file, a checkpoint, a run's folder or id, "random", a function from an
    observation to an action, or one's name as "module:function". Any `others` play the same seeds,
    and are compared with it. `env`, `quiet` and `flags` are as for `train`, and default to the
    run's own game; `editor` waits for Unity's Editor instead. Each behavior, or just `behavior`,
    plays `episodes` episodes at each time scale. One that lasts `max_decisions` is cut there.
    `video` names a GIF to write.

    With `rank`, a run's saved models are played first, and the best is then scored on new episodes.
    `baseline` also scores acting at random. `sweep` gives environment parameters, each with values
    to try in turn. That many of the `worst` episodes are saved and filmed, in the folder `output`.
    `sensors` plays without each sensor, and `without` names sensors or values to play without.
    `require` has thresholds such as "mean_reward>=4.5", and the result has `passed` if all are met.
    If the game is closed or Ctrl-C is pressed, the result is `partial`.
    """
    require_episodes(episodes, max_decisions)
    parts: dict[str, object] = {
        "difference": others,
        "baseline": baseline,
        "sweep": sweep,
        "worst": worst,
    }
    parts |= {"sensors": sensors or without, "time_scale_p_value": time_scale}
    requirements = Requirements(require, {name for name, given in parts.items() if given})
    changes = read_sweep(sweep or {})
    if output is not None and worst is None:
        raise ConfigError("--output is the folder for the worst episodes. Add --worst N.")
    with console(bool(flags.get("debug")), quiet=quiet) as terminal, restoring_import_path():
        players = _players(model, others, flags, best=best, rank=rank)
        if (sensors or without) and players[0].is_script:
            raise ConfigError("Only a model can play without a sensor, and a script cannot.")
        run = next((each.run for each in players if each.run), None)
        setup = PlaySetup(
            run, env, flags, editor=editor, deterministic=deterministic, episodes=episodes
        )
        scales = _time_scales(time_scale, setup)
        clip = None if video is None else Video(Path(video))
        failures = None if worst is None else Worst(worst, output)
        ablation = Ablation(sensors, without, setup.seed) if sensors or without else None
        watchers = [each.watch for each in (clip, failures, ablation, requirements) if each]

        session, is_whole = Session(setup, terminal, episodes, behavior, max_decisions), False
        with suppress(GameClosed, KeyboardInterrupt), closing(session):
            for index, scale in enumerate(scales):
                session.time_scale, is_first = scale, index == 0
                if len(scales) > 1:
                    logger.info("Starting the game at time scale %g.", scale)
                    session.close()
                if rank and is_first:
                    players = [_winner(session, players, model)]
                session.restart(rendering=bool(clip) and is_first)
                usual = session.play("scores", players[0], *(watchers if is_first else ()))
                if requirements.needs_wins:
                    teams = shown_teams(session.game, setup.policies(RANDOM, session.game))
                    session.count_wins(usual, teams)
                requirements.require_known(usual)
                if baseline:
                    session.play("baseline", RANDOM)
                _compare(session, usual, players)
                if ablation and is_first:
                    ablation.play(session, players[0], usual)
                if failures and is_first:
                    failures.film(session, players[0])
            session.time_scale = scales[0]
            for name, values in changes.items():
                Sweep(name, session, players[0]).play(values)
            is_whole = True
        if clip:
            clip.save()
        result = replace(
            _summarize(session, is_whole),
            worst=tuple(failures.save()) if failures else (),
            sensors=tuple(ablation.effects) if ablation else (),
        )
        checks = tuple(requirements.check(result))
        return replace(result, requirements=checks, passed=all(each.met for each in checks))


def play(environment: Environment, policy_for: PolicyFor, episodes: int) -> dict[str, list[float]]:
    """Each behavior's rewards, its group's included, in that many episodes."""
    samples = Samples(episodes)
    samples.fill(environment, policy_for)
    return {name: [each.reward for each in sample.finished] for name, sample in samples.items()}


def _players(
    model: Player, others: Sequence[Player], flags: Mapping[str, Any], *, best: bool, rank: bool
) -> list[Models]:
    if not rank:
        if others:
            return find_all([model, *others], flags, best=best)
        return [find_models(model, flags, best=best)]
    if best or others or not isinstance(run := find(model, flags), RunFolder):
        raise ConfigError(
            "--rank compares all of a run's models. Name a run alone, without --best."
        )
    # Newest first, since the first of equal scores wins and more training is the safer bet.
    rivals = saved_models(run, _MOST_RANKED)[::-1]
    rivals[:2] = sorted(rivals[:2], key=lambda each: each.name == "best")  # it may be much older
    return rivals


def _winner(session: Session, rivals: Sequence[Models], run: Player) -> Models:
    session.restart(other_episodes=True)
    for index, each in enumerate(rivals):
        played = session.play("ranking", each)
        if not index:
            _require_one_side(played, f"Rank them with: tiltyard match {run}")
    rewards = [*map(_mean_reward, session.rounds["ranking"])]
    return rivals[rewards.index(max(rewards))]


def _compare(session: Session, usual: Round, players: Sequence[Models]) -> None:
    if len(players) > 1:
        _require_one_side(usual, "Compare them with tiltyard match.")
    for each in players[1:]:
        logger.info("Playing %s.", each.name)
        session.restart()
        session.play("comparisons", each)


def _require_one_side(played: Round, advice: str) -> None:
    """Behaviors in different teams may yet work together, so those only get a warning."""
    teams = [set(each.team_rewards) for each in played.scores()]
    advice = f"rewards do not show which model is better. {advice}"
    if any(len(each) > 1 for each in teams):
        raise ConfigError(f"In this game a model plays against itself, so its {advice}")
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


def _summarize(session: Session, is_whole: bool) -> Evaluation:
    def scores(played: Sequence[Round]) -> tuple[Score, ...]:
        return tuple(score for each in played for score in each.scores())

    rounds = session.rounds
    rewards = [reward for each in rounds["scores"] for reward in each.rewards]
    is_whole &= all(each.samples.is_complete for kind in rounds.values() for each in kind)
    return Evaluation(
        mean_reward=mean(rewards),
        episodes=len(rewards),
        partial=not is_whole,
        seed=session.setup.seed,
        scores=scores(rounds["scores"]),
        time_scale_p_value=chance_of_differing(rounds["scores"]),
        max_decisions=session.max_decisions,
        baseline=scores(rounds["baseline"]),
        ranking=scores(sorted(rounds["ranking"], key=_mean_reward, reverse=True)),
        sweep=scores(rounds["sweep"]),
        comparisons=tuple(_comparisons(rounds["scores"], rounds["comparisons"])),
    )


def _comparisons(first: Sequence[Round], others: Sequence[Round]) -> Iterator[Comparison]:
    by_time_scale = {each.time_scale: each.samples for each in first}
    for other in others:
        for score in other.scores():
            if usual := by_time_scale[other.time_scale].get(score.behavior):
                gap, interval = difference(usual, other.samples[score.behavior])
                yield Comparison(score=score, difference=gap, interval=interval)


def _mean_reward(played: Round) -> float:
    return -math.inf if (value := mean(played.rewards)) is None else value
