"""One HTML page about some runs, which needs no other file and no network."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from os import PathLike, sep
from pathlib import Path

from tiltyard.diagnosis.findings import Finding
from tiltyard.errors import RunError
from tiltyard.reports.behavior import BehaviorSection
from tiltyard.reports.diagnosis import findings_of
from tiltyard.reports.groups import Group, Run, read_groups
from tiltyard.reports.lookup import find, is_search
from tiltyard.reports.shipping import advice_for
from tiltyard.reports.templating import render
from tiltyard.reports.time_breakdown import TimeBreakdown, advice
from tiltyard.reports.tournaments import tournaments_of
from tiltyard.runs import files
from tiltyard.runs.search import StoredSearch
from tiltyard.version import __version__
from tiltyard.wording import counted

_FILE_NAME = "report.html"


def report(
    *runs: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    results_dir: str | PathLike[str] = "results",
) -> Path:
    """Write one self-contained HTML page about `runs`, as `tiltyard report` does.

    Each is the folder of a run or a search, a folder that holds several, or an id in
    `results_dir`. The page goes to `output`, or else to report.html in the run's folder, or beside
    the runs if there are several. Returns its path.
    """
    if not runs:
        raise RunError("There is nothing to report on. Name a run, or a results folder.")
    found = list(dict.fromkeys(each for run in runs for each in find(run, Path(results_dir))))
    searches, notes = _read_searches(found)
    families = (x.folders(folder) for folder, search in searches.items() for x in search.trials)
    trials = {each: family[0] for family in families for each in family}
    # The ranking covers every trial, so only the best are read, and any that were asked for.
    named = {Path(run).name for run in runs}
    folders = [each for folder, search in searches.items() for each in search.best_folders(folder)]
    folders += [f for f in found if not is_search(f) and (f not in trials or f.name in named)]
    groups = read_groups(list(dict.fromkeys(folders)), trials)
    of_search = [group for group in groups if all(run.folder in trials for run in group.runs)]
    page = _render(groups, searches, of_search, notes)

    if output is None:
        output = found[0] if len(found) == 1 else found[0].parent
    path = Path(output).expanduser()
    if path.is_dir() or str(output).endswith(("/", sep)):
        path /= _FILE_NAME
    if path.suffix.lower() not in (".html", ".htm") and path.exists():
        raise RunError(f"The report would replace {path}. Name a file that ends in .html.")
    try:
        files.write(path, page)
    except RunError as error:
        raise RunError(f"{error} Or put the page elsewhere, with -o.") from error
    return path


def _read_searches(found: Sequence[Path]) -> tuple[dict[Path, StoredSearch], list[str]]:
    """The readable searches, and a note for each other one, so one bad file spoils no page."""
    searches, problems = {}, []
    for folder in filter(is_search, found):
        try:
            searches[folder] = StoredSearch.read(folder)
        except RunError as error:
            if len(found) == 1:
                raise
            problems.append(str(error))
    return searches, problems


def _render(
    groups: list[Group], searches: dict[Path, StoredSearch], trials: list[Group], notes: list[str]
) -> str:
    names = [each.run_id for each in searches.values()]
    names += [group.name for group in groups if group not in trials]
    runs = [run for group in groups for run in group.runs]
    behaviors = dict.fromkeys(name for run in runs for name in run.behaviors)
    sections = [BehaviorSection(name, groups) for name in behaviors]
    tournaments = tournaments_of(runs)
    charted = [each for each in groups if any(each in section.charted for section in sections)]

    return render(
        "page.html",
        title=" · ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} others",
        advices=list(advice_for(runs, searches, tournaments)),
        runs=runs,
        findings=list(_findings(runs)),
        tournaments=tournaments,
        trials=trials,
        searches=list(searches.values()),
        sections=sections,
        timings=list(_timings(charted)),
        notes=notes + [note for run in runs for note in _notes(run)],
        version=__version__,
        now=datetime.now(),
    )


def _findings(runs: Sequence[Run]) -> Iterator[tuple[str, Finding]]:
    """Each with the runs that have it. Seeds share their mistakes, so one speaks for all."""
    by_kind: dict[tuple[str, str], dict[str, list[Finding]]] = {}
    for run in runs:
        with suppress(RunError):  # it has no evidence
            for each in findings_of(run.folder):
                by_kind.setdefault((each.behavior, each.kind), {}).setdefault(run.name, []).append(
                    each
                )
    for by_run in by_kind.values():
        name, first = next(iter(by_run.items()))
        others = f" and {counted(len(by_run) - 1, 'other run')}" * (len(by_run) > 1)
        yield from ((f" in {name}{others}" * (len(runs) > 1), each) for each in first)


def _timings(groups: Sequence[Group]) -> Iterator[tuple[str, TimeBreakdown, str]]:
    """Each group's name, its seeds' mean time breakdown, and advice."""
    for group in groups:
        if timed := [run.timing for run in group.runs if run.timing]:
            timing = TimeBreakdown(*(sum(each) / len(timed) for each in zip(*timed, strict=True)))
            yield group.name, timing, advice(timing, group.settings)


def _notes(run: Run) -> Iterator[str]:
    is_explained = run.state.state in ("running", "failed")  # by the state, which the page gives
    if not run.behaviors:
        if run.state.state != "failed":
            yield f"{run.name} has no statistics{' yet' * is_explained}."
        return
    if not (run.timing or is_explained):
        yield f"{run.name} has no timers.json to read, so its use of time is unknown."
    if not run.settings:
        yield f"{run.name} has no configuration.yaml to read, so its settings are unknown."
    for name, history in run.behaviors.items():
        if history.not_finite:
            tags = ", ".join(history.not_finite[:5])
            yield f"{run.name}: {name} logged NaN or infinity in {tags}. The charts skip those."
