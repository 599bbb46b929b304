"""Checks the diagnosis: planted mistakes are named, healthy runs get no finding, and it is cheap.

The exit status is 1 if a target is missed. benchmarks/README.md has the method.
"""

import json
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness import mistakes
from harness.altered import Alteration, settings_for, train_altered
from harness.auto import games, returns
from harness.auto.training import trained
from harness.command_line import Parser
from harness.experiments import EXPERIMENTS
from harness.reports import Report, verdict
from harness.variants import EXAMPLES, example, load_config

import tiltyard
from tiltyard.diagnosis.evidence import parse_evidence
from tiltyard.diagnosis.findings import findings
from tiltyard.diagnosis.recorder import Recorder
from tiltyard.learners import health
from tiltyard.learners.auto.actor_critic import ActorCritic
from tiltyard.learners.sac import SAC
from tiltyard.training.monitors.diagnosis import Diagnoser

NAMED, COST = 0.9, 0.03
# Two scenes observe a radius that never changes, and Unity drops every object from oddgrid's grid.
TRUE_FINDINGS = dict.fromkeys(("reach", "late"), "constant_observation") | {
    "oddgrid": "black_camera"
}
# All that runs only for the diagnosis. `catch_up` is called by others of them.
MEASURING = [
    *((Recorder, name) for name in ("add_steps", "add_episodes", "add_kl")),
    *((health, "policy_shift"), (SAC, "_health"), (ActorCritic, "health")),
    *((Diagnoser, name) for name in ("look_if_due", "finish")),
]


def planted(seed: int, folder: Path, report: Report) -> None:
    named = []
    for game, (_, _, planted) in mistakes.GAMES.items():
        flags = {"env": str(games.player())} if game == "reach" else {}
        missed = []
        for name, mistake in planted.items():
            run, config = folder / f"{game}-{name}", mistakes.config_with(game, mistake)
            train_altered(settings_for(config, run, seed, **flags), mistake.game)
            kinds = [each.kind for each in tiltyard.diagnose(run)]
            print(f"{game}, {name}: {kinds}", file=sys.stderr)
            named.append(mistake.kind in kinds)
            missed += [name] * (not named[-1])
        row = {"Game": game, "Named": f"{len(planted) - len(missed)} of {len(planted)}"}
        report.add({"game": game, "missed": missed}, [], row | {"Missed": ", ".join(missed)})
    faults = ["too few"] * (sum(named) < NAMED * len(named))
    row = {"Game": "All", "Named": f"{sum(named)} of {len(named)}", "Missed": verdict(faults)}
    report.add({"named": sum(named), "planted": len(named)}, faults, row)


def examples(seed: int, folder: Path) -> Iterator[tuple[str, str]]:
    experts = {each.example: each.expert for each in EXPERIMENTS if each.expert}
    for path in sorted([*EXAMPLES.glob("*.yaml"), *games.INTEROP.glob("configs/*.yaml")]):
        if "search" in (config := load_config(path)):
            continue
        if expert := experts.get(path.stem):
            expert(folder)
            place = json.dumps(f"{folder}/")[:-1]
            config = json.loads(
                json.dumps(config).replace('"demo_path": "', f'"demo_path": {place}')
            )
        flags = [f"--env={games.player()}"] * (path.parent != EXAMPLES)
        with trained(config, seed, *flags, one_thread=True) as run:
            yield path.stem, run.evidence


def auto_games(seed: int, folder: Path) -> Iterator[tuple[str, str]]:
    for name, game in games.GAMES.items():
        example = load_config(game.example)
        config, steps = games.without_tuning(example), games.budget(example)
        flags = [f"--max-steps={steps}", *[f"--env={games.player()}"] * game.is_scene]
        with trained(config, seed, *flags, one_thread=True) as run:
            scores = ", ".join(f"{each.score(run.folder):.2f}" for each in game.criteria)
            yield f"{name}, which scored {scores}", run.evidence


def auto_returns(group: str) -> Callable[[int, Path], Iterator[tuple[str, str]]]:
    """These share their runs with benchmarks/auto.py."""

    def runs(seed: int, folder: Path) -> Iterator[tuple[str, str]]:
        for name in returns.GROUPS[group]:
            yield name, returns.result(returns.TARGETS[name], seed, keep_cached=True).evidence

    return runs


HEALTHY = {"examples": examples, "auto-games": auto_games} | {
    f"auto-{group}": auto_returns(group) for group in ("classic", "mujoco")
}


def healthy(part: str, seed: int, folder: Path, report: Report) -> None:
    alarms, true, count = [], [], 0
    for name, evidence in HEALTHY[part](seed, folder):
        found = [each for behavior in parse_evidence(evidence) for each in findings(behavior)]
        print(f"{name}: {found}", file=sys.stderr)
        for each in found:
            is_true = TRUE_FINDINGS.get(name.partition(",")[0]) == each.kind
            (true if is_true else alarms).append(f"{each.kind} in {name}")
        count += 1
    row = {"Healthy runs": part, "Runs": str(count), "False alarms": ", ".join(alarms) or "none"}
    row["True findings"] = ", ".join(true) or "none"
    report.add({"part": part}, alarms, row)


def cost(seed: int, folder: Path, report: Report) -> None:
    """Timed inside one run, since two runs differ by more than 3% on a noisy machine."""
    spent = 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            nonlocal spent
            spent -= time.thread_time()
            result = function(*arguments, **keywords)
            spent += time.thread_time()
            return result

        return wrapper

    ball = example("ball", {"max_steps": 100_000})
    off_policy = {"trainer_type": "auto", "hyperparameters": {"method": "off_policy"}}
    configs = {
        "ppo": ball,
        "ppo, camera": example("grid", {"max_steps": 30_000}),
        "poca": example("rescue_poca", {"max_steps": 30_000}),
        "sac": example("ball_sac", {"max_steps": 30_000}),
        "auto, on-policy": ball
        | {"behaviors": {"3DBall": {"trainer_type": "auto", "max_steps": 60_000}}},
        "auto, off-policy": ball | {"behaviors": {"3DBall": off_policy | {"max_steps": 8_000}}},
    }
    with ExitStack() as patches:
        for owner, name in MEASURING:
            patches.enter_context(patch.object(owner, name, timed(getattr(owner, name))))
        for index, (name, config) in enumerate(configs.items()):
            spent, start = 0.0, time.thread_time()
            train_altered(settings_for(config, folder / f"cost-{index}", seed), Alteration())
            share = spent / (time.thread_time() - start)
            faults = ["too costly"] * (share >= COST)
            row = {"Trainer": name, "Share of the time": f"{share:.1%}", "Target": verdict(faults)}
            report.add({"trainer": name, "share": share}, faults, row)


def main() -> int:
    parser = Parser("diagnosis", __doc__, ["planted", "cost", *HEALTHY])
    parser.add_count("--seed", 1, "of every run")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    report = Report(args.json)
    for part in args.parts:
        with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
            if part in HEALTHY:
                healthy(part, args.seed, Path(folder), report)
            else:
                {"planted": planted, "cost": cost}[part](args.seed, Path(folder), report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
