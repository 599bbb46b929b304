"""The files in workloads/."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

BENCHMARKS = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    game: list[str]  # its name and options
    steps: int  # the run ends after this many decisions, over all copies
    config: dict[str, Any]  # for the trainer, with one behavior
    copies: int = 1  # players, or Gymnasium environments
    step_delay: float = 0.0
    warm_up: int = 0  # decisions that each player makes first, off the clock
    target: float = 0.0  # the least ratio that passes
    target_with_bfloat16: float = 0.0  # in its place, on a processor that has that format
    or_of_ceiling: float | None = None  # a share of the ceiling that passes too
    goal: float | None = None  # a mean return that ends the run sooner
    episodes: int = 0  # how many that mean is over

    @property
    def is_gymnasium(self) -> bool:
        return self.game[0].startswith("gym:")

    def scaled(self, factor: float) -> "Workload":
        return replace(self, steps=round(self.steps * factor))

    def with_settings(self, **settings: Any) -> "Workload":
        config = copy.deepcopy(self.config)
        (behavior,) = config["behaviors"].values()
        behavior.update(settings)
        return replace(self, config=config)


def load_workloads(kind: str) -> dict[str, Workload]:
    paths = sorted((BENCHMARKS / "workloads" / kind).glob("*.yaml"))
    return {path.stem: Workload(path.stem, **YAML(typ="safe").load(path)) for path in paths}
