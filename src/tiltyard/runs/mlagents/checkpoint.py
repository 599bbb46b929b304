"""A checkpoint of `mlagents-learn`, and the rest of its state, which is in the status file."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import torch
from torch import Tensor

from tiltyard.runs.folder import RunFolder
from tiltyard.runs.mlagents.early import modernized
from tiltyard.runs.record import read_status

logger = logging.getLogger(__name__)

POLICY = "Policy"
_STEP = "_GlobalSteps__global_step"


@dataclass(frozen=True)
class MLAgentsCheckpoint:
    """It holds neither sensors nor settings, so its weights mean nothing until those are known."""

    path: Path
    step: int
    networks: dict[str, dict[str, Tensor]]
    optimizers: dict[str, dict[str, Any]]

    @classmethod
    def from_content(cls, path: Path, content: Mapping[str, Any]) -> Self:
        """Raises `ValueError` unless `content` is a dictionary of state dictionaries."""
        if not all(_is_named(each) for each in (content, *content.values())):
            raise ValueError("not state dictionaries")
        optimizers = {name: each for name, each in content.items() if "param_groups" in each}
        networks = {name: each for name, each in content.items() if name not in optimizers}
        if not all(is_dense(value) for each in networks.values() for value in each.values()):
            raise ValueError("a layer is not a tensor")
        step = networks.pop("global_step", {}).get(_STEP, torch.empty(0))
        if POLICY not in networks or step.numel() != 1 or not 0 <= step.item() < math.inf:
            raise ValueError("no policy, or no step")
        return cls(path, int(step.item()), modernized(networks), optimizers)

    @property
    def behavior(self) -> str:
        """From the name of a numbered checkpoint, or else from its folder's."""
        numbered = re.fullmatch(r"(.+)-[0-9]+", self.path.stem)
        return numbered[1] if numbered else self.path.absolute().parent.name

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.path.absolute().parent.parent)

    @property
    def trainer_type(self) -> Literal["ppo", "sac", "poca"]:
        if "Optimizer:q_network" in self.networks:
            return "sac"
        critic = self.networks.get("Optimizer:critic", {})
        return "poca" if "network_body._current_max_agents" in critic else "ppo"

    @property
    def has_shared_critic(self) -> bool:
        return any(key.startswith("value_heads.") for key in self.networks[POLICY])

    @property
    def is_finite(self) -> bool:
        return all(t.isfinite().all() for each in self.networks.values() for t in each.values())

    @property
    def elo(self) -> float | None:
        elo = self._status.get(self.behavior, {}).get("elo")
        return float(elo) if isinstance(elo, int | float) and math.isfinite(elo) else None

    @property
    def progress(self) -> dict[str, Any]:
        """What the run's behaviors share, as our checkpoints hold it. Only lessons are known."""
        numbers = {name: entry.get("lesson_num") for name, entry in self._status.items()}
        lessons = {name: n for name, n in numbers.items() if isinstance(n, int) and n >= 0}
        curriculum = {"lessons": lessons, "smoothed": {}, "windows": {}}
        return {"run": {"saves": 0, "curriculum": curriculum, "league": {"teams": []}}}

    @cached_property
    def _status(self) -> dict[str, dict[str, Any]]:
        """By behavior or parameter. It is written only on exit, so a run that crashed has none."""
        if not (entries := read_status(self.run.status)):
            logger.warning("Cannot read %s, so any lessons and ELO start afresh.", self.run.status)
        return entries


def is_dense(value: Any) -> bool:
    """Whether `value` is an ordinary tensor. A file can also hold sparse or empty-shell ones."""
    return isinstance(value, Tensor) and value.layout == torch.strided and not value.is_meta


def _is_named(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)
