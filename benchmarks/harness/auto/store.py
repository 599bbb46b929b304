"""Runs' figures, kept between benchmarks."""

import json
from pathlib import Path
from typing import Any

from ..command_line import BUILD

FOLDER = BUILD / "auto"


def load(name: str, version: str, *, any_version: bool = False) -> dict[str, Any] | None:
    """With `any_version`, the newest run of that name stands in for one of this version."""
    path = FOLDER / name / f"{version}.json"
    if any_version and not path.is_file():
        path = max(path.parent.glob("*.json"), key=_time_written, default=path)
    return json.loads(path.read_bytes()) if path.is_file() else None


def save(name: str, version: str, figures: dict[str, Any]) -> None:
    draft = FOLDER / name / f"{version}.tmp"
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(json.dumps(figures), encoding="utf-8")
    draft.replace(draft.with_suffix(".json"))


def _time_written(path: Path) -> float:
    return path.stat().st_mtime
