"""Deciding what the settings leave open, so that configuration.yaml records what really ran."""

import random
import time
from contextlib import suppress
from pathlib import Path

from tiltyard.config.files.reader import read_file
from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError
from tiltyard.runs.folder import RunFolder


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
    with suppress(ConfigError, LookupError, TypeError, ValueError):
        return int(read_file(run.configuration)[0]["env_settings"]["seed"])
    return None


def _with_start(settings: Settings) -> Settings:
    run = run_folder(settings)
    if not (settings.checkpoint_settings.resume_if_exists and run.results()):
        return settings
    settings = settings.replacing("checkpoint_settings", resume=True)
    # Both are for the first start alone. A run that was killed before it saved has yet to have one.
    if any(folder.checkpoints() for folder in run.behaviors()):
        return settings.replacing("checkpoint_settings", initialize_from=None, lesson=None)
    return settings
