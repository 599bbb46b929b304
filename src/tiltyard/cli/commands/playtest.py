"""`tiltyard playtest`: look for bugs in a game by playing it."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import tiltyard
from tiltyard.cli.flags import typed_flags
from tiltyard.cli.playing import add_game_arguments, printing_to_stderr

_REPLAYED = {
    True: "A replay reproduced it",
    False: "A replay did not reproduce it",
    None: "It was not replayed",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="RUN", help="a run's id or folder, an .onnx file or a checkpoint")
    add("--time-limit", metavar="TIME", help="how long it may take, as in 10m (default: 60s)")
    add(
        "--map",
        nargs=2,
        default=(),
        metavar=("X", "Y"),
        help="the two observed values to draw the map over, by number or as SENSOR:NUMBER",
    )
    add("-o", "--output", metavar="FILE", help="the page (default: playtest.html in the run)")
    add("--replay", metavar="FILE", help="only replay this finding of an earlier play-test")
    add("--best", action="store_true", help="play the run's best models instead of its last")
    add("--json", action="store_true", help="print JSON, and nothing else on standard output")
    add_game_arguments(parser, "editor", "num_envs", *_FOR_RESTARTS)


_FOR_RESTARTS = ("max_lifetime_restarts", "restarts_rate_limit_n", "restarts_rate_limit_period_s")


def run(args: Namespace) -> int:
    from tiltyard.console import printable  # here, so that --help does not load rich

    own = {name: getattr(args, name) for name in ("map", "output", "replay", "best")}
    with printing_to_stderr():
        result = tiltyard.playtest(args.model, **own, **typed_flags(args))
    if args.json:
        print(json.dumps(result, default=lambda x: str(x) if isinstance(x, Path) else vars(x)))
    else:
        print(printable("\n".join(_lines(result))))
    return 0


def _lines(result: "tiltyard.Playtest") -> Iterator[str]:
    from tiltyard.wording import counted, duration, number

    for each in result.findings:
        title = f"{each.behavior}: {each.message} [{each.kind}]"
        if result.page is None and each.reproduced is False:
            yield f"{_REPLAYED[False]}. The finding was:\n  {title}"
            continue
        yield title
        if result.page is None:
            yield from (f"  {line}" for line in each.details.splitlines())
            yield f"  {_REPLAYED[each.reproduced]}."
        else:
            place = " and ".join(f"{name} = {number(x)}" for name, x in each.place.items())
            yield f"  Seen {counted(each.count, 'time')}{f', once at {place}' * bool(place)}."
            yield f"  {_REPLAYED[each.reproduced]}: {each.replay}"
        if each.clip:
            yield f"  Clip: {each.clip}"
        yield ""
    if result.page:
        yield from result.unchecked
        found = counted(len(result.findings), "finding") if result.findings else "No finding"
        played = f"{counted(result.steps, 'step')} and {duration(result.seconds)}"
        yield f"{found} in {played}. The page, with a map, is {result.page}."
