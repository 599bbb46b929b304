"""`tiltyard evaluate`: play an exported model, and say how well it does."""

import json
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

import tiltyard
from tiltyard.cli.playing import (
    add_playing_arguments,
    add_scoring_arguments,
    playing_options,
    printing_to_stderr,
)
from tiltyard.experiments.wording import aligned, as_score, span
from tiltyard.playback.scores import Evaluation, Score
from tiltyard.playback.uncertainty import FEWEST_CLUSTERS, NOISE


class _Side(NamedTuple):
    """A behavior's result or, if it has several teams, one team's. Their mean would hide a gap."""

    name: str
    mean_reward: float | None
    interval: tuple[float, float] | None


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
        sweep: dict[str, list[float]] = {}
        for name, values in args.sweep:
            sweep.setdefault(name, []).extend(values)
        result = tiltyard.evaluate(args.model, sweep=sweep, **own, **playing_options(args))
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
            return name.strip(), [float(each) for each in values.split(",")]
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a name and numbers, as in mass=0.5,1,2")


def _lines(result: Evaluation) -> Iterator[str]:
    if result.ranking:
        yield "The run's models, best first. The first is then played on new episodes."
        yield _table(
            "Model",
            [(each.model.name, side, "") for each in result.ranking for side in _sides(each)],
        )
    baselines = {(each.behavior, each.time_scale): each for each in result.baseline}
    for score in result.scores:
        speed = "" if score.time_scale is None else f" at time scale {score.time_scale:g}"
        yield f"{score.behavior}{speed}, played by {score.model}"
        yield from (f"  {label:<16}{text}" for label, text in _facts(score, result))
        if (blind := baselines.get((score.behavior, score.time_scale))) is not None:
            for side in _sides(blind):
                within = f" ({span(side.interval)})" * bool(side.interval)
                team = side.name.removeprefix(blind.behavior)
                yield f"  {'At random':<16}{as_score(side.mean_reward)}{within}{team}"
        if score.stats:
            yield "  The game's statistics"
            yield from (f"    {name}: {value:.4g}" for name, value in score.stats.items())
    for name in dict.fromkeys(name for each in result.sweep for name in each.parameters):
        swept = [each for each in result.sweep if name in each.parameters]
        yield f"With other values of {name}"
        yield _table(name, list(_sweep_rows(name, swept)))
    if (chance := result.time_scale_p_value) is not None:
        if chance < NOISE:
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


def _sides(score: Score) -> list[_Side]:
    if len(score.team_rewards) < 2:
        return [_Side(score.behavior, score.mean_reward, score.interval)]
    return [
        _Side(f"{score.behavior}, team {team}", reward, score.team_intervals[team])
        for team, reward in score.team_rewards.items()
    ]


def _table(title: str, rows: list[tuple[str, _Side, str]]) -> str:
    header = (title, "Behavior", "Mean reward", "95% interval", "")
    cells = [(k, x.name, as_score(x.mean_reward), span(x.interval), note) for k, x, note in rows]
    return aligned([header, *cells])


def _sweep_rows(name: str, swept: list[Score]) -> Iterator[tuple[str, _Side, str]]:
    def bounds(side: _Side) -> tuple[float, float]:
        """With no interval, its episodes were all alike or too few, so the mean stands in."""
        return side.interval or (side.mean_reward or 0.0,) * 2

    everyone = [side for score in swept for side in _sides(score)]
    for score in swept:
        for side in (sides := _sides(score)):
            best = max(bounds(each)[0] for each in everyone if each.name == side.name)
            is_worse = score.episodes >= FEWEST_CLUSTERS * len(sides) and bounds(side)[1] < best
            yield f"{score.parameters[name]:g}", side, "clearly worse than the best" * is_worse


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
    if score.action_change_rate is not None:
        yield "Action changes", f"on {score.action_change_rate:.1%} of decisions"
    if score.action_jump is not None:
        yield "Action jump", f"{score.action_jump:.3f} on average, in a range of -1 to 1"
    if score.capped:
        cut = f"cut at {result.max_decisions:,} decisions, and count with their reward by then"
        yield "Did not end", f"{score.capped} were {cut}. See --max-decisions"
    if score.unfinished:
        yield "Unfinished", f"{score.unfinished}, with {score.unfinished_reward:.3f} each so far"


def _decimals(score: Score) -> int:
    """The number of decimals that shows two digits of the interval's width."""
    width = score.interval[1] - score.interval[0] if score.interval else 0
    return min(max(1 - math.floor(math.log10(width)), 0), 8) if width > 0 else 3
