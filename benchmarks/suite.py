"""Trains `auto` with no settings on games like real ones, and judges the models that it exports.

No game has a budget or a hint: `auto` decides when to stop. benchmarks/README.md has the method.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness.command_line import BUILD, count
from harness.reports import Report
from harness.suite import table
from harness.suite.catalog import GAMES, GROUPS
from harness.suite.runner import Runner, TrialFailed
from harness.suite.trial import Result, Trial
from harness.workload import BENCHMARKS
from ruamel.yaml import YAML, YAMLError


def mapping(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := YAML(typ="safe").load(text), dict):
            return value
    except YAMLError:
        pass
    raise argparse.ArgumentTypeError(f"must be YAML such as '{{key: value}}', not {text!r}")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    groups = "; ".join(f"{name}: {' '.join(games)}" for name, games in GROUPS.items())
    add("games", nargs="*", metavar="GAME", help=f"games or groups (default: all). {groups}")
    add("--seeds", type=count, default=3, metavar="N", help="runs of each game (default: 3)")
    add("--first-seed", type=count, default=1, metavar="N", help="default: 1")
    add("--jobs", type=count, default=1, metavar="N", help="runs at a time (default: 1)")
    add("--steps", type=count, metavar="N", help="give every run this budget")
    add("--stop-at", type=count, metavar="N", help="end a run there, without telling auto")
    add("--points", type=int, choices=range(100), default=4, metavar="N", help="checkpoints judged")
    add("--settings", type=mapping, default={}, metavar="YAML", help="for the behavior")
    add("--config", type=mapping, default={}, metavar="YAML", help="a config's other sections")
    add("--served", action="store_true", help="run a scene in a player of its own")
    add("--device", default="cpu", help="for torch (default: cpu)")
    add("--source", type=Path, default=BENCHMARKS.parent / "src", help="the folder with tiltyard/")
    add("--cache", type=Path, default=BUILD / "suite", help="default: build/suite")
    add("--json", type=Path, default=BUILD / "suite.json", help="default: build/suite.json")
    args = parser.parse_intermixed_args()

    names = [game for name in args.games or ["all"] for game in GROUPS.get(name, [name])]
    args.games = list(dict.fromkeys(names))
    for name in args.games:
        if name not in GAMES:
            parser.error(f"there is no game {name!r}; choose from {', '.join([*GAMES, *GROUPS])}")
        if (module := GAMES[name].needs) and not find_spec(module):
            parser.error(f"{name} needs {module}; install benchmarks/requirements.txt with pip")
        if args.served and not GAMES[name].env.startswith("game:"):
            parser.error(f"--served is for the scenes, and {name} is not one")
    if not (args.source / "tiltyard").is_dir():
        parser.error(f"--source must be a folder that holds tiltyard/, and {args.source} does not")
    if args.settings:
        args.config["default_settings"] = args.config.get("default_settings", {}) | args.settings
    return args


def attempt(runner: Runner, trial: Trial) -> Result | None:
    try:
        result = runner.result(trial)
    except TrialFailed as error:
        print(f"{trial.game}, seed {trial.seed}, failed: {error}", file=sys.stderr)
        return None
    line = f"{trial.game}, seed {trial.seed}, {result.seconds:.0f} s: {table.curve(result)}"
    print(line, file=sys.stderr)
    return result


def main() -> int:
    args = parse()
    report, seeds = Report(args.json), range(args.first_seed, args.first_seed + args.seeds)
    names = ("steps", "stop_at", "points", "served", "device", "config")
    options = {name: getattr(args, name) for name in names}
    with tempfile.TemporaryDirectory(prefix="suite-") as scratch:
        runner = Runner(args.source, Path(scratch), args.cache.absolute())
        pool = ThreadPoolExecutor(args.jobs)
        try:
            trials = [Trial(game, seed, **options) for game in args.games for seed in seeds]
            outcomes = zip(trials, pool.map(lambda x: attempt(runner, x), trials), strict=True)
            for game in args.games:
                runs = [next(outcomes) for _ in seeds]
                results = {trial.seed: result for trial, result in runs if result}
                faults = [f"seed {seed} failed" for seed in seeds if seed not in results]
                folders = [str(runner.folder(trial)) for trial, _ in runs]
                figures = {"game": game, "source": runner.version, "runs": results, **options}
                rows = (
                    [{"Failed": game, "Why": ", ".join(faults)}]
                    if faults
                    else table.rows(game, results)
                )
                report.add(figures | {"folders": folders}, faults, *rows)
        finally:
            pool.shutdown(cancel_futures=True)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
