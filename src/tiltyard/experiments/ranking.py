"""Ranking a search's trials, and writing down the result."""

import csv
import io
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from tiltyard.config.sections.experiments import ExperimentSettings, SearchSettings
from tiltyard.config.sections.settings import CheckpointSettings, Settings
from tiltyard.experiments.scores import scored_behaviors
from tiltyard.experiments.space import Axis, Space
from tiltyard.experiments.study import Study, Trial
from tiltyard.experiments.wording import aligned, as_score, span
from tiltyard.runs import files
from tiltyard.runs.delivery import deliver
from tiltyard.runs.folder import SEARCH_FILE
from tiltyard.runs.reporting.estimates import FEWEST_SCORES, bootstrap_interval
from tiltyard.wording import ending, setting

logger = logging.getLogger(__name__)

_ROWS_SHOWN = 15
_ORDER = ("complete", "pruned", "failed")


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    folder: Path
    finished: bool  # if not, the winner is only the best so far
    winner: str | None  # a trial's run id; None if none is complete, like all that follows
    parameters: Mapping[str, Any] | None  # by path
    score: float | None  # its mean over fresh seeds, if it had any
    config: Path | None  # best.yaml


@dataclass(frozen=True)
class _Entry:
    trial: Trial
    reruns: dict[str, float]  # scores by run id
    failures: int  # of its reruns

    @property
    def mean(self) -> float | None:
        return fmean(self.reruns.values()) if self.reruns else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """For the mean, or the scores' range if they are too few for that."""
        scores = list(self.reruns.values())
        if len(scores) < 2:
            return None
        return bootstrap_interval(scores) or (min(scores), max(scores))


def finalists(study: Study, search: SearchSettings) -> list[Trial]:
    """The best complete trials, if there is a choice to make. A point drawn twice counts once."""
    complete = [each for each in study.trials() if each.state == "complete"]
    best: list[Trial] = []
    for trial in sorted(complete, key=lambda each: study.sort_key(each.score)):
        if len(best) < search.finalists and all(trial.point != each.point for each in best):
            best.append(trial)
    return best if len(best) > 1 else []


def rerun_names(trial: Trial, search: SearchSettings) -> list[str]:
    return [f"{trial.name}-{count}" for count in range(search.reruns)]


def write_ranking(space: Space, study: Study, folder: Path) -> list[dict[str, Any]]:
    rows = [_row(each, space, study) for each in _ranked(study, space.search)]
    _write_json(folder / SEARCH_FILE, space, rows)
    _write_csv(folder / "ranking.csv", space, rows)
    return rows


def write_results(space: Space, study: Study, folder: Path, *, finished: bool) -> SearchResult:
    entries, rows = _ranked(study, space.search), write_ranking(space, study, folder)
    winner = entries[0] if entries and entries[0].trial.state == "complete" else None
    if rows:
        logger.info("Ranking, in full in %s:\n%s", folder / "ranking.csv", _table(space, rows))
    if winner is None:
        nothing: dict[str, Any] = dict.fromkeys(("winner", "parameters", "score", "config"))
        return SearchResult(folder=folder, finished=finished, **nothing)

    config = folder / "best.yaml"
    files.write(config, runnable(space.settings(winner.trial.point)).to_yaml())
    for each in entries:
        if each.failures:
            logger.warning("%s failed on %d of its fresh seeds.", each.trial.name, each.failures)
    title = "The winner" if finished else "The best so far"
    logger.info(
        "%s is %s.%s Its settings are in %s.", title, winner.trial.name, _caveat(entries), config
    )
    _copy_models(winner, space, study, folder, export=finished)
    return SearchResult(
        folder=folder,
        finished=finished,
        winner=winner.trial.name,
        parameters=rows[0]["parameters"],
        score=winner.trial.score if winner.mean is None else winner.mean,
        config=config,
    )


def runnable(settings: Settings) -> Settings:
    """A trial's settings as a config for a run of its own."""
    start = settings.checkpoint_settings
    own = CheckpointSettings(
        run_id=f"{start.run_id}_best",
        results_dir=start.results_dir,
        initialize_from=start.initialize_from,
    )
    alone = {"search": None, "experiment_settings": ExperimentSettings()}
    return settings.model_copy(update=alone | {"checkpoint_settings": own})


