"""What is trained when no config is given."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from tiltyard.config.files.reader import read_file
from tiltyard.config.loading import Config, resolve_quietly
from tiltyard.config.saved import FILE_NAME, file_to_resume
from tiltyard.config.sections.settings import CheckpointSettings
from tiltyard.errors import ConfigError

AUTO_CONFIG = {"default_settings": {"trainer_type": "auto"}}


def or_auto(config: Config | None, flags: dict[str, Any]) -> Config | None:
    """The config, or else one for `auto`.

    A run that resumes has settings of its own. One that starts from the weights of another trainer
    type gets None, and so PPO's defaults, as it would from `mlagents-learn`.
    """
    flags = {name: value for name, value in flags.items() if value not in (None, False)}
    if config is not None or flags.keys() & {"resume", "resume_from", "load"}:
        return config
    if file_to_resume(flags):
        return None
    results = Path(str(flags.get("results_dir", CheckpointSettings().results_dir)))
    if "initialize_from" in flags and not _used_auto(results / str(flags["initialize_from"])):
        return None
    return AUTO_CONFIG


def _used_auto(run: Path) -> bool:
    with suppress(ConfigError):
        data, _ = read_file(run / FILE_NAME)
        if settings := isinstance(data, dict) and resolve_quietly(data):
            return any(each.hyperparameters.chooses_settings for each in settings.every_behavior)
    return False
