"""What training hands back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

MILESTONES = 20  # evenly spaced up to max_steps; results are reported at each


@dataclass(frozen=True, kw_only=True)
class BehaviorResult:
    name: str
    steps: int
    max_steps: int | None  # None in inference, which has no end
    mean_reward: float | None  # over the last 100 episodes; None if none has ended
    model: Path  # the .onnx file for the game, which training writes
    score: float | None  # the behavior's objective: at the end, that of the model to ship
    best_model: Path | None  # None until enough episodes have been judged
    updates: int = 0  # since the run was started or resumed


@dataclass(frozen=True, kw_only=True)
class Summary:
    """One behavior's statistics since its last summary."""

    behavior: str
    step: int
    values: Mapping[str, float]  # by TensorBoard's tags


Callback = Callable[[Summary], object]  # returns False to stop the run


@dataclass(frozen=True, kw_only=True)
class RunResult:
    folder: Path
    behaviors: Mapping[str, BehaviorResult]
    finished: bool  # False if the game was closed, or the run stopped, before its end
