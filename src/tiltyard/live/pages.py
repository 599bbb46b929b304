"""What `tiltyard watch` serves. A request names a part of a page, and never a file."""

import io
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from os import PathLike
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tiltyard.errors import RunError
from tiltyard.live.lookup import look_up
from tiltyard.live.server import Response, refusal
from tiltyard.live.status import describe, status
from tiltyard.reports.behavior import BehaviorSection
from tiltyard.reports.candidates import candidates_of
from tiltyard.reports.diagnosis import findings_of
from tiltyard.reports.groups import Settings, read_groups
from tiltyard.reports.history import EVENT_FILES
from tiltyard.reports.shipping import of_one_run
from tiltyard.reports.templating import render
from tiltyard.reports.time_breakdown import advice, of_stages, read_breakdown
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.last_state import last_state
from tiltyard.runs.steering.state import is_running, read_state

_REST = 5  # times as long as the charts took to draw, so that they take little from the training
_LONGEST_SIDE = 640


@dataclass
class Screen:
    """What the player shows. Its fields are replaced whole, so any thread may read them."""

    pixels: NDArray[np.uint8] | None = None
    note: str = "Waiting for the run's first weights."
    weights: str = ""
    rewards: dict[str, float] = field(default_factory=dict)  # of each behavior's last episodes

    def clear(self, note: str) -> None:
        self.pixels, self.weights, self.rewards, self.note = None, "", {}, note


class _Version(NamedTuple):
    size: int
    written: int


@dataclass
class _Charts:
    html: str = ""
    settings: Settings = field(default_factory=dict)
    versions: dict[Path, _Version] = field(default_factory=dict)  # of the files that they show
    is_training: bool = False
    next_time: float = 0.0


class Pages:
    """One run's page if `name` stands for one run, and otherwise a list with links to theirs."""

    def __init__(self, name: str | PathLike[str] | None, results_dir: str | PathLike[str]) -> None:
        self._name, self._results_dir = name, results_dir
        found = look_up(name, results_dir)
        is_run = found.is_one and not found.experiments
        self.only = next(iter(found.runs.items())) if is_run else None
        self.screen: Screen | None = None
        self._charts: dict[RunFolder, _Charts] = {}
        self._drawing = threading.Lock()  # matplotlib's styles are global

    def respond(self, target: str) -> Response | None:
        path, _, query = target.partition("?")
        if path == "/watch.js":
            return Response(render("watch.js"), "text/javascript")
        if path == "/frame":
            return self._frame()
        if self.only:
            return self._of_run(path, *self.only)
        if names := parse_qs(query).get("run"):
            run = look_up(self._name, self._results_dir).runs.get(names[0])
            return self._of_run(path, names[0], run) if run else _gone()
        if path not in ("/", "/status"):
            return None
        listed = status(self._name, results_dir=self._results_dir)
        template, title = (
            "watch.html" if path == "/" else "runs.html",
            self._name or self._results_dir,
        )
        return Response(render(template, title=str(title), run=None, **listed))

    def _of_run(self, path: str, name: str, run: RunFolder) -> Response | None:
        if not run.path.is_dir():
            return _gone()
        if path in ("/", "/status"):
            return Response(self._status("watch.html" if path == "/" else "status.html", name, run))
        if path in ("/charts", "/time") and _is_being_replaced(run):
            return Response("")
        if path == "/charts":
            return Response(self._drawn(run).html)
        if path == "/time":
            state, settings = read_state(run.logs), self._drawn(run).settings
            stages = state.stages if state else {}
            timing = of_stages(stages, sum(stages.values())) or read_breakdown(run.timers)
            timings = [(name, timing, advice(timing, settings))] if timing else []
            return Response(render("time.html", timings=timings) if timings else "")
        return None

    def _status(self, template: str, name: str, run: RunFolder) -> str:
        findings, candidates = [], {}
        if not _is_being_replaced(run):
            candidates = candidates_of(name, run, last_state(run))
            with suppress(RunError):  # it has no evidence yet
                findings = [("", each) for each in findings_of(run.path)]
        return render(
            template,
            title=name,
            run=describe(name, run),
            advices=[of_one_run(*each) for each in candidates.items()],
            findings=findings,
            screen=self.screen,
            is_listed=not self.only,
        )

    def _drawn(self, run: RunFolder) -> _Charts:
        with self._drawing, suppress(OSError):  # --force may be deleting its files
            charts, start = self._charts.setdefault(run, _Charts()), time.monotonic()
            stats = {file: file.stat() for file in run.path.glob(f"*/{EVENT_FILES}")}
            versions = {file: _Version(x.st_size, x.st_mtime_ns) for file, x in stats.items()}
            is_training = is_running(run.logs)
            # Figures that are merely late can wait. Those of a replaced run cannot.
            changed = (
                (x, versions.get(k)) for k, x in charts.versions.items() if x != versions.get(k)
            )
            is_wrong = any(now is None or now.size <= drawn.size for drawn, now in changed)
            is_wrong |= is_training != charts.is_training or not charts.html
            if is_wrong or (versions != charts.versions and start >= charts.next_time):
                (group,) = read_groups([run.path])
                sections = [BehaviorSection(name, [group]) for name in group.runs[0].behaviors]
                charts.html = render("charts.html", sections=sections, trials=[], is_live=True)
                charts.settings, charts.versions = group.settings, versions
                charts.is_training = is_training
                charts.next_time = start + (1 + _REST) * (time.monotonic() - start)
        return charts

    def _frame(self) -> Response:
        if self.screen is None or (pixels := self.screen.pixels) is None:
            return Response(b"", "image/png", HTTPStatus.NO_CONTENT)
        picture, file = Image.fromarray(pixels), io.BytesIO()
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        picture.save(file, "PNG", compress_level=1)
        return Response(file.getvalue(), "image/png")


def _is_being_replaced(run: RunFolder) -> bool:
    state = read_state(run.logs)
    return state is not None and state.state == "running" and state.is_replacing


def _gone() -> Response:
    text = "There is no such run. It may have been moved, renamed or deleted."
    return refusal(HTTPStatus.NOT_FOUND, text)
