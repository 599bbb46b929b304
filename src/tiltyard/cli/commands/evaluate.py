"""`tiltyard evaluate`: play an exported model, and say how well it does."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict

import tiltyard
from tiltyard.cli.evaluation_text import lines
from tiltyard.cli.playing import (
    add_playing_arguments,
    add_scoring_arguments,
    playing_options,
    printing_to_stderr,
)

_NOT_MET = 3  # the exit status
_OWN = ("video", "rank", "baseline", "worst", "output", "sensors", "without", "require")


def add_arguments(parser: ArgumentParser) -> None:
    add_playing_arguments(parser, episodes=100, own="time_scale")
    add = parser.add_argument
    add("others", nargs="*", metavar="OTHER", help="models to compare it with, on the same seeds")
    add(
        "--require",
        action="append",
        default=[],
        metavar="CONDITION",
        help='such as "mean_reward>=4.5"; the exit status is 3 if one is not met',
    )
    add("--worst", type=int, metavar="N", help="list, save and film the N worst episodes")
    add("-o", "--output", metavar="DIR", help="the folder for those (default: worst-episodes)")
    add("--sensors", action="store_true", help="say how far the score falls without each sensor")
    add(
        "--without",
        action="append",
        default=[],
        metavar="SENSORS",
        help="the same for just these, such as rays,camera or observation[0:3]",
    )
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
    try:
        return _evaluate(args)
    except KeyboardInterrupt:  # before there was any result, as when a CI job runs out of time
        return _NOT_MET if args.require else 0


def _evaluate(args: Namespace) -> int:
    from tiltyard.console import printable  # here, so that --help does not load rich

    # A build would ignore it, and the check could never fail.
    if any(word.partition("=")[0] == "--require" for word in args.env_args or ()):
        raise tiltyard.ConfigError(
            "--env-args takes the rest of the line. Put --require before it."
        )
    with printing_to_stderr():
        own = {name: getattr(args, name) for name in (*_OWN, "max_decisions")}
        sweep: dict[str, list[float]] = {}
        for name, values in args.sweep:
            sweep.setdefault(name, []).extend(values)
        result = tiltyard.evaluate(
            args.model, *args.others, sweep=sweep, **own, **playing_options(args)
        )
    if args.json:
        text = json.dumps(asdict(result), indent=2, default=str)
    else:
        text = printable("\n".join(lines(result)))
    print(text)
    return 0 if result.passed else _NOT_MET


def _swept(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        if name:
            return name.strip(), [float(each) for each in values.split(",")]
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a name and numbers, as in mass=0.5,1,2")
