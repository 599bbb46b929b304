"""The same training several times over, to tell a result from luck."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from tiltyard.config.loading import Config, load_settings, or_auto
from tiltyard.config.sections.settings import Settings
from tiltyard.console import console
from tiltyard.errors import ConfigError, RunError
from tiltyard.experiments.display import open_display
from tiltyard.experiments.jobs import Job, JobResult, Progress, seed_stride
from tiltyard.experiments.scores import is_minimized
from tiltyard.experiments.supervisor import Supervisor, open_executor
from tiltyard.experiments.wording import aligned, as_score, span
from tiltyard.runs import files
from tiltyard.runs.delivery import deliver
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import deferring
from tiltyard.runs.reporting.estimates import FEWEST_SCORES, bootstrap_interval, interquartile_mean
from tiltyard.runs.steering.endpoint import Endpoint
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.start.filling_in import draw_seed, earlier_seed, run_folder, with_timestamp
from tiltyard.training.start.input_files import require_input_files
from tiltyard.training.start.starting_point import StartingPoint

logger = logging.getLogger(__name__)

_AFRESH = {"resume": False, "resume_from": None}
_EXPORT_PATH = "export_path.txt"
_NO_INTERVAL = f"an interval needs {FEWEST_SCORES} scores"


@dataclass(frozen=True, kw_only=True)
class ManyResult:
    scores: Mapping[str, float]  # by run id, of the runs that finished with a score
    errors: Mapping[str, str]  # by run id, of the runs that failed
    mean: float | None
    interquartile_mean: float | None
    interval: tuple[float, float] | None  # 95%, for the mean; needs five scores


def train_many(config: Config | None = None, *, quiet: bool = False, **flags: Any) -> ManyResult:
    """Train `num_runs` independent runs in other processes, as `tiltyard train --num-runs` does.

    The arguments are those of `train`, except that `env` must be a name or a path. A run that
    fails raises nothing: it is among the result's `errors`.
    """
    with console(bool(flags.get("debug")), quiet=quiet):
        settings = load_settings(or_auto(config, flags), **flags)
    return train_seeds(settings, quiet=quiet)


def train_seeds(settings: Settings, *, quiet: bool = False) -> ManyResult:
    interrupts, count = Interrupts(), settings.experiment_settings.num_runs
    where = settings.where("experiment_settings", "num_runs")
    if count > 1 and settings.env_settings.env_path is None:
        raise ConfigError(
            f"{where}: there is only one Editor, so it cannot serve {count} runs. "
            "Name a build with --env."
        )
    if settings.checkpoint_settings.inference:
        raise ConfigError(f"{where}: --inference plays one run. Name it with --run-id instead.")
    minimize = is_minimized(settings)
    settings = with_timestamp(settings)
    jobs = _jobs(settings)
    first = jobs[0].folder
    if settings.file == str(first.configuration):
        settings = _with_saved_export_path(settings, first)
    require_input_files(settings)
    export_path = settings.checkpoint_settings.export_path
    endpoint = Endpoint(first.seeds, interrupts.request_from_folder)
    with console(settings.debug, quiet=quiet) as terminal, endpoint.serving(), deferring():
        files.write(first.seeds / _EXPORT_PATH, export_path or "")
        plan = _Seeds(jobs)
        with open_display(terminal, verbose=True) as display:
            Supervisor(plan, open_executor(settings, count), display).run(interrupts, endpoint)
        result = _summarize(settings, jobs, plan.results)
        if export_path is not None and result.scores:
            best = (min if minimize else max)(result.scores, key=result.scores.__getitem__)
            folder = next(job.folder.path for job in jobs if job.name == best)
            for model in plan.results[best].models:
                deliver(folder / model, Path(export_path))
    interrupts.pass_on()
    return result


class _Seeds:
    def __init__(self, jobs: list[Job]) -> None:
        self._waiting, self.jobs_left = iter(jobs), len(jobs)
        self.results: dict[str, JobResult] = {}

    def next_job(self) -> Job | None:
        return next(self._waiting, None)

    def should_continue(self, progress: Progress) -> bool:
        return True

    def job_ended(self, result: JobResult, seconds: float) -> None:
        self.results[result.job] = result
        self.jobs_left -= 1
        if result.error:
            logger.error("[%s] %s", result.job, result.error.replace("\n", f"\n[{result.job}] "))


def _with_saved_export_path(settings: Settings, first: RunFolder) -> Settings:
    """It is in no run's configuration, since only the best of them is exported."""
    with suppress(OSError, ValueError):
        saved = files.read(first.seeds / _EXPORT_PATH).decode()
        path = settings.checkpoint_settings.export_path or saved or None
        return settings.replacing("checkpoint_settings", export_path=path)
    return settings


def _jobs(settings: Settings) -> list[Job]:
    start, stride = settings.checkpoint_settings, seed_stride(settings)
    names = [f"{start.run_id}-{index}" for index in range(settings.experiment_settings.num_runs)]
    runs = [settings.replacing("checkpoint_settings", run_id=name) for name in names]
    folders = [run_folder(each) for each in runs]
    if start.resume:
        if not any(folder.results() for folder in folders):
            raise RunError(
                f"There is no run to resume in {folders[0].path}, nor in those numbered after it. "
                "Check --run-id, which is given without the number, and --results-dir."
            )
        # One that failed at its start, or had yet to get a turn, starts now.
        runs = [
            each if folder.results() else each.replacing("checkpoint_settings", **_AFRESH)
            for each, folder in zip(runs, folders, strict=True)
        ]
    if not start.resume_if_exists:
        for each in runs:
            StartingPoint(each)  # which refuses now what would fail later

    seed = settings.env_settings.seed
    if seed == -1:
        resumed = folders if start.resume or start.resume_if_exists else []
        earlier = ((index, earlier_seed(folder)) for index, folder in enumerate(resumed))
        seed = next((s - index * stride for index, s in earlier if s is not None), draw_seed())
    return [Job.of(each, names[index], seed + index * stride) for index, each in enumerate(runs)]


def _summarize(settings: Settings, jobs: list[Job], results: Mapping[str, JobResult]) -> ManyResult:
    ends = [results.get(job.name, JobResult(job.name, "stopped")) for job in jobs]
    scores = {each.job: each.score for each in ends if each.score is not None}
    values = list(scores.values())
    result = ManyResult(
        scores=scores,
        errors={each.job: each.error for each in ends if each.error},
        mean=fmean(values) if values else None,
        interquartile_mean=interquartile_mean(values) if values else None,
        interval=bootstrap_interval(values),
    )
    runs = [
        {
            "run_id": job.name,
            "seed": job.settings["env_settings"]["seed"],
            "state": "failed" if end.error else end.state,
            "score": end.score,
            "error": end.error,
        }
        for job, end in zip(jobs, ends, strict=True)
    ]
    base = run_folder(settings).path
    path = base.with_name(f"{base.name}_runs.json")
    totals = {key: getattr(result, key) for key in ("mean", "interquartile_mean", "interval")}
    files.write_json(path, {"format": 1, "runs": runs, **totals})

    rows = [(r["run_id"], str(r["seed"]), r["state"], as_score(r["score"])) for r in runs]
    logger.info(
        "Results, also in %s:\n%s\n  Mean %s (%s). Interquartile mean %s.",
        path,
        aligned([("Run", "Seed", "State", "Score"), *rows]),
        as_score(result.mean),
        f"95% interval: {span(result.interval)}" if result.interval else _NO_INTERVAL,
        as_score(result.interquartile_mean),
    )
    return result
