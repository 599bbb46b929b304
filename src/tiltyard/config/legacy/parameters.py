"""Curricula and samplers as ML-Agents 0.18 and earlier had them, in today's format."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tiltyard.config.files.limits import admit_behaviors
from tiltyard.config.files.reader import read_file
from tiltyard.config.files.text import is_folder
from tiltyard.config.legacy.entries import Entry
from tiltyard.config.problems import Problems
from tiltyard.errors import ConfigError

Parameters = dict[str, Entry]

_DEFAULTS = {"min_lesson_length": 1, "signal_smoothing": False}
_REQUIRED = ("measure", "thresholds", "parameters")
_KEYS = (*_DEFAULTS, *_REQUIRED)
_SUFFIXES = (".json", ".yaml", ".yml")


def is_curriculum(name: str, block: Any) -> bool:
    return name == "thresholds" or (isinstance(block, dict) and "thresholds" in block)


def is_sampler(name: str, block: Any) -> bool:
    return name == "resampling-interval" or (isinstance(block, dict) and "sampler-type" in block)


def read_curricula(path: Path) -> Parameters:
    """The parameters of a curriculum file, or of a folder with a file for each behavior."""
    files = [path]
    if is_folder(path):
        files = sorted(
            file
            for file in path.glob("*")
            if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")
        )
        if not files:
            raise ConfigError(f"{path} holds no curricula. Each is a file named BEHAVIOR.json.")
        admit_behaviors(len(files), None, str(path))
    return joined(*(_read(file, convert_curricula) for file in files))


def read_samplers(path: Path) -> Parameters:
    return _read(path, convert_samplers)


def _read(path: Path, convert: Callable[[Entry], Parameters]) -> Parameters:
    if parameters := convert(Entry(*read_file(path))):
        return parameters
    raise ConfigError(f"{path} sets no parameters. Check that it is the right file.")


def convert_curricula(curricula: Entry) -> Parameters:
    """`curricula` has a block for each behavior, or is the block of the one that names the file."""
    blocks = curricula.section()
    if not blocks.keys().isdisjoint(_REQUIRED):
        if curricula.places.file is None or curricula.keys:
            raise curricula.error("needs the behavior's name above its thresholds.")
        blocks = {Path(curricula.places.file).stem: curricula}
    report = Problems(curricula.places)
    return joined(*(_curriculum(name, block, report) for name, block in blocks.items()))


def _curriculum(behavior: str, block: Entry, report: Problems) -> Parameters:
    fields = block.section()
    for key in _REQUIRED:
        if key not in fields:
            raise block.error(f"is not an old curriculum, as it has no {key}. Add that key.")
    for key, entry in fields.items():
        if key not in _KEYS:
            report.ignore(entry.keys, _KEYS)
    criteria = {key: fields.get(key, default) for key, default in _DEFAULTS.items()}
    criteria["measure"] = fields["measure"]
    ends = [
        {"completion_criteria": block.holding({"behavior": behavior, **criteria, "threshold": at})}
        for at in fields["thresholds"].sequence()
    ]
    parameters = {}
    for name, entry in fields["parameters"].section().items():
        values = entry.sequence()
        if len(values) != len(ends) + 1:
            raise entry.error(
                f"has {len(values)} values, but {len(ends)} thresholds make {len(ends) + 1} "
                "lessons. Give it one value for each."
            )
        lessons = [
            value.holding({"name": f"Lesson{index}", "value": value, **end})
            for index, (value, end) in enumerate(zip(values, [*ends, {}], strict=True))
        ]
        parameters[name] = entry.holding({"curriculum": lessons})
    return parameters


def convert_samplers(samplers: Entry) -> Parameters:
    """Unity now draws a value whenever the game asks for one, so there is no interval."""
    blocks = samplers.section()
    blocks.pop("resampling-interval", None)
    return {name: _sampler(block) for name, block in blocks.items()}


def _sampler(block: Entry) -> Entry:
    if not isinstance(block.value, dict) or "sampler_parameters" in block.value:
        return block  # 0.18 already had today's spelling
    fields = block.section()
    kind = fields.pop("sampler-type", None) or fields.pop("sampler_type", None)
    if kind is None:
        raise block.error("is not a sampler, as it has no sampler-type. Add one, such as uniform.")
    if kind.value == "multirange_uniform":
        kind = kind.holding("multirangeuniform")
    return block.holding({"sampler_type": kind, "sampler_parameters": fields})


def joined(*sources: Parameters) -> Parameters:
    """The parameters of all `sources`. If several set one, the first wins."""
    parameters: Parameters = {}
    reports: dict[str | None, Problems] = {}
    for source in sources:
        for name, entry in source.items():
            first = parameters.setdefault(name, entry)
            if first is not entry:
                report = reports.setdefault(entry.places.file, Problems(entry.places))
                report.warn(entry.keys, f"{name} is ignored here, as {first.where} sets it too.")
    return parameters
