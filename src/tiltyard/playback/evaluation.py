"""Scoring exported models by playing them."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Real
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tiltyard.console import Terminal, console, printable
from tiltyard.envs.environment import Environment, GameClosed
from tiltyard.envs.opening import GymSource
from tiltyard.errors import ConfigError
from tiltyard.playback.playing import PolicyFor, require_episodes
from tiltyard.playback.samples import Sample, Samples
from tiltyard.playback.scores import Evaluation, Score
from tiltyard.playback.setup import PlaySetup
from tiltyard.playback.uncertainty import Clusters, chance_of_difference, mean_interval
from tiltyard.playback.video import Video
from tiltyard.training.monitors.progress import live_display

logger = logging.getLogger(__name__)


def evaluate(
    model: str | PathLike[str],
    *,
    env: "str | PathLike[str] | GymSource | None" = None,
    editor: bool = False,
    episodes: int = 100,
    behavior: str | None = None,
    best: bool = False,
    deterministic: bool = False,
    time_scale: float | Sequence[float] | None = None,
    video: str | PathLike[str] | None = None,
    quiet: bool = False,
    **flags: Any,
) -> Evaluation:
    """Play an exported model and score it, as `tiltyard evaluate` does. Changes nothing in a run.

    `model` is an `.onnx` file, or a run's folder or id. `env`, `quiet` and `flags` are as for
    `train`, and default to the run's own game; `editor` waits for Unity's Editor instead. Each
    behavior, or just `behavior`, plays `episodes` episodes at each time scale. `video` names a GIF
    to write. If the game is closed or Ctrl-C is pressed, the result is `partial`.
    """
    require_episodes(episodes)
    with console(bool(flags.get("debug")), quiet=quiet) as terminal:
        setup = PlaySetup(model, env, flags, editor=editor, best=best, deterministic=deterministic)
        rounds = {scale: Samples(episodes, behavior) for scale in _time_scales(time_scale, setup)}
        clip = recording = None if video is None else Video(Path(video))
        with suppress(GameClosed, KeyboardInterrupt):
            for scale, samples in rounds.items():
                if len(rounds) > 1:
                    logger.info("Starting the game at time scale %g.", scale)
                with (
                    setup.opened(time_scale=scale, rendering=bool(recording)) as (game, policy_for),
                    _showing_progress(terminal, samples),
                ):
                    on_tick = recording.add_frames if recording else None
                    samples.fill(game, policy_for, unplayed=setup.unplayed, on_tick=on_tick)
                recording = None
        if clip:
            clip.save()
    return _summarize(rounds, setup)


def play(environment: Environment, policy_for: PolicyFor, episodes: int) -> dict[str, list[float]]:
    """Each behavior's rewards, its group's included, in that many episodes."""
    samples = Samples(episodes)
    samples.fill(environment, policy_for)
    return {name: [each.reward for each in sample.finished] for name, sample in samples.items()}


def _time_scales(given: float | Sequence[float] | None, setup: PlaySetup) -> Sequence[float | None]:
    if given is None:
        return [setup.time_scale]
    scales = list(given) if isinstance(given, Sequence) else [given]
    if not scales or not all(isinstance(each, Real) and 0 < each < math.inf for each in scales):
        raise ConfigError(f"--time-scale takes one or more numbers above 0, not {given}.")
    if setup.time_scale is None:
        logger.warning("Only Unity games have a time scale, so --time-scale is ignored.")
        return [None]
    return [float(each) for each in scales]


@contextmanager
def _showing_progress(terminal: Terminal | None, samples: Samples) -> Iterator[None]:
    def table() -> Table:
        grid = Table.grid(padding=(0, 2))
        for name, sample in list(samples.items()):  # a copy, since another thread draws this
            done, playing = len(sample.finished), list(sample.playing.values())
            longest = max((each.length for each in playing), default=0)
            grid.add_row(
                Text(printable(name), "bold"),
                ProgressBar(total=sample.size, completed=done, width=12),
                f"{done} of {sample.size} episodes",
                f"{len(playing)} under way, for up to {longest:,} decisions" if playing else "",
            )
        return grid

    with live_display(terminal, table):
        yield


def _summarize(rounds: Mapping[float | None, Samples], setup: PlaySetup) -> Evaluation:
    played = [(scale, *each) for scale, samples in rounds.items() for each in samples.items()]
    rewards = [episode.reward for *_, sample in played for episode in sample.finished]
    return Evaluation(
        mean_reward=_mean(rewards),
        episodes=len(rewards),
        partial=not all(samples.is_complete for samples in rounds.values()),
        seed=setup.seed,
        scores=tuple(_score(name, setup.files[name], scale, each) for scale, name, each in played),
        time_scale_p_value=_compare(list(rounds.values())),
    )


def _score(behavior: str, model: Path, time_scale: float | None, sample: Sample) -> Score:
    teams = sample.rewards_by(lambda episode: episode.team)
    return Score(
        behavior=behavior,
        model=model,
        time_scale=time_scale,
        episodes=len(sample.finished),
        mean_reward=_mean([each.reward for each in sample.finished]),
        # A sample that was cut short lacks its long episodes, which no interval makes up for.
        interval=mean_interval(_clusters(sample)) if sample.is_complete else None,
        mean_length=_mean([each.length for each in sample.finished]),
        team_rewards={team: fmean(teams[team]) for team in sorted(teams)},
        unfinished=len(sample.playing),
        unfinished_reward=_mean([each.reward for each in sample.playing.values()]),
    )


def _compare(rounds: Sequence[Samples]) -> float | None:
    """The p-value for a difference between time scales, corrected for the number of behaviors."""
    by_behavior: dict[str, list[Clusters]] = {}
    for samples in rounds:
        for name, sample in samples.items():
            if sample.is_complete:
                by_behavior.setdefault(name, []).append(_clusters(sample))
    comparable = [each for each in by_behavior.values() if len(each) == len(rounds) > 1]
    if not comparable:
        return None
    return min(1.0, len(comparable) * min(map(chance_of_difference, comparable)))


def _clusters(sample: Sample) -> Clusters:
    return list(sample.rewards_by(lambda episode: episode.cluster).values())


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
