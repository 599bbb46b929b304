"""A grimagents JSON file: the path of a trainer config, flags for it, and perhaps a search."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tiltyard.config.files.reader import read_file
from tiltyard.config.files.source_lines import KeyPath, SourceLines, did_you_mean
from tiltyard.config.files.text import read_text
from tiltyard.config.files.values import brief, read_number
from tiltyard.config.flags import FLAGS, Flag, spelling
from tiltyard.config.legacy.entries import Entry
from tiltyard.config.legacy.grimagents_search import convert_search
from tiltyard.config.loading import Config, RawConfig, read_raw_config
from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

_TRAINER_CONFIG = "trainer-config-path"
_REQUIRED = {_TRAINER_CONFIG: "the path of the trainer's YAML", "--run-id": "a name for the run"}
# For any other key, 0 leaves the flag out.
_ZERO_COUNTS = (
    *("seed", "quality_level", "lesson", "capture_frame_rate", "target_reward"),
    *("max_lifetime_restarts", "restarts_rate_limit_n"),
)
# The keys of the file that give way to a typed flag, besides its own.
_DISPLACED = {
    "resume": ("timestamp", "inference"),
    "initialize_from": ("resume", "load"),
    "cpu": ("torch_device",),
    "slow": ("time_scale", "width", "height", "target_frame_rate"),
}


@dataclass(frozen=True)
class Options:
    trainer_config: str
    flags: dict[str, Any]
    origins: Mapping[str, str] = field(default_factory=dict)  # 'file:line', by flag as it is typed
    search: Entry = field(default_factory=lambda: Entry(None, SourceLines()))

    def draft(self) -> RawConfig:
        draft = read_raw_config(self.trainer_config, **self.flags)
        return replace(draft, places=_PlacesWithOrigins(**vars(draft.places), origins=self.origins))

    def search_draft(self, method: str | None) -> RawConfig:
        """The file's search takes the place of any in the trainer config."""
        if not self.search.value:
            raise ConfigError(
                f"{self.search.where}: there is nothing to search. "
                "`grimsearch --edit-config FILE` adds a search section to a file without one."
            )
        draft, fallbacks = self.draft(), {}
        if "--num-runs" in self.origins and draft.flags["num_runs"] > 1:
            fallbacks["reruns"] = self.search.holding(draft.flags.pop("num_runs"))
            logger.warning(
                "%s: in a search, --num-runs is the number of fresh seeds for each of the best "
                "trials.",
                self.origins["--num-runs"],
            )
        search = self.search.holding(fallbacks | convert_search(self.search, method, draft.data))
        return draft.changed({("search",): search.unpack(draft.places, ("search",))})


@dataclass
class _PlacesWithOrigins(SourceLines):
    """Names the line that holds a flag, if it was not typed."""

    origins: Mapping[str, str] = field(default_factory=dict, compare=False)

    def where(self, keys: KeyPath) -> str:
        place = super().where(keys)
        return self.origins.get(place, place)


def read_search(config: Config | None, method: str | None, **flags: Any) -> RawConfig:
    """From a trainer config or a grimagents file. `method` decides what the latter's lists mean."""
    if config is None or isinstance(config, Mapping) or not _holds_options(Path(config)):
        return read_raw_config(config, **flags)
    return read_options(Path(config), flags).search_draft(method)


def read_options(
    path: Path, typed: Mapping[str, Any], trainer_config: str | None = None
) -> Options:
    """`typed` flags and `trainer_config` override the file's."""
    root = Entry(*read_file(path))
    entries = root.section() if isinstance(root.value, dict) else {}
    for key, meaning in _REQUIRED.items():
        if key not in entries:
            raise root.error(f'has no "{key}", so it is no grimagents file. Add it: {meaning}.')
        if _is_empty(entries[key].value):
            raise entries[key].error(f"is empty. Give it {meaning}.")
    written_config = _text(entries.pop(_TRAINER_CONFIG))
    search = entries.pop("search", root.holding(None))

    typed = {name: value for name, value in typed.items() if value is not None}
    overridden = set(typed).union(*(keys for name, keys in _DISPLACED.items() if typed.get(name)))
    flags, origins = {}, {}
    for key, entry in entries.items():
        if _is_empty(entry.value) and not (type(entry.value) is int and _zero_counts(key)):
            continue
        flag = _flag(key, entry)
        if (value := _value(flag, entry)) is not None and flag.name not in overridden:
            flags[flag.name], origins[spelling(flag.name)] = value, entry.where
    flags |= typed
    if flags.get("inference"):
        flags.pop("export_path", None)
    return Options(trainer_config or written_config, flags, origins, search)


def _holds_options(path: Path) -> bool:
    return bool(re.search(f'"({_TRAINER_CONFIG}|--run-id)" *:', read_text(path)))


def _is_empty(value: Any) -> bool:
    return not (value.strip() if isinstance(value, str) else value)


def _zero_counts(key: str) -> bool:
    return key in map(spelling, _ZERO_COUNTS)


def _flag(key: str, entry: Entry) -> Flag:
    """Like the command line, this takes any unambiguous abbreviation."""
    flags = {spelling(name): flag for name, flag in FLAGS.items()}
    matches = [key] if key in flags else [each for each in flags if each.startswith(key)]
    if len(matches) != 1:
        guess = did_you_mean(key, flags) or " `grimagents --list` shows them."
        raise entry.error(f"is not a flag of the trainer.{guess}")
    return flags[matches[0]]


def _value(flag: Flag, entry: Entry) -> Any:
    """As the command line would give it."""
    if flag.kind is list:
        return [_text(each) for each in entry.sequence()]
    if flag.kind is str:
        return _text(entry)
    if flag.kind is bool:
        if entry.value is True:
            return True
        logger.warning("%s", entry.error("is off: only true, without quotes, turns it on."))
        return None
    try:
        number = read_number(_text(entry))
    except ValueError as problem:
        raise entry.error(str(problem)) from None
    if flag.kind is int and number % 1 != 0:
        raise entry.error(f"must be a whole number, not {brief(entry.value)}.")
    return int(number) if flag.kind is int else number


def _text(entry: Entry) -> str:
    if type(entry.value) not in (str, int, float) or "\0" in str(entry.value):
        raise entry.error(f"must be text or a number, not {brief(entry.value)}.")
    return str(entry.value)
