"""One case of a bug: how to bring it about, and how to tell that it has happened again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from tiltyard.errors import RunError
from tiltyard.playtesting.games.game import Moves
from tiltyard.runs import files
from tiltyard.specs import Floats


@dataclass(frozen=True)
class Reported:
    """The game itself reports a fault."""

    key: str


@dataclass(frozen=True)
class NotFinite:
    column: int | None  # None is the reward

    def shows(self, values: Floats, rewards: Sequence[float]) -> bool:
        return not np.isfinite(rewards if self.column is None else values[:, self.column]).all()


@dataclass(frozen=True)
class Outside:
    column: int
    bound: float
    is_above: bool

    def shows(self, values: Floats, rewards: Sequence[float]) -> bool:
        own = values[:, self.column]
        return bool((own > self.bound if self.is_above else own < self.bound).any())


@dataclass(frozen=True)
class Still:
    steps: int
    tolerance: dict[int, float]  # for the columns that count

    def shows(self, values: Floats, rewards: Sequence[float]) -> bool:
        spread = np.ptp(values[-self.steps :, list(self.tolerance)], axis=0)
        return len(values) >= self.steps and bool((spread <= list(self.tolerance.values())).all())


@dataclass(frozen=True)
class Earns:
    more_than: float

    def shows(self, values: Floats, rewards: Sequence[float]) -> bool:
        return sum(rewards[1:]) > self.more_than


@dataclass(frozen=True)
class Case:
    kind: str
    behavior: str
    message: str
    details: str
    symptom: Reported | Outside | Still | Earns | NotFinite
    agent: int | None  # who shows the symptom, if that is known
    since: int  # the tick at which that agent's episode began
    seed: int
    actions: list[Moves]

    def write(self, path: Path) -> None:
        files.write(path, json.dumps(self, default=vars) + "\n")

    @staticmethod
    def read(path: Path) -> "Case":
        try:
            return TypeAdapter(Case).validate_json(path.read_bytes())
        except OSError as error:
            raise RunError(f"Cannot read {path}: {error.strerror}.") from error
        except ValidationError as error:
            raise RunError(
                f"{path} is not a replay. Name one of the .json files that a play-test wrote."
            ) from error
