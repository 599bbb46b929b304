"""`tiltyard match`: play models against each other."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict

import tiltyard
from tiltyard.cli.flags import typed_flags
from tiltyard.cli.playing import (
    add_episode_arguments,
    add_game_arguments,
    add_scoring_arguments,
    printing_to_stderr,
)
from tiltyard.console import printable
from tiltyard.experiments.wording import aligned
from tiltyard.playback.matches.results import MatchResult, Pairing

_MOST_CYCLES = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "players",
        nargs="+",
        metavar="PLAYER",
        help="a run, an .onnx file, a checkpoint, MODULE:FUNCTION or random. One run stands "
        "for its saved models",
    )
    add_episode_arguments(parser, episodes=100)
    add_scoring_arguments(parser)
    add_game_arguments(parser)


def run(args: Namespace) -> int:
    own = {name: getattr(args, name) for name in ("episodes", "best", "editor", "max_decisions")}
    with printing_to_stderr():
        result = tiltyard.match(*args.players, **own, **typed_flags(args))
    text = printable("\n".join(_lines(result, args.max_decisions)))
    print(json.dumps(asdict(result), indent=2) if args.json else text)
    return 0


def _lines(result: MatchResult, cap: int) -> Iterator[str]:
    if len(result.ratings) > 2:
        yield from _tournament(result)
    elif result.pairings:
        yield from _match(result.pairings[0])
    if not all(each.swapped for each in result.pairings):
        yield "Sides were not always swapped, since some models fit only one."
    if result.pairings and not any(each.wins or each.losses for each in result.pairings):
        yield "Nobody won. A game goes to the side that is paid for winning, or has more points."
    if result.capped:
        yield f"{result.capped} games were cut at {cap:,} decisions. See --max-decisions."
    if result.partial:
        yield "Partial: not every game was played to its end."
    yield f"Seed: {result.seed}"


def _match(games: Pairing) -> Iterator[str]:
    low, high = games.interval
    yield f"{games.player} against {games.opponent}"
    yield f"  Won {games.wins}, lost {games.losses}, drew {games.draws}"
    if games.score is not None:
        yield f"  {games.score:.1%} of the points (95% interval: {low:.1%} to {high:.1%})"
    if low > 0.5 or high < 0.5:
        yield f"{games.player if low > 0.5 else games.opponent} is the stronger."
    else:
        yield "Neither is clearly stronger. More --episodes would show a smaller difference."


def _tournament(result: MatchResult) -> Iterator[str]:
    names = [each.player for each in result.ratings]
    rows = [("", "Player", "Rating", "95% interval", *(str(i + 1) for i in range(len(names))))]
    for place, each in enumerate(result.ratings, 1):
        scores = (result.score_of(each.player, other) for other in names)
        cells = ("-" if score is None else f"{score:.0%}" for score in scores)
        interval = "{:.0f} to {:.0f}".format(*each.interval)
        rows.append((str(place), each.player, f"{each.rating:.0f}", interval, *cells))
    yield aligned(rows)
    yield "Each cell is the share of the points that its row's player took from its column's."
    for first, second, third in result.cycles[:_MOST_CYCLES]:
        yield f"A cycle: {first} beats {second}, which beats {third}, which beats {first}."
