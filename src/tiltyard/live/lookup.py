"""The runs and experiments that a name stands for."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tiltyard.errors import RunError
from tiltyard.reports.lookup import find, is_search, seeds_of, trials_of
from tiltyard.runs.folder import STUDY_FILE, RunFolder
from tiltyard.runs.steering.state import read_state


@dataclass(frozen=True)
class Experiment:
    id: str
    kind: Literal["seeds", "search"]
    folder: Path  # the one that holds its state.json
    runs: list[Path]


@dataclass(frozen=True)
class Found:
    runs: dict[str, RunFolder]  # by id
    experiments: list[Experiment]
    is_one: bool  # one run or one experiment, and not a folder of them


def look_up(name: str | os.PathLike[str] | None, results_dir: str | os.PathLike[str]) -> Found:
    """No name stands for all that is in `results_dir`, which may be nothing."""
    results = Path(results_dir).expanduser()
    given = results if name is None else Path(name).expanduser()
    places = [given] if name is None else [given, results / given]
    named = [each for place in places for each in _experiments_at(place, results)][:1]
    folders: list[Path] = []
    try:
        folders = find(given.absolute() if name is None else given, results)
    except RunError:
        if name is not None and not named:
            raise
    is_run = any(place.resolve() in folders and not _is_search(place) for place in places)
    if name is not None and is_run:
        return Found(
            _by_id([x.resolve() for x in places if x.resolve() in folders][:1], results), [], True
        )
    if name is not None and named:
        return Found(_by_id(named[0].runs, results), named, True)
    homes = dict.fromkeys([*filter(Path.is_dir, places[:1]), *(each.parent for each in folders)])
    stems = {each.with_name(each.name.removesuffix("-0")) for each in folders}
    stems |= {each.parent for home in homes for each in home.glob(f"*/{STUDY_FILE}")}
    inside = {x.folder: x for stem in sorted(stems) for x in _experiments_at(stem, results)}
    runs = [each for each in folders if not _is_search(each)]
    return Found(_by_id(runs, results), list(inside.values()), len(runs) == 1 and name is not None)


def is_trial(run: RunFolder) -> bool:
    searches = (each.parent for each in run.path.parent.glob(f"*/{STUDY_FILE}"))
    return any(run.path in x.runs for each in searches for x in _experiments_at(each, each.parent))


def _experiments_at(path: Path, results: Path) -> Iterator[Experiment]:
    with suppress(OSError, ValueError):  # closed to this user, or not a possible name
        path = path.resolve()
        seeds = RunFolder(path.with_name(f"{path.name}-0")).seeds
        if seeds.is_dir():
            yield Experiment(_id(path, results), "seeds", seeds, seeds_of(path))
        for search in filter(_is_search, (path, path.with_name(f"{path.name}_search"))):
            state = read_state(logs := RunFolder(search).logs)
            started = [search.with_name(Path(each).name) for each in (state.runs if state else [])]
            runs = [*trials_of(search), *filter(Path.is_dir, started)]
            yield Experiment(_id(search, results), "search", logs, list(dict.fromkeys(runs)))


def _is_search(folder: Path) -> bool:
    return is_search(folder) or (folder / STUDY_FILE).is_file()


def _by_id(folders: list[Path], results: Path) -> dict[str, RunFolder]:
    return {_id(each, results): RunFolder(each) for each in folders}


def _id(folder: Path, results: Path) -> str:
    """What --run-id was, if the run lies in the results folder."""
    is_inside = folder.is_relative_to(home := results.resolve()) and folder != home
    return folder.relative_to(home).as_posix() if is_inside else folder.name
