"""A search's ranking, as `search.json` records it."""

import json
import math
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ValidationError

from tiltyard.config.redaction import redacted
from tiltyard.errors import RunError
from tiltyard.runs.folder import SEARCH_FILE
from tiltyard.runs.measures import NAMES

_BEST_TRIALS = 4

_Score = Annotated[
    float | None, AfterValidator(lambda x: x if x is not None and math.isfinite(x) else None)
]


class StoredObjective(BaseModel):
    measure: str = "auto"
    stat: str | None = None
    episodes: int
    minimize: bool = False

    @property
    def name(self) -> str:
        return self.stat or NAMES.get(self.measure, "score")


class StoredParameter(BaseModel):
    choices: list[Any] | None = None
    low: float | None = None
    high: float | None = None
    log: bool = False


class StoredRerun(BaseModel):
    run_id: str
    score: _Score = None


class StoredTrial(BaseModel):
    run_id: str
    state: str
    parameters: dict[str, Any]
    score: _Score = None
    seconds: float | None = None
    error: str | None = None
    reruns: list[StoredRerun] = []
    rerun_mean: _Score = None
    rerun_interval: tuple[float, float] | None = None  # their range, if they are too few for one

    def folders(self, beside: Path) -> list[Path]:
        """The folders of this trial and its reruns, whether or not they still exist."""
        ids = [self.run_id, *(rerun.run_id for rerun in self.reruns)]
        return [beside.parent / PureWindowsPath(each).name for each in ids]  # either kind of slash


class StoredSearch(BaseModel):
    format: Literal[1]
    run_id: str
    method: str
    objective: StoredObjective
    parameters: dict[str, StoredParameter]
    winner: str | None = None
    trials: list[StoredTrial]
    """Best first."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / SEARCH_FILE
        try:
            return cls.model_validate(redacted(json.loads(path.read_text(encoding="utf-8"))))
        except ValidationError as error:
            problem = error.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        except (OSError, ValueError) as error:
            cause = str(error)
        raise RunError(
            f"Cannot read {path} ({cause}). If a later release wrote it, upgrade Tiltyard. "
            "Otherwise, name the trials' folders instead."
        )

    def folders(self, own: Path) -> list[Path]:
        return [each for trial in self.trials for each in trial.folders(own)]

    def best_folders(self, own: Path) -> list[Path]:
        """The folders of the few best trials whose folders still exist."""
        scored = (trial for trial in self.trials if trial.score is not None)
        kept = ([each for each in trial.folders(own) if each.is_dir()] for trial in scored)
        return [each for folders in islice(filter(None, kept), _BEST_TRIALS) for each in folders]

    def best_run(self, own: Path) -> Path | None:
        """Of the winner's runs, the one whose models the search copies to its own folder."""
        if self.best is None:
            return None
        scores = [self.best.score, *(each.score for each in self.best.reruns)]
        runs = zip(scores, self.best.folders(own), strict=True)
        kept = {folder: score for score, folder in runs if score is not None and folder.is_dir()}
        return (min if self.objective.minimize else max)(kept, key=kept.__getitem__, default=None)

    @property
    def best(self) -> StoredTrial | None:
        return next((trial for trial in self.trials if trial.run_id == self.winner), None)

    @property
    def runner_up(self) -> StoredTrial | None:
        """The best other trial whose reruns' interval overlaps the winner's."""
        if self.best is None or self.best.rerun_interval is None:
            return None
        low, high = self.best.rerun_interval
        for trial in self.trials:
            other = trial.rerun_interval
            if trial is not self.best and other and other[0] <= high and low <= other[1]:
                return trial
        return None
