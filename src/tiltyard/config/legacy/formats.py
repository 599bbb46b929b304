"""Bringing the files of earlier ML-Agents releases into today's format."""

import logging
from pathlib import Path
from typing import Any

from tiltyard.config.files.source_lines import SourceLines
from tiltyard.config.legacy.entries import Entry
from tiltyard.config.legacy.names import todays_keys
from tiltyard.config.legacy.parameters import (
    Parameters,
    convert_curricula,
    convert_samplers,
    is_curriculum,
    is_sampler,
    joined,
    read_curricula,
    read_samplers,
)
from tiltyard.config.legacy.trainers import convert_trainers, is_flat
from tiltyard.config.sections.settings import Settings

__all__ = ["modernize", "todays_keys"]

logger = logging.getLogger(__name__)

# In this order, as a sampler overrides a curriculum.
_OLD_SECTIONS = {"parameter_randomization": convert_samplers, "curriculum": convert_curricula}
_WHOLE_FILES = (
    ("sampler", is_sampler, convert_samplers),
    ("curriculum", is_curriculum, convert_curricula),
)


def modernize(
    data: dict[str, Any], places: SourceLines, curriculum: Path | None, sampler: Path | None
) -> tuple[dict[str, Any], SourceLines]:
    """A config in today's format, with the parameters of any old curriculum and sampler files."""
    if data.keys() <= Settings.model_fields.keys() and not (curriculum or sampler):
        return data, places
    root, moved = Entry(data, places), SourceLines(file=places.file)
    sections = root.section()
    if "trainer-config-path" in sections:
        raise root.error(
            "holds grimagents' options, not a trainer's settings. "
            "Give it to `grimagents` or to `tiltyard search`."
        )
    old_parameters = _take_parameters(sections, root)
    trainers = _take_trainers(sections, moved)
    typed = [read_samplers(sampler)] if sampler else []
    typed += [read_curricula(curriculum)] if curriculum else []
    if typed or old_parameters:
        written = sections.get("environment_parameters", root.holding({}))
        parameters = joined(*typed, written.section(), *old_parameters)
        sections["environment_parameters"] = written.holding(parameters)
    return trainers | root.holding(sections).unpack(moved), moved


def _unknown(sections: dict[str, Entry]) -> dict[str, Entry]:
    """What may be an old file's blocks. Beside today's behaviors, these are plain mistakes."""
    if "behaviors" in sections or "default_settings" in sections:
        return {}
    return {name: entry for name, entry in sections.items() if name not in Settings.model_fields}


def _take_parameters(sections: dict[str, Entry], root: Entry) -> list[Parameters]:
    found = []
    for name, convert in _OLD_SECTIONS.items():
        if entry := sections.pop(name, None):
            _tell(entry, f"{name} of ML-Agents 0.17 and 0.18 is now environment_parameters.")
            found.append(convert(entry))
    blocks = _unknown(sections)
    for kind, recognises, convert in _WHOLE_FILES:
        if any(recognises(name, block.value) for name, block in blocks.items()):
            _tell(
                next(iter(blocks.values())),
                f"this is an old --{kind} file, now written as environment_parameters. "
                "On its own, it leaves every behavior with PPO's defaults.",
            )
            for name in blocks:
                del sections[name]
            sections["default_settings"] = root.holding({})
            return [*found, convert(root.holding(blocks))]
    return found


def _take_trainers(sections: dict[str, Entry], places: SourceLines) -> dict[str, Any]:
    blocks = _unknown(sections)
    if not any(is_flat(name, block.value) for name, block in blocks.items()):
        return {}
    _tell(
        next(iter(blocks.values())),
        "this is the flat format of ML-Agents 0.16 and earlier. Today, settings go under behaviors "
        "and default_settings, with trainer_type, hyperparameters and network_settings.",
    )
    for name in blocks:
        del sections[name]
    return convert_trainers(blocks, places)


def _tell(entry: Entry, message: str) -> None:
    logger.warning("%s: %s `tiltyard upgrade-config` rewrites it.", entry.where, message)
