"""`tiltyard evaluate`: play an exported model, and say how well it does."""

import json
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from dataclasses import asdict

import tiltyard
from tiltyard.cli.playing import (
    add_playing_arguments,
    add_scoring_arguments,
    playing_options,
    printing_to_stderr,
)
from tiltyard.experiments.wording import aligned, as_score, span
from tiltyard.playback.scores import Evaluation, Score
from tiltyard.playback.uncertainty import FEWEST_CLUSTERS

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
    add("--rank", action="store_true", help="find a run's best saved model, and score it afresh")
    add("--baseline", action="store_true", help="also score acting at random")
    add(
        "--sweep",
        type=_swept,
        action="append",
        default=[],
        metavar="NAME=A,B,C",
        help="also score each of these values of an environment parameter",
    )
    add_scoring_arguments(parser)


def run(args: Namespace) -> int:
    from tiltyard.console import printable  # here, so that --help does not load rich

    with printing_to_stderr():
        own = {name: getattr(args, name) for name in ("video", "rank", "baseline", "max_decisions")}
        result = tiltyard.evaluate(
            args.model, sweep=dict(args.sweep), **own, **playing_options(args)
        )
    if args.json:
        text = json.dumps(asdict(result), indent=2, default=str)
    else:
        text = printable("\n".join(_lines(result)))
    print(text)
    return 0


def _swept(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        if name:
            return name, [float(each) for each in values.split(",")]
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a name and numbers, as in mass=0.5,1,2")


def _lines(result: Evaluation) -> Iterator[str]:
    if result.ranking:
        yield "The run's models, best first. The first is then played on new episodes."
        yield _table("Model", [(each.model.name, each, "") for each in result.ranking])
    baselines = {(each.behavior, each.time_scale): each for each in result.baseline}
    for score in result.scores:
        speed = "" if score.time_scale is None else f" at time scale {score.time_scale:g}"
        yield f"{score.behavior}{speed}, played by {score.model}"
        yield from (f"  {label:<16}{text}" for label, text in _facts(score, result))
        if (blind := baselines.get((score.behavior, score.time_scale))) is not None:
            within = f" ({span(blind.interval)})" * bool(blind.interval)
            yield f"  {'At random':<16}{as_score(blind.mean_reward)}{within}"
        if score.stats:
            yield "  The game's statistics"
            yield from (f"    {name}: {value:.4g}" for name, value in score.stats.items())
    for name in dict.fromkeys(name for each in result.sweep for name in each.parameters):
        swept = [each for each in result.sweep if name in each.parameters]
        yield f"With other values of {name}"
        yield _table(name, [(f"{x.parameters[name]:g}", x, _verdict(x, swept)) for x in swept])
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


def _table(title: str, rows: list[tuple[str, Score, str]]) -> str:
    header = (title, "Behavior", "Mean reward", "95% interval", "")
    cells = [
        (k, x.behavior, as_score(x.mean_reward), span(x.interval), note) for k, x, note in rows
    ]
    return aligned([header, *cells])


def _verdict(score: Score, swept: list[Score]) -> str:
    """With no interval, its episodes all scored the same or were too few, so the mean stands in."""
    own, *others = (
        each.interval or (each.mean_reward or 0.0,) * 2
        for each in (score, *swept)
        if each.behavior == score.behavior
    )
    is_worse = score.episodes >= FEWEST_CLUSTERS and own[1] < max(low for low, _ in others)
    return "clearly worse than the best" * is_worse


def _facts(score: Score, result: Evaluation) -> Iterator[tuple[str, str]]:
    yield "Episodes", str(score.episodes)
    if score.mean_reward is not None:
        decimals = _decimals(score)
        yield "Mean reward", f"{score.mean_reward:.{decimals}f}"
        if score.interval:
            yield "95% interval", " to ".join(f"{end:.{decimals}f}" for end in score.interval)
        elif not result.partial:
            yield "95% interval", "none: the episodes are too few, or all scored the same"
        if len(score.team_rewards) > 1:
            for team, reward in score.team_rewards.items():
                yield f"Team {team}", f"{reward:.{decimals}f}"
        yield "Mean length", f"{score.mean_length:.1f} decisions"
    if score.capped:
        cut = f"cut at {result.max_decisions:,} decisions, and count with their reward by then"
        yield "Did not end", f"{score.capped} were {cut}. See --max-decisions"
    if score.unfinished:
        yield "Unfinished", f"{score.unfinished}, with {score.unfinished_reward:.3f} each so far"


def _decimals(score: Score) -> int:
    """The number of decimals that shows two digits of the interval's width."""
    width = score.interval[1] - score.interval[0] if score.interval else 0
    return min(max(1 - math.floor(math.log10(width)), 0), 8) if width > 0 else 3
