"""Charts, as SVG to put straight into a page. Titles and legends are the page's job."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from tiltyard.reports.curves import band, extremes, smoothed, thinned
from tiltyard.reports.history import Series
from tiltyard.wording import compact, visible

# Mid-tones, which show on light and dark pages alike.
COLOURS = ("#2f7de1", "#e8770e", "#12a37f", "#d6459b", "#8b63e6", "#b39b00", "#19a7c4", "#8a8f98")

_LARGE, _SMALL = (480, 280), (250, 170)  # in the page's pixels, when it is wide
_LEAST_RANGE = 0.01  # of the values' size, so that a rounding error does not look like a trend
_TIME_UNITS = ((3600, "hours"), (60, "minutes"), (1, "seconds"))
_STYLE = {
    "svg.fonttype": "none",  # text stays text, so the browser finds a font for any script
    "text.parse_math": False,
    "font.family": "DejaVu Sans",
    "font.size": 11,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.edgecolor": "#88888888",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#888888",
    "grid.alpha": 0.2,
    "xtick.color": "#888888",
    "ytick.major.size": 0,
    "ytick.major.pad": 6,
    "lines.linewidth": 2,
    "lines.solid_capstyle": "round",
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup


def curves(
    seeds: Mapping[str, Sequence[Series]],
    *,
    large: bool = False,
    by_time: bool = False,
    whole: bool = False,
    marks: Sequence[float] = (),
) -> Markup:
    """A line for each colour, with a band over its seeds. `whole` numbers are not smoothed."""
    longest = max(each.seconds[-1] for group in seeds.values() for each in group)
    unit, name = next((u for u in _TIME_UNITS if longest >= 2 * u[0]), _TIME_UNITS[-1])
    with _axes(_LARGE if large else _SMALL) as axes:
        for colour, group in seeds.items():
            raw = [(each.seconds / unit if by_time else each.steps, each.values) for each in group]
            lines = [thinned(*line) if whole else smoothed(*line) for line in raw]
            # Seeds never take the same time, and the mean would drop as each fast one left it.
            merged = band(lines, hold=by_time)
            x, shape = merged.x, "steps-post" if whole else "default"
            if len(group) > 1:
                step: Literal["post"] | None = "post" if whole else None
                axes.fill_between(
                    x, merged.low, merged.high, step=step, color=colour, alpha=0.16, linewidth=0
                )
            elif len(seeds) == 1 and not whole:
                axes.fill_between(lines[0][0], *extremes(raw[0][1]), color=colour, alpha=0.2)
            if not merged.has_all.all():
                axes.plot(x, merged.mean, ":", color=colour, linewidth=1.3, drawstyle=shape)
            solid = np.where(merged.has_all, merged.mean, np.nan)
            marker = "o" if len(x) < 8 else ""
            axes.plot(x, solid, color=colour, drawstyle=shape, marker=marker, markersize=4)
        for mark in marks:
            axes.axvline(mark, color="#888888", linewidth=1, linestyle=(0, (2, 3)))
        axes.set_xlim(left=0)
        axes.set_xlabel(f"{name} of training" if by_time else "steps")
        if whole:
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        return _svg(axes)


def scatter(
    dots: Sequence[tuple[float, float, bool]],
    means: Sequence[tuple[float, float, float]],
    *,
    log: bool = False,
    labels: Sequence[str] = (),
) -> Markup:
    """Dots as (x, y, is filled), under level bars as (from, to, y). `labels` name 0, 1, 2..."""
    with _axes(_SMALL) as axes:
        for is_filled, face in ((False, "none"), (True, COLOURS[0])):
            x, y = ([dot[i] for dot in dots if dot[2] == is_filled] for i in (0, 1))
            axes.plot(x, y, "o", color=COLOURS[0], markerfacecolor=face, markersize=6, alpha=0.6)
        for left, right, mean in means:
            style = "-" if left < right else "_"
            axes.plot([left, right], [mean, mean], style, color=COLOURS[1], ms=22, mew=2)
        if log:
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            within_decade = (1.0,) if high > 100 * low else (1.0, 3.0)
            ticks = LogLocator(subs=within_decade, numticks=5)
            axes.xaxis.set_major_locator(ticks if high > 10 * low else MaxNLocator(3))
            axes.xaxis.set_minor_locator(NullLocator())
            axes.xaxis.set_major_formatter(_tick)
        if labels:
            axes.set_xticks(range(len(labels)), [visible(label) for label in labels])
            axes.set_xlim(-0.5, len(labels) - 0.5)
        return _svg(axes)


def _tick(value: float, position: float) -> str:
    return compact(value, figures=5)


@contextmanager
def _axes(size: tuple[int, int]) -> Iterator[Axes]:
    # From the defaults, so that the user's matplotlibrc has no say.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        width, height = size
        figure = Figure(figsize=(width / 72, height / 72))
        # Fixed margins: neighbouring charts line up, and nothing is drawn twice to measure it.
        figure.subplots_adjust(52 / width, 38 / height, 1 - 14 / width, 1 - 8 / height)
        axes = figure.add_subplot()
        for axis, gaps in ((axes.xaxis, width // 60), (axes.yaxis, height // 34)):
            axis.set_major_locator(MaxNLocator(gaps, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(_tick)
        yield axes


def _svg(axes: Axes) -> Markup:
    low, high = axes.get_ylim()
    middle = (low + high) / 2
    if high - low < (least := _LEAST_RANGE * abs(middle)):
        axes.set_ylim(middle - least / 2, middle + least / 2)

    file, figure = io.StringIO(), axes.figure
    assert isinstance(figure, Figure)
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(file, format="svg", transparent=True, metadata=blank)
    svg = file.getvalue()
    svg = re.sub('<g id="[^"]*"', "<g", svg[svg.index("<svg") :])  # they repeat in every chart
    svg = re.sub(r' d="[^"]*"', _rounded, svg)
    return Markup(re.sub(r">\s+<", "><", svg))  # matplotlib has escaped the text in it


def _rounded(path: re.Match[str]) -> str:
    """Cut an SVG path's coordinates to a tenth of a pixel, which halves the page's size."""
    return re.sub(r"(\.\d)\d+", r"\1", path[0]).replace(" \n", " ")
