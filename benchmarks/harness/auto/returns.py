"""The return that each method reaches in a given number of steps, with one rule for every game."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from statistics import median

from ..reports import Report, spread, verdict
from ..scoring import DeterministicPolicy, mean_return
from ..source import SOURCE, digest
from . import store
from .training import auto_config, trained

ON, OFF = "on_policy", "off_policy"
MUJOCO = ("Swimmer-v5", "HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5")


@dataclass(frozen=True)
class Target:
    game: str
    method: str
    at_least: float
    steps: int
    on_every_seed: bool = False  # and not only in the median

    @property
    def name(self) -> str:
        return f"{self.game.partition('-')[0].lower()}-{self.method.removesuffix('_policy')}"

    @property
    def seeds(self) -> int:
        return 3 if self.game in MUJOCO else 5

    @property
    def episodes(self) -> int:
        return 20 if self.game in MUJOCO else 100

    def scaled(self, factor: float) -> "Target":
        return replace(self, steps=round(self.steps * factor))

    def faults(self, scores: list[float]) -> list[str]:
        if median(scores) < self.at_least:
            return ["too low"]
        return ["a seed too low"] * (self.on_every_seed and min(scores) < self.at_least)


TARGETS = {
    each.name: each
    for each in (
        Target("CartPole-v1", ON, 475, 40_000),
        Target("Acrobot-v1", ON, -100, 100_000, on_every_seed=True),
        Target("Pendulum-v1", ON, -200, 70_000),
        Target("LunarLander-v3", ON, 240, 250_000),
        Target("Swimmer-v5", ON, 250, 300_000),
        Target("HalfCheetah-v5", ON, 5_800, 1_000_000),
        Target("Hopper-v5", ON, 2_600, 1_000_000),
        Target("Walker2d-v5", ON, 3_600, 1_000_000),
        Target("Ant-v5", ON, 3_250, 1_000_000),
        Target("CartPole-v1", OFF, 475, 20_000),
        Target("Pendulum-v1", OFF, -200, 9_000),
        Target("LunarLander-v3", OFF, 200, 100_000),
        Target("HalfCheetah-v5", OFF, 7_000, 100_000),
        Target("Hopper-v5", OFF, 2_800, 100_000),
        Target("Walker2d-v5", OFF, 2_500, 100_000),
        Target("Ant-v5", OFF, 2_000, 100_000),
    )
}
GROUPS = {
    "on": [name for name, each in TARGETS.items() if each.method == ON],
    "off": [name for name, each in TARGETS.items() if each.method == OFF],
    "classic": [name for name, each in TARGETS.items() if each.game not in MUJOCO],
    "mujoco": [name for name, each in TARGETS.items() if each.game in MUJOCO],
}


@dataclass(frozen=True)
class Result:
    sampled: float
    deterministic: float
    processor_seconds: float
    source: str  # the digest of what it ran
    evidence: str  # for benchmarks/diagnosis.py


def check(targets: Mapping[Target, int], report: Report, *, jobs: int, keep_cached: bool) -> None:
    """`targets` has the number of seeds for each."""
    pool = ThreadPoolExecutor(jobs)
    try:
        started = {
            target: [pool.submit(result, target, seed + 1, keep_cached) for seed in range(seeds)]
            for target, seeds in targets.items()
        }
        for target, futures in started.items():
            _add(target, [each.result() for each in futures], report)
    finally:
        pool.shutdown(cancel_futures=True)


def result(target: Target, seed: int, keep_cached: bool) -> Result:
    name, source = f"{target.name}-{target.steps}-{seed}", digest(SOURCE)
    if kept := store.load(name, source, any_version=keep_cached):
        return Result(**kept)
    config = auto_config(hyperparameters={"method": target.method}, max_steps=target.steps)
    env = f"gym:{target.game}"
    with trained(config, seed, f"--env={env}", one_thread=True) as run:
        model = run.folder / f"{target.game}.onnx"
        sampled = mean_return(model, env, target.episodes)
        deterministic = mean_return(model, env, target.episodes, DeterministicPolicy)
        evidence = run.evidence
    new = Result(sampled, deterministic, run.processor_seconds, source, evidence)
    store.save(name, source, asdict(new))
    print(
        f"{target.name}, seed {seed}: {sampled:,.0f}, or {deterministic:,.0f} deterministic, "
        f"in {run.processor_seconds:.0f} s",
        file=sys.stderr,
    )
    return new


def _add(target: Target, results: list[Result], report: Report) -> None:
    scores, source = [each.sampled for each in results], digest(SOURCE)
    faults, outdated = target.faults(scores), sum(each.source != source for each in results)
    where = " on every seed" * target.on_every_seed
    row = {
        "Game": target.game,
        "Method": target.method.replace("_", "-"),
        "Steps": f"{target.steps:,}",
        "Seeds": f"{len(results)}" + f" ({outdated} of other code)" * bool(outdated),
        "Return (range)": spread(scores, ",.0f"),
        "Deterministic": spread((each.deterministic for each in results), ",.0f"),
        "Processor, s": f"{median(each.processor_seconds for each in results):,.0f}",
        "Target": f"{target.at_least:,}{where}, {verdict(faults)}",
    }
    runs = [replace(each, evidence="") for each in results]
    report.add({"target": target, "runs": runs}, faults, row)
