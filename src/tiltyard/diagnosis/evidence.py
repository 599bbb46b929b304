"""What is recorded about one behavior's play, and the file that holds it."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from tiltyard.errors import RunError
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder

CLEAR_EFFECT = 5.5  # standard errors: chance gives that to one of 10,000 tests once in 2,500 runs
_RECALLED = 0.15  # of the rewards' variance


class Sensor(BaseModel):
    """Each list has an entry for each value of a vector or of an entity, or one for an image."""

    name: str
    kind: Literal["vector", "entities", "image"]
    is_normalized: bool = False  # whatever the settings say
    low: list[float] = []
    high: list[float] = []
    size: list[float] = []  # the root of the mean square
    fractional: list[float] = []  # the share of steps at which it was no whole number
    changes: bool = False


class Action(BaseModel):
    """A continuous action or a discrete branch, over the latest steps."""

    kind: Literal["continuous", "branch"]
    index: int
    shares: list[float] = []  # of each choice, or of each tenth of the range
    at_limits: tuple[float, float] = (0.0, 0.0)  # the shares at the lower and at the upper
    randomness: float = 1.0  # 0 if certain; about 1 if uniform
    # Over all steps: its clearest effect, in standard errors, and how much it varied at random.
    effect: float = 0.0
    variation: float = 0.0


class Rewards(BaseModel):
    low: float = 0.0
    high: float = 0.0
    # By power of ten: how many there were of that size, and the sum of their squares.
    during: dict[int, tuple[int, float]] = {}
    at_end: dict[int, tuple[int, float]] = {}


class Window(BaseModel):
    """Consecutive episodes."""

    step: int
    score: float  # the mean reward, with the group's
    error: float  # of that mean
    episodes: int = 20
    length: float
    terminated: float  # the share that the game ended, and not its time limit
    last_reward: float
    step_reward: float  # before the last step


class Lesson(BaseModel):
    """One that waits for this behavior."""

    parameter: str
    name: str
    measure: str
    threshold: float
    best: float | None = None
    began_at: int = 0
    best_at: int = 0


class Team(BaseModel):
    """How its games ended, by the sign of their last reward."""

    episodes: int = 0
    wins: int = 0
    losses: int = 0


class Evidence(BaseModel):
    """From the run's latest start, since the game may have been mended before a resume."""

    behavior: str
    steps: int = 0
    budget: int = 0  # the steps that it was given
    updates: int | None = None  # None in files of earlier releases
    agents: int = 1  # at once
    is_finished: bool = False
    starts_trained: bool = False
    normalizes: bool = False
    scales_rewards: bool = False
    explores: bool = False
    imitates: bool = False
    plays_itself: bool = False
    remembers: bool = False
    may_add_memory: bool = False  # by itself
    sensors: list[Sensor] = []
    actions: list[Action] = []
    sees_all_effects: bool = False  # whether actions were compared with every observed value
    unexplained_reward: float = 0.0  # the share of its variance that what it observes leaves open
    recalled_reward: float = 0.0  # the share that only its earlier observations explain
    rewards: Rewards = Field(default_factory=Rewards)
    episodes: int = 0
    terminated: int = 0
    opening: list[float] = []  # the scores of the first episodes to begin, once all have ended
    windows: list[Window] = []  # since the last change of lesson
    is_first_lesson: bool = True
    lessons: list[Lesson] = []
    teams: dict[int, Team] = {}
    kl: list[float] = []  # of the latest updates

    @property
    def needs_memory(self) -> bool:
        return self.recalled_reward > _RECALLED


class _File(BaseModel):
    behaviors: list[Evidence]


def write_evidence(run: RunFolder, evidence: Mapping[str, Evidence]) -> None:
    files.write(run.diagnosis, _File(behaviors=[*evidence.values()]).model_dump_json())


def parse_evidence(text: str | bytes) -> list[Evidence]:
    return _File.model_validate_json(text).behaviors


def read_evidence(run: RunFolder) -> list[Evidence]:
    try:
        return parse_evidence(run.diagnosis.read_bytes())
    except FileNotFoundError:
        raise RunError(
            f"{run.path} has no {run.diagnosis.name} yet. It has only just begun, or is from "
            "ML-Agents or an earlier Tiltyard. Train it on with --resume to get one."
        ) from None
    except (OSError, ValidationError) as error:
        raise RunError(
            f"{run.diagnosis} is damaged or unreadable. Train on with --resume to get a new one."
        ) from error
