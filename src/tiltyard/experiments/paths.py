"""From a search's dotted path to the keys of the settings that it names."""

from collections.abc import Sequence
from typing import Any

from tiltyard.config.files.source_lines import KeyPath, did_you_mean
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.section import Section
from tiltyard.config.sections.settings import Settings

_SECTIONS = ("env_settings", "engine_settings", "torch_settings", "environment_parameters")
_BLOCKS = ("behaviors", "default_settings")
_OWN = {"env_settings.seed", "env_settings.base_port", "env_settings.listen"}


class BadPath(ValueError):
    """A path that cannot be searched. The message is written to follow the path's name."""


def targets(path: str, settings: Settings, data: dict[str, Any], only: str | None) -> list[KeyPath]:
    """The settings that `path` names. A path with no behavior applies to `only`, or else to all."""
    first, _, rest = path.partition(".")
    if path in _OWN or first in {*Settings.model_fields} - {*_SECTIONS, *_BLOCKS}:
        raise BadPath("cannot be searched: it belongs to the search itself.")
    if first == "environment_parameters":  # whose names and shapes only the file knows
        name, keys = _split_name(rest, list(settings.environment_parameters))
        return [(first, name, *_written_keys(data[first][name], keys))]
    if first in _SECTIONS:
        return [tuple(path.split("."))]

    blocks = behavior_blocks(settings)
    if first == "default_settings":
        keys = rest.split(".")
        blocks = [(first,)]
    elif first != "behaviors":
        keys = path.split(".")
        blocks = blocks if only is None else [("behaviors", only)]
    elif rest.startswith("*."):
        keys = rest.split(".")[1:]
    else:
        name, keys = _split_name(rest, list(settings.behaviors))
        blocks = [(first, name)]
    if not blocks:
        raise BadPath(
            "needs a behavior, and the config has none. Add behaviors or default_settings."
        )
    if not keys or keys[0] not in {*BehaviorSettings.model_fields} - {"objective"}:
        raise BadPath(f"is not a setting that can be searched.{_guess(keys, settings, blocks[0])}")
    if keys[-1] == "encoding_size":  # which does nothing beside network_settings
        keys[-1:] = "network_settings", "hidden_units"
    return [(*block, *keys) for block in blocks]


def behavior_blocks(settings: Settings) -> list[KeyPath]:
    listed: list[KeyPath] = [("behaviors", name) for name in settings.behaviors]
    return [*listed, ("default_settings",)] if settings.default_settings else listed


def split_block(keys: KeyPath) -> tuple[KeyPath, KeyPath]:
    """Split `keys` into the behavior's prefix and the rest. Outside a behavior it is empty."""
    length = {"behaviors": 2, "default_settings": 1}.get(str(keys[0]), 0)
    return keys[:length], keys[length:]


def look_up(settings: Settings, keys: KeyPath) -> Any:
    """The setting at `keys`, or None if they lead through a section that is turned off."""
    value: Any = settings
    owner = f"{keys[1]!r} has" if keys[0] == "behaviors" else "there is"
    if keys[0] == "behaviors":
        value, keys = settings.behavior(str(keys[1])), keys[2:]
    for key in map(str, keys):
        if value is None:
            return None
        known = list(type(value).model_fields) if isinstance(value, Section) else []
        if key not in known:
            raise BadPath(f"names no setting: {owner} no {key!r}.{did_you_mean(key, known)}")
        value = getattr(value, key)
    return value


def _split_name(path: str, names: Sequence[str]) -> tuple[str, list[str]]:
    """Split `path` into the name that it starts with, which may contain dots, and its keys."""
    for name in sorted(names, key=len, reverse=True):
        if f"{path}.".startswith(f"{name}."):
            return name, path[len(name) + 1 :].split(".") if path != name else []
    name = path.partition(".")[0]
    raise BadPath(f"names {name!r}, which the config does not list.{did_you_mean(name, names)}")


def _written_keys(data: Any, words: list[str]) -> list[str | int]:
    keys: list[str | int] = []
    for word in words:
        known = list(data) if isinstance(data, dict) else []
        known += map(str, range(len(data))) if isinstance(data, list) else ()
        if word not in known:
            raise BadPath(f"names {word!r}, which the config lacks.{did_you_mean(word, known)}")
        keys.append(int(word) if isinstance(data, list) else word)
        data = data[keys[-1]]
    return keys


def _guess(keys: list[str], settings: Settings, block: KeyPath) -> str:
    """Suggest the path that was meant. The commonest mistake is to leave out the section."""
    behavior = look_up(settings, block) or BehaviorSettings()
    paths = [name for name, _ in behavior]
    for section in ("hyperparameters", "network_settings"):
        inner = [name for name, _ in getattr(behavior, section)]
        if keys and keys[-1] in (*inner, "buffer_size_multiple"):
            return f" Did you mean '{section}.{keys[-1]}'?"
        paths += [f"{section}.{name}" for name in inner]
    return did_you_mean(".".join(keys), paths)
