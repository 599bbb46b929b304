"""The form of a checkpoint's `progress`, which a resume checks before it takes any of it up.

So a fault in the file is reported as damage, and a fault in the code that loads it is not.
"""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, ValidationError

from tiltyard.runs.checkpoints import Checkpoint, Saved, damaged, read_checkpoint

_Window = tuple[int, float, float]


class _Generator(BaseModel):
    state: NonNegativeInt
    inc: NonNegativeInt


class _Random(BaseModel):
    bit_generator: Literal["PCG64"]
    state: _Generator
    has_uint32: int
    uinteger: NonNegativeInt


class _Curriculum(BaseModel):
    lessons: dict[str, NonNegativeInt]
    smoothed: dict[str, float]
    windows: dict[tuple[str, str, str | None], list[float]]


class _League(BaseModel):
    teams: list[int]


class _Run(BaseModel):
    saves: int
    curriculum: _Curriculum
    league: _League


class _Scores(BaseModel):
    scale: list[Any]
    lessons: dict[str, int] | None
    recent: list[float]
    best: _Window | None
    last_gain: _Window | None
    first: _Window | None = None
    expected: list[float] = []


class _Rating(BaseModel, extra="forbid"):
    elo: float
    name: str = ""
    losses_draws_wins: tuple[int, int, int] = (0, 0, 0)
    recent: list[int] = []


class _SelfPlay(BaseModel):
    rating: _Rating
    snapshots: list[tuple[dict[str, Any], _Rating]]
    frozen: dict[str, _Rating]
    opponent_steps: int
    last_save: int
    last_team_change: int


class _Plateau(BaseModel, extra="forbid"):
    started_at: int
    first: float | None
    level: float | None
    gained_at: int
    opened_at: int
    window: list[float]
    is_resumed: bool = False
    is_unconfirmed: bool = False
    spread: float = 0.0


class _Budget(BaseModel):
    plateau: _Plateau
    refining: tuple[int, int] | None
    episodes: bool


class _Progress(BaseModel):
    random: _Random
    recent_rewards: list[float]
    run: _Run
    is_refining: float = 0.0
    judge: _Scores | None = None
    self_play: _SelfPlay | None = None
    budget: _Budget | None = None
    action_filter: tuple[float, float] | None = None
    usual_changes: tuple[float, float] | None = None


def read_resumable(path: Path) -> Saved:
    saved = read_checkpoint(path)
    try:
        if isinstance(saved, Checkpoint):
            _Progress.model_validate(saved.progress)
    except ValidationError as error:
        raise damaged(path) from error
    return saved
