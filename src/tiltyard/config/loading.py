"""From a config file and flags to `Settings`."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from tiltyard.config.copies import with_usual_copies
from tiltyard.config.files.limits import admit, admit_behaviors
from tiltyard.config.files.reader import copy_data, read_file
from tiltyard.config.files.source_lines import KeyPath, SourceLines, did_you_mean
from tiltyard.config.files.values import brief, is_null
from tiltyard.config.flags import EVERY_BEHAVIOR, FLAGS, spelling
from tiltyard.config.legacy.flags import modernize_flags
from tiltyard.config.legacy.formats import modernize
from tiltyard.config.merging import over_defaults
from tiltyard.config.notices import notices
from tiltyard.config.problems import Problems
from tiltyard.config.saved import (
    FILE_NAME,
    drop_one_start_keys,
    file_to_resume,
    prepare_to_resume,
    reopen_budgets,
)
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import CheckpointSettings, Settings, is_weights_file
from tiltyard.config.trainer_types import TRAINER_TYPES, hyperparameters_of
from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

Config = str | PathLike[str] | Mapping[str, Any]

AUTO_CONFIG = {"default_settings": {"trainer_type": "auto"}}


def load_settings(config: Config | None = None, **flags: Any) -> Settings:
    """Resolve a YAML or JSON file, or a mapping of the same shape, and the flags that override it.

    Flags are the command line's, with underscores: `load_settings("ball.yaml", run_id="first")`.
    None means that a flag was not given. Without a config, a resumed run has its own settings,
    and in a new run every behavior gets PPO's defaults.
    Raises one `ConfigError` that lists every problem.
    """
    return read_raw_config(config, **flags).resolve()


@dataclass(frozen=True)
class RawConfig:
    """A config as it was written, in today's format, and the flags that will override it."""

    data: dict[str, Any]
    places: SourceLines
    flags: dict[str, Any]

    def changed(self, changes: Mapping[KeyPath, Any]) -> "RawConfig":
        """As if the file had these values, so that the settings which follow from them do."""
        data = copy_data(self.data)
        for keys, value in changes.items():
            _put(data, keys, copy_data(value))
        return replace(self, data=data)

    def resolve(self) -> Settings:
        data, flags, places = copy_data(self.data), self.flags, self.places
        report = Problems(places)
        _resolve_behaviors(data, report)
        _apply_flags(data, flags, places)
        settings = report.validate(Settings, data)
        if settings is None or report.failed:
            raise report.failure()
        report.warn_all(notices(settings, data))
        if "buffer_device" in flags and not _targets(FLAGS["buffer_device"].keys, data):
            logger.warning("--buffer-device has no effect, as no behavior has a replay buffer.")
        return with_usual_copies(settings).located(places)


def read_raw_config(config: Config | None = None, **flags: Any) -> RawConfig:
    given = _given(flags)
    flags = modernize_flags(given)
    if config is None and (saved := file_to_resume(flags)):
        logger.info("Using the run's own settings, from %s.", saved)
        data, places = _read(saved)
        prepare_to_resume(data, flags)
    else:
        data, places = _read(config)
        drop_one_start_keys(data, places, flags)
    data, places = modernize(data, places, _path(given, "curriculum"), _path(given, "sampler"))
    admit(data, places.where(()))
    if isinstance(listed := data.get("behaviors"), dict):
        admit_behaviors(len(listed), data.get("default_settings"), places.where(("behaviors",)))
    return RawConfig(data, places, flags)


def resolve_quietly(data: dict[str, Any]) -> Settings | None:
    """The settings for data in today's format, if it is valid. Logs nothing."""
    data, report = copy_data(data), Problems(SourceLines(), quiet=True)
    _resolve_behaviors(data, report)
    settings = report.validate(Settings, data)
    return None if report.failed else settings


def check(config: Config | None = None, **flags: Any) -> dict[str, Any]:
    """The settings that `train` would use, in the shape of configuration.yaml.

    Raises a `ConfigError` that lists every problem. Warnings go to the `tiltyard` logger.
    """
    return load_settings(or_auto(config, flags), **flags).to_dict()


def or_auto(config: Config | None, flags: dict[str, Any]) -> Config | None:
    """The config, or else one for `auto`.

    A run that resumes has settings of its own, and one that starts from another run takes those.
    """
    flags = {name: value for name, value in flags.items() if value not in (None, False)}
    if config is not None or flags.keys() & {"resume", "resume_from", "load"}:
        return config
    if file_to_resume(flags):
        return None
    results = Path(str(flags.get("results_dir", CheckpointSettings().results_dir)))
    if "initialize_from" in flags and not is_weights_file(source := str(flags["initialize_from"])):
        return _behaviors_of(results / source)
    return AUTO_CONFIG


def _behaviors_of(run: Path) -> Config | None:
    """None, and so PPO's defaults, if `mlagents-learn` was killed before it saved its settings."""
    file = run / FILE_NAME
    advice = "The new run takes its settings from that file. Restore it, or give a config."
    if not os.path.exists(file):  # noqa: PTH110 (pathlib's raises if overlong)
        if os.path.isdir(run) and any(run.glob("*/events.out.tfevents.*.tiltyard.*")):  # noqa: PTH112
            raise ConfigError(f"{file} is missing. {advice}")
        return None
    try:
        data, _ = read_file(file)
    except ConfigError as error:
        raise ConfigError(f"{error}\n{advice}") from error
    # That section follows the behaviors, so without it they may have been cut short.
    is_whole = isinstance(data, dict) and "env_settings" in data
    if is_whole:
        reopen_budgets(data)
    if not (is_whole and (settings := resolve_quietly(data)) and settings.every_behavior):
        raise ConfigError(f"{file} is incomplete, or has settings that are not valid. {advice}")
    own = {"init_path", "init_mapping"}
    if len(settings.behaviors) <= 1:  # which may have been renamed since
        return {"default_settings": settings.every_behavior[-1].model_dump(exclude=own)}
    return {"behaviors": {k: x.model_dump(exclude=own) for k, x in settings.behaviors.items()}}


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    for name in flags:
        if name not in FLAGS:
            by_key = {flag.keys[-1]: flag.name for flag in FLAGS.values() if flag.keys}
            guess = did_you_mean(by_key.get(name, name), FLAGS)
            raise ConfigError(f"There is no flag called {name!r}.{guess}")
    return {name: value for name, value in flags.items() if value is not None}


