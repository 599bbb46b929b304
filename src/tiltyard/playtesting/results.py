"""What a play-test returns."""

from dataclasses import dataclass, field
from pathlib import Path

from tiltyard.playtesting.games.game import Moves


@dataclass(frozen=True)
class PlaytestFinding:
    """A likely bug in the game. Like cases are counted as one, and one of them speaks for all."""

    kind: str
    """`game_error`, `not_finite`, `out_of_bounds`, `stuck` or `reward_exploit`."""
    behavior: str
    message: str
    count: int
    """How often it was seen."""
    details: str
    """A stack trace or the end of the player's log, or else empty."""
    place: dict[str, float]
    """The map's two values just before it happened. Empty if it is not known whom it befell."""
    reproduced: bool | None
    """Whether it happened again in a replay. None if no time was left for one."""
    replay: str
    """The command that replays it."""
    file: Path
    """What that command reads."""
    clip: Path | None
    """A GIF of its last moments, if the game can be filmed."""
    seed: int
    actions: list[Moves] = field(repr=False)
    """For each step, by behavior, each waiting agent's continuous values and choices."""


@dataclass(frozen=True)
class Playtest:
    """The result of `playtest`."""

    findings: tuple[PlaytestFinding, ...]
    page: Path | None
    """The HTML page. A replay writes none."""
    steps: int
    episodes: int
    seconds: float
    seed: int
    unchecked: tuple[str, ...] = ()
    """A sentence for each check that there was too little play to make."""
