"""What a run's behaviors share. Every checkpoint holds it, and a resume takes the newest."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tiltyard.acting.scripts import ScriptedOpponents
from tiltyard.training.curriculum import Curriculum
from tiltyard.training.league import League


@dataclass
class SharedState:
    curriculum: Curriculum = field(default_factory=lambda: Curriculum({}))
    league: League = field(default_factory=League)
    scripts: ScriptedOpponents | None = None
    saves: int = 0  # of any behavior, which tells the newest checkpoint
    unity_package: str | None = None  # the version that the game announced
    time_used: Callable[[], float] = float  # the share of the time limit that has passed

    def state_dict(self) -> dict[str, Any]:
        curriculum, league = self.curriculum.state_dict(), self.league.state_dict()
        return {"saves": self.saves, "curriculum": curriculum, "league": league}

    def load_newest(self, states: Iterable[Mapping[str, Any]]) -> None:
        if state := max(states, key=lambda each: int(each["saves"]), default=None):
            self.saves = int(state["saves"])
            self.curriculum.load_state_dict(state["curriculum"])
            self.league.load_state_dict(state["league"])
