"""The one model that a run offers for a behavior, as its own records say."""

import filecmp
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, ValidationError

from tiltyard.runs.folder import RunFolder
from tiltyard.runs.measures import Measure, measure_of
from tiltyard.runs.record import listed_checkpoints, read_status
from tiltyard.runs.status import Status
from tiltyard.runs.steering.state import State


class StoredVerdict(BaseModel):
    score: FiniteFloat
    episodes: int = 0
    cut_at: int | None = None
    is_clear: bool | None = None


class _Scored(BaseModel):
    """A model in training_status.json. Release 0.1.0 wrote no error and no verdict."""

    steps: int
    score: FiniteFloat | None = None
    error: FiniteFloat | None = None
    verdict: StoredVerdict | None = None


@dataclass(frozen=True)
class Candidate:
    run: str
    folder: RunFolder
    file: Path
    steps: int
    measure: Measure
    lessons: tuple[int, ...]  # that its curricula had reached
    is_final: bool  # False while the run trains, or if it never made its last save
    score: float | None
    error: float | None  # the standard error of the score
    verdict: StoredVerdict | None

    @property
    def merit(self) -> float:
        return _merit(self.score, self.measure)

    @property
    def name(self) -> str:
        """Its path from the results folder."""
        return f"{self.run}/{self.file.relative_to(self.folder.path).as_posix()}"


def candidates_of(name: str, run: RunFolder, state: State) -> dict[str, Candidate]:
    """By behavior, for those that have a trained model."""
    status = read_status(run.status)
    lessons = tuple(each["lesson_num"] for each in status.values() if each.get("lesson_num"))
    found = {}
    for behavior, entry in status.items():
        if entry.get("is_trained") is False or "checkpoints" not in entry:
            continue
        folder, measure = run.behavior(behavior), measure_of(run, behavior)
        last, best = _last(entry, behavior, state, measure), _parsed(entry.get("best"))
        final = _parsed(entry.get("final_checkpoint"))
        is_final = bool(last and final and last.steps == final.steps and state.state != "running")
        models = []
        if last:
            models.append((folder.final_model if is_final else folder.model(last.steps), last))
        if best and best.verdict and last and is_final:
            is_beaten = Status(run, keep=True).is_final_beaten(behavior)
            models.insert(0, (folder.best_model if is_beaten else folder.final_model, best))
        elif best:
            # With no verdict, training's scores decide. But a rating says little about which of
            # two models wins, and the best may be that of an easier lesson.
            # A run that knew its scores' errors has found that they cannot decide.
            is_fair = not (measure.is_rating or lessons or (is_final and best.error is not None))
            is_ahead = last is None or _merit(best.score, measure) > _merit(last.score, measure)
            model = folder.best_model, best.model_copy(update={"verdict": None})
            models.insert(0 if is_fair and is_ahead else 1, model)
        for file, own in [each for each in models if each[0].is_file()][:1]:
            scores = own.score, own.error, own.verdict
            found[behavior] = Candidate(
                name, run, file, own.steps, measure, lessons, is_final, *scores
            )
    return found


def last_saved(run: RunFolder) -> float:
    """When it last wrote a numbered model, or 0."""
    entries = (x for each in read_status(run.status).values() for x in listed_checkpoints(each))
    times = (each.get("creation_time") for each in entries)
    return max((each for each in times if isinstance(each, int | float)), default=0)


def is_copy(file: Path, other: Path) -> bool:
    with suppress(OSError):
        return filecmp.cmp(file, other, shallow=False)
    return False


def _last(entry: dict[str, Any], behavior: str, state: State, measure: Measure) -> _Scored | None:
    """The newest numbered model, with the score that training gave it."""
    for saved in listed_checkpoints(entry)[-1:]:
        scores = {"reward": saved.get("reward"), "ELO": entry.get("elo")}
        now = state.behaviors.get(behavior)
        score = now.score if now and now.steps == saved.get("steps") else scores.get(measure.name)
        return _parsed(saved | {"score": score}) or _parsed(saved)
    return None


def _merit(score: float | None, measure: Measure) -> float:
    """Higher is better, whatever the objective."""
    return float("-inf") if score is None else measure.sign * score


def _parsed(entry: Any) -> _Scored | None:
    with suppress(ValidationError):
        return _Scored.model_validate(entry)
    return None
