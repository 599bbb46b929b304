"""A search's state: an Optuna study, in a journal file that survives a kill at any instant."""

import json
import math
import zlib
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import RandomSampler, TPESampler
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from tiltyard.errors import RunError
from tiltyard.experiments.scores import is_minimized
from tiltyard.experiments.space import Axis, Point, Space
from tiltyard.runs.in_use import retry
from tiltyard.training.results import MILESTONES

FORMAT_VERSION = 1
# A trial is pruned if its best score so far is below the median of the finished trials' at the
# same milestone. Learning is often flat at first, so none is judged early or against only a few.
_PRUNER = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=MILESTONES // 4)
_STATES: dict[TrialState, "State"] = {
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}

State = Literal["running", "complete", "pruned", "failed"]


@dataclass(frozen=True)
class Trial:
    number: int  # Optuna's
    index: int | None  # in the grid, or in the order of drawing; None if it was run elsewhere
    name: str
    point: Point
    state: State
    score: float | None


@dataclass
class RunRecord:
    """What the study stores about one run: a trial's, or a finalist's on a fresh seed."""

    has_begun: bool = False
    seconds: float = 0.0
    score: float | None = None
    error: str | None = None
    models: list[str] = field(default_factory=list)


class Study:
    """A search's trials and notes. Only the search writes them, so viewers can read at any time."""

    def __init__(self, path: Path, space: Space) -> None:
        self._axes = space.axes
        self._minimize = is_minimized(space.settings({}), space.search.behavior)
        self._distributions = {path: _distribution(axis) for path, axis in space.axes.items()}
        _drop_torn_line(path)
        try:
            self._storage = JournalStorage(_Journal(str(path), _NoLock(str(path))))
        except (AssertionError, LookupError, TypeError, ValueError) as error:
            raise RunError(
                f"{path} is damaged, or is not a study. Move it away to start the search afresh."
            ) from error
        self._study = optuna.create_study(
            storage=self._storage,
            study_name="search",
            direction="minimize" if self._minimize else "maximize",
            pruner=_PRUNER,
            load_if_exists=True,
        )
        self._notes = self._study.user_attrs
        if self.note("format") is None:
            self.set_note("format", FORMAT_VERSION)
        elif self.note("format") > FORMAT_VERSION:
            raise RunError(f"{path} is from a newer Tiltyard. Upgrade to read it.")

    @property
    def has_scores(self) -> bool:
        return bool(self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))

    @property
    def names(self) -> list[str]:
        """The ids of the runs that this study started, or took over from one with no scores."""
        own = (each.user_attrs.get("run_id") for each in self._study.get_trials(deepcopy=False))
        recorded = (key.removeprefix("run ") for key in self._notes if key.startswith("run "))
        return [*filter(None, own), *recorded, *self.note("names", ())]

    def sort_key(self, score: float | None) -> float:
        """A key that sorts the best score first, and a missing score last."""
        return math.inf if score is None else score if self._minimize else -score

    def note(self, key: str, default: Any = None) -> Any:
        return self._notes.get(key, default)

    def set_note(self, key: str, value: Any) -> None:
        self._study.set_user_attr(key, value)
        self._notes[key] = value

    def record(self, name: str) -> RunRecord:
        return RunRecord(**self.note(f"run {name}", {}))

    def set_record(self, name: str, record: RunRecord) -> None:
        self.set_note(f"run {name}", asdict(record))

    def trials(self) -> list[Trial]:
        """The search's own trials, without any that an Optuna viewer has added."""
        frozen = self._study.get_trials(deepcopy=False)
        return [self._trial(each) for each in frozen if "run_id" in each.user_attrs]

    def draw(self, *, guided: bool, seed: int) -> Point:
        """Sample a point. Each trial has its own seed, so a resumed search repeats no draw."""
        seed = zlib.crc32(f"{seed} {len(self._study.get_trials(deepcopy=False))}".encode())
        sampler = TPESampler(n_startup_trials=2, seed=seed) if guided else RandomSampler(seed)
        # Drawn in a copy, so that a trial enters the journal whole or not at all.
        copy = optuna.create_study(direction=self._study.direction, sampler=sampler)
        copy.add_trials(self._study.get_trials(deepcopy=False) if guided else [])
        return self._decoded(copy.ask(self._distributions).params)

    def add(self, name: str, index: int | None, point: Point, score: float | None = None) -> Trial:
        """Add a trial, complete if it has a score. Raises ValueError for a point out of range."""
        self._study.add_trial(
            optuna.trial.create_trial(
                state=TrialState.RUNNING if score is None else TrialState.COMPLETE,
                value=score,
                params={path: _encoded(value) for path, value in point.items()},
                distributions=self._distributions,
                user_attrs={"run_id": name, "index": index},
            )
        )
        return self._trial(self._study.get_trials(deepcopy=False)[-1])

    def should_prune(self, trial: Trial, milestone: int, score: float) -> bool:
        """Record a milestone's first score, and say whether it is poor enough to prune."""
        frozen = self._study.get_trials(deepcopy=False)[trial.number]
        if milestone in frozen.intermediate_values:
            return False
        study_id = self._storage.get_study_id_from_name(self._study.study_name)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        self._storage.set_trial_intermediate_value(trial_id, milestone, score)
        return _PRUNER.prune(self._study, self._storage.get_trial(trial_id))

    def end(self, trial: Trial, state: State, score: float | None) -> None:
        (told,) = (theirs for theirs, ours in _STATES.items() if ours == state)
        self._study.tell(trial.number, score if state == "complete" else None, told)

    def _trial(self, frozen: FrozenTrial) -> Trial:
        name, index = frozen.user_attrs["run_id"], frozen.user_attrs["index"]
        state = _STATES.get(frozen.state, "running")
        return Trial(frozen.number, index, name, self._decoded(frozen.params), state, frozen.value)

    def _decoded(self, params: dict[str, Any]) -> Point:
        return {
            path: next(each for each in axis.choices if _encoded(each) == params[path])
            if axis.choices
            else params[path]
            for path, axis in self._axes.items()
        }


class _Journal(JournalFileBackend):
    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        retry(partial(super().append_logs, logs))  # another program may have it open


class _NoLock(JournalFileOpenLock):
    """Replaces Optuna's lock file, which would outlive a kill. The folder is already locked."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def _drop_torn_line(path: Path) -> None:
    """Remove the half line that a full disk or a power cut left, which would spoil the next."""
    if path.is_file() and not (content := path.read_bytes()).endswith(b"\n"):
        with path.open("r+b") as file:
            file.truncate(content.rfind(b"\n") + 1)


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.choices:
        return CategoricalDistribution([_encoded(each) for each in axis.choices])
    if axis.integer:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)


def _encoded(value: Any) -> Any:
    """Turn a list or a dict into JSON, since Optuna stores only single values."""
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value
