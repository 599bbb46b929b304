"""Deciding what the settings leave open, so that configuration.yaml records what really ran."""

import random
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tiltyard.config.files.values import is_null
from tiltyard.config.sections.settings import Settings
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.record import read_configuration


def fill_in_settings(settings: Settings) -> Settings:
    settings = _with_start(with_timestamp(settings))
    if settings.env_settings.seed == -1:
        earlier = (
            earlier_seed(run_folder(settings)) if settings.checkpoint_settings.resume else None
        )
        settings = settings.replacing(
            "env_settings", seed=draw_seed() if earlier is None else earlier
        )
    return settings.model_copy(update={"search": None})


def run_folder(settings: Settings) -> RunFolder:
    start = settings.checkpoint_settings
    return RunFolder(Path(start.results_dir) / start.run_id)


def timestamp() -> str:
    """To follow a run id."""
    return time.strftime("-%Y-%m-%d_%H-%M-%S")


def with_timestamp(settings: Settings) -> Settings:
    """A run with a new name could never be resumed, so resuming wins."""
    start = settings.checkpoint_settings
    is_stamped = start.timestamp and not (start.resume or start.resume_if_exists)
    run_id = start.run_id + (timestamp() if is_stamped else "")
    return settings.replacing("checkpoint_settings", run_id=run_id, timestamp=False)


def draw_seed() -> int:
    return random.SystemRandom().randrange(10000)


def earlier_seed(run: RunFolder) -> int | None:
    with suppress(TypeError, ValueError):
        return int(_earlier(run, "env_settings", "seed"))
    return None


def _earlier(run: RunFolder, section: str, key: str) -> Any:
    with suppress(LookupError, TypeError):
        return read_configuration(run.configuration)[section][key]
    return None


def _with_start(settings: Settings) -> Settings:
    """A resumed run keeps its source, for any behavior that was killed before it saved."""
    run, start = run_folder(settings), settings.checkpoint_settings
    if not (start.resume or (start.resume_if_exists and run.results())):
        return settings
    earlier = _earlier(run, "checkpoint_settings", "initialize_from")
    source = start.initialize_from or (None if is_null(earlier) else str(earlier))
    settings = settings.replacing("checkpoint_settings", resume=True, initialize_from=source)
    # There, a lesson is for the first start alone. A run that has not saved has yet to have one.
    if start.resume_if_exists and any(folder.checkpoints() for folder in run.behaviors()):
        return settings.replacing("checkpoint_settings", lesson=None)
    return settings
