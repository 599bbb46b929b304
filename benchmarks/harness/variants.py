"""The example configs, with changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from .workload import BENCHMARKS

EXAMPLES = BENCHMARKS.parent / "examples"

# Values by dotted path, from the top of the file or of its one behavior. None removes a key.
Changes = Mapping[str, Any]


def load_config(path: Path) -> dict[str, Any]:
    return YAML(typ="safe").load(path)


def example(name: str, changes: Changes) -> dict[str, Any]:
    config = load_config(EXAMPLES / f"{name}.yaml")
    (behavior,) = config["behaviors"].values()
    for path, value in changes.items():
        *parents, key = path.split(".")
        section = config if path.partition(".")[0] in config else behavior
        for parent in parents:
            section = section[parent]
        if value is None:
            del section[key]
        else:
            section[key] = value
    return config
