"""The `search` section of a grimagents file, in today's terms."""

from typing import Any

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.files.values import read_number
from tiltyard.config.legacy.entries import Entry
from tiltyard.config.legacy.formats import todays_keys

_MULTIPLE = "hyperparameters.buffer_size_multiple"


def convert_search(search: Entry, method: str | None, config: dict[str, Any]) -> dict[str, Entry]:
    """`config` is the trainer's. Keys that grimsearch never had, such as `reruns`, pass through."""
    section = search.section()
    if "brain" in section:  # through grimagents 2.6.0
        brain = section.pop("brain")
        behavior, lists = _take(brain.section(), brain, "name", "hyperparameters")
    else:
        behavior, lists = _take(section, search, "behavior_name", "search_parameters")
    if method is not None or "method" not in section:
        section["method"] = search.holding(method or "grid")
    method = str(section["method"].value).strip().lower()

    parameters: dict[str, Entry] = {}
    for name, values in lists.section().items():
        if (path := todays_path(name)) in parameters:
            raise values.error(f"sets the same thing as {parameters[path].keys[-1]}. Keep one.")
        parameters[path] = values if method == "grid" else _as_range(path, values, method)
    return section | {
        "behavior": behavior.holding(_behavior(behavior, config)),
        "parameters": lists.holding(parameters),
    }


def todays_path(name: str) -> str:
    return ".".join(todays_keys(name))


def _take(section: dict[str, Entry], whole: Entry, *keys: str) -> list[Entry]:
    for key in keys:
        if key not in section or not section[key].value:
            raise whole.error(f'needs "{key}". Add it, or check its spelling.')
    return [section.pop(key) for key in keys]


def _behavior(entry: Entry, config: dict[str, Any]) -> str | None:
    """None stands for every behavior, as `default` does in a flat trainer file."""
    name, listed = str(entry.value), config.get("behaviors")
    if not isinstance(listed, dict | None) or name in (listed or {}):
        return name
    if config.get("default_settings") is not None:
        return None if name == "default" else name
    advice = did_you_mean(name, listed or ()) or f" It lists: {', '.join(listed or ['none'])}."
    raise entry.error(f"is {name!r}, which is no behavior of the trainer config.{advice}")


def _as_range(path: str, values: Entry, method: str) -> Entry:
    """Several numbers stand for all that lies between them. Anything else stays a choice."""
    if not isinstance(values.value, list) or any(isinstance(each, bool) for each in values.value):
        return values
    try:
        numbers = [read_number(each) for each in values.value]
    except ValueError:
        return values
    if len(numbers) < 2:
        return values
    are_whole = all(isinstance(each, int) for each in numbers)
    integer = None  # which follows the setting, so that one of whole numbers gets no fractions
    if path == _MULTIPLE:
        integer = are_whole or method == "bayesian"
    elif are_whole and method == "random":
        integer = True
    return values.holding({"low": min(numbers), "high": max(numbers), "integer": integer})
