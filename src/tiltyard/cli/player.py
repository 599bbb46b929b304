"""`tiltyard player`: serve an environment to any ML-Agents trainer, as a Unity build would."""

import argparse
import json
import logging
import math
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

from tiltyard.cli.output import guarding_output
from tiltyard.envs.unity.protocol.schema import EDITOR_PORT
from tiltyard.errors import ConfigError, TiltyardError

DESCRIPTION = "Serve an environment to any ML-Agents trainer, as a Unity build would."
_LOG_FORMAT = "[%(levelname)s] %(message)s"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", help="game:NAME, gym:ID or pettingzoo:MODULE")
    # A subcommand cannot mix flags and positionals freely, so `run` parses the rest again.
    parser.add_argument(
        "rest", nargs=argparse.REMAINDER, metavar="KEY=VALUE", help="the environment's options"
    )
    _add_flags(parser)


def _add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--mlagents-port",
        type=_port,
        default=EDITOR_PORT,
        metavar="PORT",
        help="where the trainer listens (default: %(default)s, as for the Editor)",
    )
    add("-logFile", "-logfile", dest="log_file", metavar="FILE", help="also write the log here")
    add("-batchmode", "-nographics", action="store_true", help="ignored: nothing is drawn")
    add(
        "--step-delay",
        type=_seconds,
        default=0.0,
        metavar="SECONDS",
        help="wait this long in every step, like a slower game",
    )
    add(
        "--timing",
        metavar="FILE",
        help="write JSON with the agent steps and seconds from the first answer to the last",
    )


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 65536):
        raise argparse.ArgumentTypeError(f"must be a port from 1 to 65535, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number of seconds, 0 or more, not {text!r}")


def run(args: argparse.Namespace) -> int:
    # Imported late, so that `--help` is instant.
    from tiltyard.envs.local import open_local
    from tiltyard.envs.unity.player.serving import serve

    rest = argparse.ArgumentParser(prog="tiltyard player", description=DESCRIPTION)
    rest.add_argument("options", nargs="*", metavar="KEY=VALUE")
    _add_flags(rest)
    args = rest.parse_intermixed_args(args.rest, args)

    with _logging_to(args.log_file):
        # The seed comes from the trainer, but a mistyped name should fail without involving it.
        open_local(args.env, args.options).close()
        timing = serve(
            lambda seed, areas: open_local(args.env, args.options, copies=areas, seed=seed),
            port=args.mlagents_port,
            step_delay=args.step_delay,
        )
        if args.timing:
            with _create(args.timing) as file:
                json.dump(asdict(timing), file)
    return 0


def _create(name: str) -> TextIO:
    try:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        return Path(name).open("w", encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {name}: {error.strerror}. Choose another file.") from error


@contextmanager
def _logging_to(name: str | None) -> Iterator[None]:
    """Also log to the file `name`, errors included, since trainers discard a player's output."""
    if name is None or name == "-":  # Unity's spelling of "no file"
        yield
        return
    with _create(name) as file:
        handler = logging.StreamHandler(file)
        handler.setFormatter(logging.Formatter(_LOG_FORMAT))
        logging.root.addHandler(handler)
        try:
            yield
        except TiltyardError as error:
            print(f"[ERROR] {error}", file=file)
            raise
        except Exception:
            traceback.print_exc(file=file)
            raise
        finally:
            logging.root.removeHandler(handler)


@guarding_output
def main() -> int:
    """The `tiltyard-player` program, which a trainer can be given as its `--env`."""
    parser = argparse.ArgumentParser(prog="tiltyard-player", description=DESCRIPTION)
    add_arguments(parser)
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format=_LOG_FORMAT)
    try:
        return run(args)
    except TiltyardError as error:
        print(f"[ERROR] {error}", file=sys.stderr)
        return 1
