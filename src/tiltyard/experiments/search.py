"""A search from start to end: opening its study, running its trials, and naming a winner."""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tiltyard.config.legacy.grimagents import read_search
from tiltyard.config.loading import Config, RawConfig, or_auto
from tiltyard.config.sections.settings import Settings
from tiltyard.console import console, errors_only
from tiltyard.errors import ConfigError, RunError
from tiltyard.experiments.display import open_display
from tiltyard.experiments.ranking import SearchResult, write_results
from tiltyard.experiments.space import Point, Space
from tiltyard.experiments.study import Study
from tiltyard.experiments.supervisor import Supervisor, open_executor
from tiltyard.experiments.trials import Trials
from tiltyard.runs import files
from tiltyard.runs.folder import STUDY_FILE, RunFolder
from tiltyard.runs.in_use import deferring, newest
from tiltyard.runs.naming import unused
from tiltyard.runs.steering.endpoint import Endpoint
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.start.filling_in import draw_seed, run_folder, timestamp
from tiltyard.training.start.input_files import require_input_files

logger = logging.getLogger(__name__)

_OF_THE_GAME = {"env_path", "env_args", "num_envs", "num_areas"}


def search(
    config: Config | None = None,
    *,
    method: str | None = None,
    trials: int | None = None,
    quiet: bool = False,
    **flags: Any,
) -> SearchResult:
    """Tune the settings that the config's `search` section names, as `tiltyard search` does.

    If it names none, each trainer type has a default space. Without a config that type is `auto`.
    `method` and `trials` override that section's. The other arguments are those of `train`, except
    that `env` must be a name or a path, and `config` may be a grimagents file. Calling it again
    carries an unfinished search on.
    """
    if config is None and (flags.get("resume") or flags.get("resume_if_exists")):
        raise ConfigError("To carry on a search, run the same command again, with its config.")
    with console(bool(flags.get("debug")), quiet=quiet):
        raw = read_search(or_auto(config, flags), method, **flags)
        space = Space(_overridden(raw, method=method, trials=trials))
    return run_search(space, quiet=quiet)


def run_search(
    space: Space,
    *,
    first_index: int = 0,
    known: Sequence[tuple[Point, float]] = (),
    extend: bool = False,
    quiet: bool = False,
) -> SearchResult:
    """Run or continue a search. A grid starts at `first_index`, and `known` are earlier results.

    With `extend`, a finished search gets as many trials again, rather than being left as it is.
    """
    base, interrupts = space.base, Interrupts()
    if base.checkpoint_settings.inference or base.experiment_settings.num_runs > 1:
        raise ConfigError(
            "A search takes neither --inference nor --num-runs. For more seeds, raise its reruns."
        )
    if not 0 <= first_index <= space.grid_size:
        raise ConfigError(
            f"There is no grid point {first_index}: they run from 0 to {space.grid_size - 1}."
        )
    require_input_files(base)
    folder = search_folder(space)
    endpoint = Endpoint(RunFolder(folder).logs, interrupts.request_from_folder)
    with (
        console(base.debug, quiet=quiet) as terminal,
        RunFolder(folder).locked(),
        endpoint.serving(),
        errors_only("optuna"),
    ):
        try:
            study = _open_study(space, folder, extend)
            _add_known(space, study, known)
            plan = Trials(space, study, _indices(space, study, first_index, extend), folder)
            study.set_note("finished", False)
            logger.info("Searching in %s, with up to %d runs to go.", folder, plan.jobs_left)
            if _has_no_budget(base):
                logger.warning(
                    "Each trial trains until it stops improving, which can take long. To compare "
                    "them sooner, and to stop poor ones early, add --max-steps."
                )
            # The Editor's user must be told when to press Play.
            verbose = base.debug or base.env_settings.env_path is None
            with deferring():
                with open_display(terminal, verbose=verbose) as display:
                    supervisor = Supervisor(plan, open_executor(base, 1), display)
                    finished = supervisor.run(interrupts, endpoint)
                result = write_results(space, study, folder, finished=finished)
            # Only now, or the same command under --timestamp would start anew, with no winner yet.
            study.set_note("finished", finished)
        except OSError as error:
            raise RunError(
                f"The search cannot go on: {error}. Finished trials are unharmed. Check the disk's "
                "free space, and run the same command again."
            ) from error
    interrupts.pass_on()
    if result.winner is None and any(each.state == "failed" for each in study.trials()):
        raise RunError("Every trial failed, for the reasons above.")
    return replace(result, config=result.config and newest(result.config))


