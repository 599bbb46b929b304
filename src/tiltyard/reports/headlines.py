"""The sentence that opens a behavior's part of the page."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from tiltyard.reports.curves import band, final, thinned
from tiltyard.reports.history import Numbers, Series
from tiltyard.wording import compact, counted, number

_PARTS = 10  # a run is judged in tenths
_NOTABLE = 0.05  # of the whole climb


def progress(measure: str, seeds: Sequence[Series], *, is_training: bool = False) -> str:
    """How one run went, or its seeds on average."""
    curve = band([thinned(each.steps, each.values) for each in seeds])
    start, end = fmean(each.values[0] for each in seeds), fmean(map(final, seeds))
    if len(curve.x) == 1:
        return f"{measure} was {number(end)} in the only summary{' so far' * is_training}."
    if np.ptp(curve.mean) == 0:
        return f"{measure} stayed at {number(end)} {'so far' if is_training else 'throughout'}."
    went = "has gone" if is_training else "went"
    over = f", on average over {counted(len(seeds), 'seed')}" if len(seeds) > 1 else ""
    trend = _trend(curve.x[curve.has_all], curve.mean[curve.has_all], is_training)
    return f"{measure} {went} from {number(start)} to {number(end)}{over}. {trend}".strip()


def comparison(
    measure: str, finals: Sequence[tuple[str, Sequence[float]]], *, is_training: bool = False
) -> str:
    """Which of several ended highest, given each one's name and its seeds' last scores."""
    (name, best), (runner_up, second), *_ = sorted(finals, key=lambda each: -fmean(each[1]))
    ended = "is so far" if is_training else "ended"
    lead = (
        f"{measure} {ended} highest in “{name}”, at {number(fmean(best))} "
        f"against {number(fmean(second))} in “{runner_up}”."
    )
    if min(len(best), len(second)) == 1:
        return f"{lead} One seed cannot show that this would repeat: try --num-runs 5."
    if min(best) > max(second):
        return f"{lead} Each of its {len(best)} seeds beat all {len(second)} of the other's."
    return f"{lead} Their seeds overlap, so the gap may be luck."


def _trend(steps: Numbers, values: Numbers, is_training: bool) -> str:
    if len(values) < _PARTS:
        return ""
    parts = np.array([part.mean() for part in np.array_split(values, _PARTS)])
    positions = [part.mean() for part in np.array_split(steps, _PARTS)]
    # Second differences cancel a steady climb. For Gaussian noise, their median size is 1.65 sigma.
    noise = np.median(np.abs(np.diff(values, 2))) / 1.65 / np.sqrt(len(values) / _PARTS)
    if np.ptp(parts) <= 6 * noise:
        return "That is within its noise."
    notable = max(_NOTABLE * np.ptp(parts), 4 * noise)
    if parts.argmax() == 0 and parts[0] - parts[-1] > notable:
        return "It was highest at the start."
    if parts.max() - parts[-1] > 2 * notable:
        peak = compact(positions[parts.argmax()], 2)
        return f"It was higher, at {number(parts.max())}, around step {peak}."
    if parts[-1] - parts[-3] > notable and parts[-1] - parts[-2] > notable / 4:
        ended = "It was still rising at the end, so more steps may help."
        return "It is still rising." if is_training else ended
    return "It has been level of late." if is_training else "It had levelled off by the end."
