"""`tiltyard evaluate`: play an exported model, and say how well it does."""

import json
import math
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict

import tiltyard
from tiltyard.cli.playing import add_playing_arguments, playing_options
from tiltyard.playback.scores import Evaluation, Score

_NOISE = 0.05  # the p-value from which a difference is put down to chance


def add_arguments(parser: ArgumentParser) -> None:
    add_playing_arguments(parser, episodes=100, own="time_scale")
    add = parser.add_argument
    add(
        "--time-scale",
        type=float,
        nargs="+",
        action="extend",
        metavar="FACTOR",
        help="a Unity game's speed; give several to see whether they score differently",
    )
    add("--video", metavar="FILE.gif", help="also save an animation of the first episodes")
    add("--json", action="store_true", help="print JSON, and nothing else on standard output")


def run(args: Namespace) -> int:
    from tiltyard.console import printable  # here, so that --help does not load rich

    with _printing_to_stderr():
        result = tiltyard.evaluate(args.model, video=args.video, **playing_options(args))
    if args.json:
        text = json.dumps(asdict(result), indent=2, default=str)
    else:
        text = printable("\n".join(_lines(result)))
    print(text)
    return 0


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Send whatever a game prints to stderr, from this process or from a child process."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _lines(result: Evaluation) -> Iterator[str]:
    for score in result.scores:
        speed = "" if score.time_scale is None else f" at time scale {score.time_scale:g}"
        yield f"{score.behavior}{speed}, played by {score.model}"
        yield from (f"  {label:<16}{text}" for label, text in _facts(score, result.partial))
    if (chance := result.time_scale_p_value) is not None:
        if chance < _NOISE:
            yield f"The time scales differ beyond noise (p = {chance:.2g})."
            yield "Look for logic in Update that belongs in FixedUpdate, or train at a lower scale."
        else:
            yield f"The time scales do not differ beyond noise (p = {chance:.2g})."
            yield "A smaller difference may still show with more --episodes."
    if not result.scores:
        yield "Partial: stopped before any agent played."
    elif result.partial:
        yield "Partial: not every episode was played to its end, which favours short ones."
    yield f"Seed: {result.seed}"


def _facts(score: Score, partial: bool) -> Iterator[tuple[str, str]]:
    yield "Episodes", str(score.episodes)
    if score.mean_reward is not None:
        decimals = _decimals(score)
        yield "Mean reward", f"{score.mean_reward:.{decimals}f}"
        if score.interval:
            yield "95% interval", " to ".join(f"{end:.{decimals}f}" for end in score.interval)
        elif not partial:
            yield "95% interval", "none: the episodes are too few, or all scored the same"
        if len(score.team_rewards) > 1:
            for team, reward in score.team_rewards.items():
                yield f"Team {team}", f"{reward:.{decimals}f}"
        yield "Mean length", f"{score.mean_length:.1f} decisions"
    if score.unfinished:
        yield "Unfinished", f"{score.unfinished}, with {score.unfinished_reward:.3f} each so far"


def _decimals(score: Score) -> int:
    """The number of decimals that shows two digits of the interval's width."""
    width = score.interval[1] - score.interval[0] if score.interval else 0
    return min(max(1 - math.floor(math.log10(width)), 0), 8) if width > 0 else 3
