"""The findings of stored runs."""

from os import PathLike
from pathlib import Path

from tiltyard.diagnosis.evidence import read_evidence
from tiltyard.diagnosis.findings import Finding, findings
from tiltyard.errors import RunError
from tiltyard.reports.lookup import find, is_search
from tiltyard.runs.folder import RunFolder


def diagnose(
    run: str | PathLike[str], results_dir: str | PathLike[str] = "results"
) -> list[Finding]:
    """What is likely to keep a run from learning, as `tiltyard diagnose` says. Causes come first.

    `run` is a folder, or an id in `results_dir`, and may still be training. For a healthy run the
    list is empty.
    """
    runs = [each for each in find(run, Path(results_dir)) if not is_search(each)]
    if len(runs) != 1:
        example = f", such as {runs[0].name}" if runs else ""
        raise RunError(f"{str(run)!r} stands for several runs. Name one of them{example}.")
    return findings_of(runs[0])


def findings_of(folder: Path) -> list[Finding]:
    return [each for evidence in read_evidence(RunFolder(folder)) for each in findings(evidence)]
