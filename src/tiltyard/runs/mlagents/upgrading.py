"""Rewriting the config files of earlier ML-Agents releases."""

import os
from os import PathLike
from pathlib import Path

from tiltyard.config.files.text import is_folder
from tiltyard.config.files.writer import yaml_text
from tiltyard.config.loading import load_settings
from tiltyard.config.minimal import minimal_config
from tiltyard.errors import ConfigError
from tiltyard.runs import files


def upgrade_config(
    old: str | PathLike[str],
    new: str | PathLike[str],
    curriculum: str | PathLike[str] | None = None,
    sampler: str | PathLike[str] | None = None,
    force: bool = False,
) -> None:
    """Write `new`: the shortest YAML file, in today's format, with the settings of `old`.

    `curriculum` and `sampler` are old files to take in; the former may be a folder of them.
    An existing file is replaced only with `force`.
    """
    if is_folder(Path(new)):
        raise ConfigError(f"{new} is a folder. Give the path of the YAML file to write.")
    if os.path.lexists(new) and not force:
        raise ConfigError(f"{new} already exists. Choose another name, or add --force.")
    settings = load_settings(old, curriculum=curriculum, sampler=sampler)
    files.write(Path(new), yaml_text(minimal_config(settings)))
