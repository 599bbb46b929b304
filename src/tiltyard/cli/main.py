"""The `tiltyard` command."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

from tiltyard.cli.output import guarding_output
from tiltyard.cli.running import run_command
from tiltyard.version import __version__

# Each is a module with `add_arguments` and `run`.
_COMMANDS = {
    "demo": "train a built-in game in under a minute",
    "train": "train a Unity game or another environment",
    "watch": "see a run's newest policy play, with a live page of its curves",
    "status": "say how runs are getting on",
    "save": "have a running run write a checkpoint and a model now",
    "stop": "have a running run save and end",
    "set": "change a running run's budget, lesson or environment parameters",
    "search": "tune settings by grid, random or Bayesian search",
    "evaluate": "play an exported model, and say how well it does",
    "match": "play models against each other, or rate them in a tournament",
    "playtest": "look for bugs in a game, with a trained agent that also explores",
    "diagnose": "say what keeps a run from learning",
    "report": "write one HTML page about runs, seeds or a search",
    "analytics": "summarise what the runs in a results folder have trained",
    "export": "write the .onnx model of a checkpoint, Tiltyard's or ML-Agents'",
    "check": "validate a config, and print the settings that training would use",
    "upgrade-config": "rewrite an old ML-Agents config in today's format",
    "record": "play a trained model, and save its episodes as a .demo file",
    "inspect": "describe a .demo file, an .onnx model or a checkpoint",
    "player": "serve an environment to any ML-Agents trainer, as a Unity build would",
}


@guarding_output
def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = ArgumentParser(
        prog="tiltyard", description="A fast reinforcement-learning trainer for games."
    )
    parser.add_argument("--version", action="version", version=f"tiltyard {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name in words[:2]:  # so that no command waits for another's imports
            home = "cli" if name == "player" else "cli.commands"  # it is a program of its own too
            module = import_module(f"tiltyard.{home}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    return run_command(args.run, args)
