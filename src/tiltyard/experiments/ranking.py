"""Ranking a search's trials, and writing down the result."""

import csv
import io
import json
import logging
from collections import Counter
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
from tiltyard.runs.search import (
    StoredObjective,
    StoredParameter,
    StoredRerun,
    StoredSearch,
    StoredTrial,
)
from tiltyard.wording import ending, setting

logger = logging.getLogger(__name__)

_ROWS_SHOWN = 15
_ORDER = ("complete", "pruned", "failed")


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    folder: Path
    finished: bool  # if not, the winner is only the best so far
    winner: str | None = None  # a trial's run id; None if none is complete, like all that follows
    parameters: Mapping[str, Any] | None = None  # by path
    score: float | None = None  # its mean over fresh seeds, if it had any
    config: Path | None = None  # best.yaml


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


def write_ranking(space: Space, study: Study, folder: Path) -> StoredSearch:
    trials = _ranked(space, study)
    objective = scored_behaviors(space.settings({}), space.search.behavior)[0].objective
    ranking = StoredSearch(
        format=1,
        run_id=space.base.checkpoint_settings.run_id,
        method=space.search.method,
        objective=StoredObjective(**dict(objective)),
        parameters={path: _stored_axis(axis) for path, axis in space.axes.items()},
        winner=trials[0].run_id if trials and trials[0].state == "complete" else None,
        trials=trials,
    )
    files.write_json(folder / SEARCH_FILE, ranking.model_dump(exclude_unset=True))
    _write_csv(folder / "ranking.csv", ranking)
    return ranking


def write_results(space: Space, study: Study, folder: Path, *, finished: bool) -> SearchResult:
    ranking = write_ranking(space, study, folder)
    if ranking.trials:
        logger.info("Ranking, in full in %s:\n%s", folder / "ranking.csv", _table(space, ranking))
    if (winner := ranking.best) is None:
        return SearchResult(folder=folder, finished=finished)

    config = folder / "best.yaml"
    points = {each.name: each.point for each in study.trials()}
    files.write(config, runnable(space.settings(points[winner.run_id])).to_yaml())
    for name, count in _failures(study, space.search).items():
        logger.warning("%s failed on %d of its fresh seeds.", name, count)
    title, rival = "The winner" if finished else "The best so far", ranking.runner_up
    caveat = f" Its lead over {rival.run_id} is within seed noise." if rival else ""
    logger.info("%s is %s.%s Its settings are in %s.", title, winner.run_id, caveat, config)
    _copy_models(winner, space, study, folder, export=finished)
    return SearchResult(
        folder=folder,
        finished=finished,
        winner=winner.run_id,
        parameters=winner.parameters,
        score=winner.score if winner.rerun_mean is None else winner.rerun_mean,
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


def _ranked(space: Space, study: Study) -> list[StoredTrial]:
    """Rank the trials. Finalists go by their fresh seeds alone, as luck helped select them.

    Failures count first: a mean over the seeds that it survived would flatter a finalist.
    """
    search, failures = space.search, _failures(study, space.search)
    reruns = {each.name: rerun_names(each, search) for each in finalists(study, search)}
    last_attempts = {each.name: each for each in study.trials()}
    trials = [
        _stored_trial(trial, reruns.get(name, []), space, study)
        for name, trial in last_attempts.items()
        if trial.state != "running"
    ]

    def order(trial: StoredTrial) -> tuple[float, ...]:
        scores = map(study.sort_key, (trial.rerun_mean, trial.score))
        return _ORDER.index(trial.state), not trial.reruns, failures[trial.run_id], *scores

    return sorted(trials, key=order)


def _failures(study: Study, search: SearchSettings) -> Counter[str]:
    """Of each finalist's reruns."""
    return Counter(
        trial.name
        for trial in finalists(study, search)
        for name in rerun_names(trial, search)
        if study.record(name).error is not None
    )


def _copy_models(
    winner: StoredTrial, space: Space, study: Study, folder: Path, *, export: bool
) -> None:
    """Copy the models of the winner's best run to the search's folder, and export them."""
    runs = [winner.run_id, *(each.run_id for each in winner.reruns)]
    names = [name for name in runs if study.record(name).models]
    if not names:
        return  # its score was loaded from a log
    best = min(names, key=lambda name: study.sort_key(study.record(name).score))
    start = space.base.checkpoint_settings
    targets = [folder, *([Path(start.export_path)] if export and start.export_path else [])]
    for model in study.record(best).models:
        for target in targets:
            deliver(Path(start.results_dir, best, model), target)


def _stored_trial(trial: Trial, reruns: list[str], space: Space, study: Study) -> StoredTrial:
    record = study.record(trial.name)
    scored = {name: x for name in reruns if (x := study.record(name).score) is not None}
    scores = list(scored.values())
    extremes = (min(scores), max(scores)) if len(scores) > 1 else None
    return StoredTrial(
        run_id=trial.name,
        state=trial.state,
        parameters=space.applied(trial.point),
        score=trial.score,
        seconds=round(record.seconds, 2),
        error=record.error,
        reruns=[StoredRerun(run_id=name, score=score) for name, score in scored.items()],
        rerun_mean=fmean(scores) if scores else None,
        rerun_interval=bootstrap_interval(scores) or extremes,
    )


def _stored_axis(axis: Axis) -> StoredParameter:
    if axis.choices:
        return StoredParameter(choices=list(axis.choices))
    return StoredParameter(low=axis.low, high=axis.high, log=axis.log)


def _table(space: Space, ranking: StoredSearch) -> str:
    labels = [ending(path, space.axes) for path in space.axes]
    spread = "95% interval" if space.search.reruns >= FEWEST_SCORES else "Range"
    table = [["Trial", "State", "Score", "Fresh seeds", spread, *labels]]
    for trial in ranking.trials[:_ROWS_SHOWN]:
        scores = as_score(trial.score), as_score(trial.rerun_mean), span(trial.rerun_interval)
        values = (setting(each, figures=4) for each in trial.parameters.values())
        table.append([trial.run_id, trial.state, *scores, *values])
    return aligned(table)


def _write_csv(path: Path, ranking: StoredSearch) -> None:
    writer = csv.writer(text := io.StringIO())
    heads = "rank", "run_id", "state", "score", "rerun_mean", "rerun_low", "rerun_high", "seconds"
    writer.writerow(map(_cell, (*heads, *ranking.parameters, "error")))
    for rank, trial in enumerate(ranking.trials, 1):
        scores = trial.score, trial.rerun_mean, *(trial.rerun_interval or (None, None))
        cells = rank, trial.run_id, trial.state, *scores, trial.seconds
        writer.writerow(map(_cell, (*cells, *trial.parameters.values(), trial.error)))
    files.write(path, f"\N{BYTE ORDER MARK}{text.getvalue()}")  # or Excel guesses the encoding


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value)
    # A spreadsheet would run such text as a formula.
    is_formula = isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{value}" if is_formula else value
