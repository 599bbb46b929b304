"""A benchmark's results, as JSON and as Markdown tables."""

import json
import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

Row = Mapping[str, str]  # cells by column


class Report:
    """Saved after every result, so that an interrupted benchmark keeps what it has."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._results: list[dict[str, Any]] = []
        self._tables: dict[tuple[str, ...], list[Row]] = {}  # by their columns

    def add(self, figures: Mapping[str, Any], faults: list[str], *rows: Row) -> None:
        """Rows with the same columns share a table. A result with no `faults` met its target."""
        self._results.append({**figures, "faults": faults})
        for row in rows:
            self._tables.setdefault(tuple(row), []).append(row)
        text = json.dumps(
            {"machine": _machine(), "results": self._results}, indent=2, default=asdict
        )
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(text + "\n", encoding="utf-8")
        self._path.with_suffix(".md").write_text(self._markdown() + "\n", encoding="utf-8")

    def finish(self) -> int:
        """Print the tables, and return the exit status."""
        print(self._markdown())
        return int(any(result["faults"] for result in self._results))

    def _markdown(self) -> str:
        tables = []
        for columns, rows in self._tables.items():
            lines = [columns, ["---"] * len(columns), *(row.values() for row in rows)]
            tables.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
        return "\n\n".join(tables)


def spread(values: Iterable[float], form: str) -> str:
    """The median, and the range."""
    ordered = sorted(values)
    return f"{median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def verdict(faults: list[str]) -> str:
    return f"missed: {', '.join(faults)}" if faults else "met"


def _machine() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "platform": platform.platform(),
        "python": platform.python_version(),
        "torch": version("torch"),
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS"),
    }
