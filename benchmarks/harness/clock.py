"""The game's own account of a run, which no trainer has a hand in."""

import json
import math
import time
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Clock:
    """Times are on the monotonic clock, which all of a machine's processes share."""

    warm_up: int = 0  # decisions still to come before the start
    first_answer: float = math.nan
    start: float = math.nan
    last_answer: float = math.nan
    steps: int = 0  # decisions answered since the start
    reached_goal: bool = False

    @property
    def speed(self) -> float:
        return self.steps / (self.last_answer - self.start)

    def count(self, decisions: int) -> None:
        """These were answered just now. The first answer only starts the clock."""
        self.last_answer = time.monotonic()
        if math.isnan(self.first_answer):
            self.first_answer = self.start = self.last_answer
        elif self.warm_up > 0:
            self.warm_up -= decisions
            self.start = self.last_answer
        else:
            self.steps += decisions

    def save(self, folder: Path) -> None:
        """Under a name of its own, since a run may have many games."""
        if self.steps:
            path = folder / f"clock-{uuid.uuid4().hex}.json"
            path.write_text(json.dumps(asdict(self)), encoding="utf-8")


def load_clocks(folder: Path) -> list[Clock]:
    return [Clock(**json.loads(path.read_bytes())) for path in folder.glob("clock-*.json")]