def _ranked(study: Study, search: SearchSettings) -> list[_Entry]:
    """Rank the trials. Finalists go by their fresh seeds alone, as luck helped select them.

    Failures count first: a mean over the seeds that it survived would flatter a finalist.
    """
    entries = []
    chosen = {each.name for each in finalists(study, search)}
    for trial in {each.name: each for each in study.trials()}.values():  # the last attempts
        names = rerun_names(trial, search) if trial.name in chosen else []
        records = {name: study.record(name) for name in names}
        scores = {name: each.score for name, each in records.items() if each.score is not None}
        failures = sum(each.error is not None for each in records.values())
        if trial.state != "running":
            entries.append(_Entry(trial, scores, failures))

    def order(entry: _Entry) -> tuple[float, ...]:
        state, scores = _ORDER.index(entry.trial.state), (entry.mean, entry.trial.score)
        return state, entry.mean is None, entry.failures, *map(study.sort_key, scores)

    return sorted(entries, key=order)


def _caveat(entries: list[_Entry]) -> str:
    first, second = (*(each.interval for each in entries[:2] if not each.failures), None, None)[:2]
    if first and second and first[0] <= second[1] and second[0] <= first[1]:
        return f" Its lead over {entries[1].trial.name} is within seed noise."
    return ""


def _copy_models(winner: _Entry, space: Space, study: Study, folder: Path, *, export: bool) -> None:
    """Copy the models of the winner's best run to the search's folder, and export them."""
    names = [name for name in (winner.trial.name, *winner.reruns) if study.record(name).models]
    if not names:
        return  # its score was loaded from a log
    best = min(names, key=lambda name: study.sort_key(study.record(name).score))
    start = space.base.checkpoint_settings
    targets = [folder, *([Path(start.export_path)] if export and start.export_path else [])]
    for model in study.record(best).models:
        for target in targets:
            deliver(Path(start.results_dir, best, model), target)


def _row(entry: _Entry, space: Space, study: Study) -> dict[str, Any]:
    trial, record = entry.trial, study.record(entry.trial.name)
    return {
        "run_id": trial.name,
        "state": trial.state,
        "parameters": space.applied(trial.point),
        "score": trial.score,
        "seconds": round(record.seconds, 2),
        "error": record.error,
        "reruns": [{"run_id": name, "score": score} for name, score in entry.reruns.items()],
        "rerun_mean": entry.mean,
        "rerun_interval": entry.interval,
    }


def _table(space: Space, rows: list[dict[str, Any]]) -> str:
    labels = [ending(path, space.axes) for path in space.axes]
    spread = "95% interval" if space.search.reruns >= FEWEST_SCORES else "Range"
    table = [["Trial", "State", "Score", "Fresh seeds", spread, *labels]]
    for row in rows[:_ROWS_SHOWN]:
        scores = as_score(row["score"]), as_score(row["rerun_mean"]), span(row["rerun_interval"])
        values = (setting(each, figures=4) for each in row["parameters"].values())
        table.append([row["run_id"], row["state"], *scores, *values])
    return aligned(table)


def _write_json(path: Path, space: Space, rows: list[dict[str, Any]]) -> None:
    def described(axis: Axis) -> dict[str, Any]:
        if axis.choices:
            return {"choices": axis.choices}
        return {"low": axis.low, "high": axis.high, "log": axis.log}

    objective = scored_behaviors(space.settings({}), space.search.behavior)[0].objective
    summary = {
        "format": 1,
        "run_id": space.base.checkpoint_settings.run_id,
        "method": space.search.method,
        "objective": objective.model_dump(exclude={"target", "patience"}),
        "parameters": {path: described(axis) for path, axis in space.axes.items()},
        "winner": rows[0]["run_id"] if rows and rows[0]["state"] == "complete" else None,
        "trials": rows,
    }
    files.write_json(path, summary)


def _write_csv(path: Path, space: Space, rows: list[dict[str, Any]]) -> None:
    writer = csv.writer(text := io.StringIO())
    heads = "rank", "run_id", "state", "score", "rerun_mean", "rerun_low", "rerun_high", "seconds"
    writer.writerow(map(_cell, (*heads, *space.axes, "error")))
    for rank, row in enumerate(rows, 1):
        scores = row["score"], row["rerun_mean"], *(row["rerun_interval"] or (None, None))
        cells = rank, row["run_id"], row["state"], *scores, row["seconds"]
        writer.writerow(map(_cell, (*cells, *row["parameters"].values(), row["error"])))
    files.write(path, f"\N{BYTE ORDER MARK}{text.getvalue()}")  # or Excel guesses the encoding


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value)
    # A spreadsheet would run such text as a formula.
    is_formula = isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{value}" if is_formula else value
