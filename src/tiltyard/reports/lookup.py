"""From what the user typed to the folders of runs and searches."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import RunError
from tiltyard.reports.history import EVENT_FILES
from tiltyard.runs.folder import SEARCH_FILE, STUDY_FILE, RunFolder
from tiltyard.system.paths import require_short
from tiltyard.wording import natural_order

_MOST_LEVELS = 3  # run ids may have slashes, but a whole project is not to be walked


def find(run: str | PathLike[str], results_dir: Path) -> list[Path]:
    """The runs and searches that a folder holds, or that a run id stands for."""
    path = Path(run).expanduser()
    found = list(_within(path)) or _named(results_dir / path) or _named(path)
    if not found:
        known = {each.name.removesuffix("_search") for each in _within(results_dir)}
        require_short(path, results_dir / path)
        raise RunError(
            f"There is no run called {str(run)!r}, here or in {results_dir.absolute()}."
            f"{did_you_mean(path.name, known)} Give its folder, or its id and --results-dir."
        )
    return [each.resolve() for each in found]


def is_search(folder: Path) -> bool:
    return (folder / SEARCH_FILE).is_file()


def trials_of(search: Path) -> list[Path]:
    return _numbered(search, search.name.removesuffix("search"), "[0-9]+(-[0-9]+)?")


def seeds_of(run: Path) -> list[Path]:
    return _numbered(run, f"{run.name}-", "[0-9]+")


def _named(path: Path) -> list[Path]:
    """The run of this name, or else its seeds, and the search of this name."""
    runs = list(_within(path)) or seeds_of(path)
    return [*runs, *_within(path.parent / f"{path.name}_search")]


def _numbered(beside: Path, prefix: str, number: str) -> list[Path]:
    name = re.compile(re.escape(prefix) + number)
    return [each for each in _folders(beside.parent) if name.fullmatch(each.name) and _is_run(each)]


def _within(folder: Path, levels: int = _MOST_LEVELS) -> Iterator[Path]:
    try:
        if (folder / STUDY_FILE).is_file() and not is_search(folder):  # no ranking until it stops
            yield from trials_of(folder)
        elif is_search(folder) or _is_run(folder):
            yield folder
        elif any(folder.glob(EVENT_FILES)):  # one behavior's folder
            yield folder.absolute().parent
        elif levels:
            for each in _folders(folder):
                yield from _within(each, levels - 1)
    except (OSError, ValueError):  # closed to this user, or not a possible name
        return


def _is_run(folder: Path) -> bool:
    # ML-Agents writes configuration.yaml only as it exits, and copies often have events alone.
    return RunFolder(folder).logs.is_dir() or any(folder.glob(f"*/{EVENT_FILES}"))


def _folders(parent: Path) -> list[Path]:
    folders = (each for each in parent.glob("[!.]*") if each.is_dir())
    return sorted(folders, key=lambda folder: natural_order(folder.name))