def search_folder(space: Space) -> Path:
    run = run_folder(space.base).path
    return run.with_name(f"{run.name}_search")


def _overridden(raw: RawConfig, **values: Any) -> RawConfig:
    given = {key: value for key, value in values.items() if value is not None}
    raw.places.flags.update({("search", key): f"--{key}" for key in given})
    return raw.changed({("search", key): value for key, value in given.items()})


def _open_study(space: Space, folder: Path, extend: bool) -> Study:
    """Open or replace the study. An unfinished one is kept even under --force, to be continued."""
    start, path, identity = space.base.checkpoint_settings, folder / STUDY_FILE, _identity(space)
    study = Study(path, space)
    is_other = study.note("identity", identity) != identity
    may_replace = start.force or start.timestamp
    if is_other or (study.note("finished") and may_replace and not extend):
        if study.has_scores and not may_replace:
            raise RunError(
                f"{folder} holds a search with other settings, whose scores cannot be compared "
                "with these. Choose another --run-id, or replace it with --force."
            )
        names = [] if study.has_scores else study.names
        logger.info("Moved the earlier search to %s.", _set_aside(folder))
        study = Study(path, space)
        study.set_note("names", names)  # of runs that only failed, whose folders are free to take
    if study.note("identity") is None:
        seed = space.base.env_settings.seed
        study.set_note("seed", draw_seed() if seed == -1 else seed)
        study.set_note("identity", identity)
    return study


def _identity(space: Space) -> str:
    """Hash what the scores depend on. Defaults are left out, so new settings keep old hashes."""
    settings = space.settings({})
    ignored: dict[str, Any] = dict.fromkeys(
        ("search", "checkpoint_settings", "experiment_settings", "torch_settings", "debug"), True
    )
    ignored["env_settings"] = {*type(settings.env_settings).model_fields} - _OF_THE_GAME
    facts = {
        "settings": settings.model_dump(exclude=ignored, exclude_defaults=True),
        "axes": {path: asdict(replace(axis, targets=[])) for path, axis in space.axes.items()},
        "order": list(space.axes),
        "is_grid": space.search.method == "grid",
        "behavior": space.search.behavior,
        "start": [
            settings.checkpoint_settings.initialize_from,
            settings.checkpoint_settings.lesson,
        ],
        "time_limit": settings.checkpoint_settings.time_limit,
    }
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _set_aside(folder: Path) -> Path:
    aside = unused(folder / f"earlier{timestamp()}")
    files.move({folder / STUDY_FILE: aside / STUDY_FILE})  # it must be gone before the next begins
    with deferring():
        files.move({file: aside / file.name for file in folder.iterdir() if file.is_file()})
    return aside


def _add_known(space: Space, study: Study, known: Sequence[tuple[Point, float]]) -> None:
    trials, unusable = study.trials(), 0
    seen = [(each.point, each.score) for each in trials]
    number = sum(each.index is None for each in trials)
    start = space.base.checkpoint_settings
    for given, score in known:
        unusable += 1
        # The result may lack a path, or be out of range.
        with suppress(KeyError, OverflowError, TypeError, ValueError):
            point = {path: axis.drawn_like(given[path]) for path, axis in space.axes.items()}
            if (point, score) not in seen:
                name = f"{start.run_id}_loaded{number:02}{timestamp() if start.timestamp else ''}"
                study.add(name, None, point, float(score))
                seen.append((point, score))
                number += 1
            unusable -= 1
    if unusable:
        logger.warning("%d earlier results lie outside this search, and are left out.", unusable)


def _indices(space: Space, study: Study, first_index: int, extend: bool) -> range:
    if space.search.method == "grid":
        return range(first_index, space.grid_size)
    if extend and study.note("finished"):
        drawn = [each.index for each in study.trials() if each.index is not None]
        study.set_note("first_index", max(drawn, default=-1) + 1)
    first = study.note("first_index", 0)
    return range(first, first + space.search.trials)


def _has_no_budget(settings: Settings) -> bool:
    is_open = any(each.is_open("max_steps") for each in settings.every_behavior)
    return is_open and settings.checkpoint_settings.time_limit is None
