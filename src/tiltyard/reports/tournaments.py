"""The tournaments that runs keep, and whether they still speak for those runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tiltyard.playback.matches.results import Tournament, read_tournament
from tiltyard.reports.candidates import last_saved
from tiltyard.reports.groups import Run
from tiltyard.runs.folder import RunFolder


@dataclass(frozen=True)
class KeptTournament:
    result: Tournament
    runs: dict[Path, str]  # their names, by folder
    outdated_by: list[str]  # the runs that have saved newer models since


def tournaments_of(runs: Sequence[Run]) -> list[KeptTournament]:
    """Each once, though all of its runs keep it. The newest comes first."""
    names = {run.folder.resolve(): run.name for run in runs}
    found: dict[tuple[object, ...], tuple[Tournament, list[Path]]] = {}
    for run in runs:
        if each := read_tournament(RunFolder(run.folder)):
            found.setdefault((each.seed, each.pairings), (each, []))[1].extend(each.runs)
    kept = []
    for each, folders in sorted(found.values(), key=lambda pair: -pair[0].played):
        own = {folder: names.get(folder, folder.name) for folder in folders}
        newer = [name for path, name in own.items() if last_saved(RunFolder(path)) > each.played]
        kept.append(KeptTournament(each, own, newer))
    return kept
