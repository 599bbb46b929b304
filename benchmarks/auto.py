"""Checks `trainer_type: auto`: its returns, every game without tuning, and races by the clock.

The exit status is 1 if a target is missed. benchmarks/README.md has the method.
"""

import sys
import warnings
from collections.abc import Collection
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import fast_peers
import sb3
import upstream
from harness.auto import games, races, returns
from harness.command_line import Parser
from harness.reports import Report
from harness.runs import Trainer
from harness.workload import Workload

GROUPS = returns.GROUPS | {
    "games": list(games.GAMES),
    "races": list(races.RACES),
    "peers": list(races.PEER_RACES),
}
# By module: the package that has it, and the parts that need it.
ENGINES = {
    "Box2D": ("box2d", ["lunarlander-on", "lunarlander-off", "lunarlander-race"]),
    "mujoco": (
        '"gymnasium[mujoco]"',
        [*GROUPS["mujoco"], "halfcheetah-race", "invertedpendulum-race"],
    ),
}


def require_engines(parts: Collection[str]) -> None:
    missing = {
        module: package
        for module, (package, users) in ENGINES.items()
        if set(users) & set(parts) and not find_spec(module)
    }
    if missing:
        command = f"{sys.executable} -m pip install {' '.join(missing.values())}"
        sys.exit(f"These parts need {' and '.join(missing)}. Run: {command}")
    if set(ENGINES["mujoco"][1]) & set(parts):
        import mujoco

        # Or every game that a model is scored on would repeat its warnings, and log them to a file.
        mujoco.set_mju_user_warning(warnings.warn)


def rival_on(workload: Workload, upstream_python: Path | None) -> Trainer:
    if not workload.is_gymnasium:
        return upstream.trainer(upstream_python)
    if "sample_factory" in workload.config:
        return fast_peers.sample_factory()
    is_sbx = "sbx" in workload.config
    trainer = fast_peers.sbx() if is_sbx else replace(sb3.trainer(), command=races.ZOO_RACER)
    sys.path.extend(map(str, trainer.library))  # its models are played here
    return trainer


def main() -> int:
    parser = Parser("auto", __doc__, [*returns.TARGETS, *games.GAMES, *races.RACES], GROUPS)
    parser.add_count("--seeds", 5, "the most runs of each kind; MuJoCo, games and races have 3")
    parser.add_count("--jobs", 2, "runs at a time, in the table of returns")
    parser.add_argument(
        "--keep-cached", action="store_true", help="accept returns that other code has made"
    )
    parser.add_upstream_python()
    args = parser.parse()
    require_engines(args.parts)
    rivals = {
        name: {kind: rival_on(each, args.upstream_python) for kind, each in race.rivals.items()}
        for name, race in races.RACES.items()
        if name in args.parts
    }
    report = Report(args.json)

    targets = {
        target.scaled(args.scale): min(target.seeds, args.seeds)
        for name, target in returns.TARGETS.items()
        if name in args.parts
    }
    returns.check(targets, report, jobs=args.jobs, keep_cached=args.keep_cached)
    for name in args.parts:
        if name in games.GAMES:
            games.check(name, min(games.SEEDS, args.seeds), args.scale, report)
    for name, trainers in rivals.items():
        races.check(name, trainers, min(races.SEEDS, args.seeds), args.scale, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