def _path(flags: dict[str, Any], name: str) -> Path | None:
    """Old scripts pass the word None for no file."""
    return None if is_null(flags.get(name)) else Path(str(flags[name]))


def _read(config: Config | None) -> tuple[dict[str, Any], SourceLines]:
    if config is None or isinstance(config, Mapping):
        admit(config, "settings")
        data, places = copy_data(config), SourceLines()
    else:
        data, places = read_file(Path(config))
        if data is None or data == {}:
            logger.warning("%s is empty, so every behavior gets PPO's defaults.", config)
    if data is not None and not isinstance(data, dict):
        raise ConfigError(
            f"{config}:1: a config holds sections such as 'behaviors:', but this file holds "
            f"{brief(data)}. Check that it is the right file."
        )
    reopen_budgets(data or {})
    return data or {"default_settings": {}}, places


def _behaviors(data: dict[str, Any]) -> dict[KeyPath, dict[str, Any]]:
    """The data of `default_settings` and of each behavior, by its keys."""
    blocks: dict[KeyPath, Any] = {("default_settings",): data.get("default_settings")}
    if isinstance(data.get("behaviors"), dict):
        blocks |= {("behaviors", name): block for name, block in data["behaviors"].items()}
    return {keys: block for keys, block in blocks.items() if isinstance(block, dict)}


def _resolve_behaviors(data: dict[str, Any], report: Problems) -> None:
    """Make each behavior's data complete in itself."""
    defaults = data.get("default_settings")
    for keys, block in _behaviors(data).items():
        inherits = isinstance(defaults, dict) and block is not defaults
        _tidy_behavior(block, keys, report, inherits=inherits)
    listed = data.get("behaviors")
    if not isinstance(listed, dict):
        return
    if not isinstance(defaults, dict):
        listed |= {name: {} for name, block in listed.items() if is_null(block)}
        return
    resolved = report.validate(BehaviorSettings, defaults, ("default_settings",))
    listed |= {
        name: copy_data(over_defaults(block, defaults, resolved)) for name, block in listed.items()
    }


def _tidy_behavior(
    block: dict[str, Any], keys: KeyPath, report: Problems, *, inherits: bool
) -> None:
    if "framework" in block:
        del block["framework"]
        report.warn((*keys, "framework"), "framework no longer has any effect. Remove it.")
    if not inherits and block.get("hyperparameters") and "trainer_type" not in block:
        report.error(
            (*keys, "hyperparameters"),
            f"hyperparameters need a trainer_type beside them: {', '.join(TRAINER_TYPES)}. Add it.",
        )
    if isinstance(signals := block.get("reward_signals"), dict):
        _tidy_signals(signals, (*keys, "reward_signals"), report)


def _tidy_signals(signals: dict[str, Any], at: KeyPath, report: Problems) -> None:
    """A signal with nothing under it is on. One set to off, or to the word None, is off."""
    for name, signal in signals.items():
        if signal is None:
            signals[name] = {}
            if name != "extrinsic":
                message = f"listing {name} turns it on, even without settings."
                report.warn((*at, name), f"{message} Remove it to turn it off.")
        elif is_null(signal):
            signals[name] = False


def _apply_flags(data: dict[str, Any], flags: dict[str, Any], places: SourceLines) -> None:
    for name, value in flags.items():
        for keys in _targets(FLAGS[name].keys, data):
            _put(data, keys, value)
            places.flags[keys] = spelling(name)
    # Resuming wins over initialize_from, unless only the latter was typed.
    start = data.get("checkpoint_settings")
    if flags.get("initialize_from") and not flags.get("resume") and isinstance(start, dict):
        for key in ("resume", "load_model"):
            if start.pop(key, None) is True:
                where = places.where(("checkpoint_settings", key))
                logger.warning("%s: %s is ignored, as --initialize-from was given.", where, key)


def _targets(keys: tuple[str, ...], data: dict[str, Any]) -> list[KeyPath]:
    """The settings that a flag overrides."""
    if keys[:2] != EVERY_BEHAVIOR:
        return [keys]
    return [(*at, *keys[2:]) for at, block in _behaviors(data).items() if _has(block, keys[2:])]


def _has(block: dict[str, Any], keys: tuple[str, ...]) -> bool:
    """Whether a behavior has this setting. Its hyperparameters depend on its trainer type."""
    section = hyperparameters_of(block.get("trainer_type", "ppo"))
    return keys[0] != "hyperparameters" or bool(section and keys[1] in section.model_fields)


def _put(data: Any, keys: KeyPath, value: Any) -> None:
    for key, following in pairwise(keys):
        if isinstance(key, str) and is_null(data.get(key)):
            data[key] = {}
        data = data[key]
        if not isinstance(data, dict if isinstance(following, str) else list):
            return  # validation reports that this is not a section
    data[keys[-1]] = value
