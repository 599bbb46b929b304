"""What several rules ask of the evidence, and how they word it."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from tiltyard.diagnosis.evidence import Evidence, Window
from tiltyard.runs.reporting.estimates import standard_error

_ERRORS = 3.0  # standard errors by which two scores must differ
_PATIENCE, _LEAST_PATIENCE = 100_000, 10_000  # steps
_LEAST_UPDATES = 8  # which PPO's default buffer_size gives within that patience
_EPISODES_EACH, _STEPS_EACH = 3, 300  # of an agent, in which it sees what the game has to show
_LONGER = 2.0  # times the steps for each episode that ends
_FEWEST_FIRST = 4  # episodes


def beats(better: Window, worse: Window) -> bool:
    margin = _ERRORS * math.hypot(better.error, worse.error) + 1e-6 * abs(worse.score)
    return better.score - worse.score > margin


def has_gained(evidence: Evidence) -> bool:
    """Whether it plays better than at random, as far as anything shows."""
    if evidence.starts_trained or not evidence.is_first_lesson:
        return True
    if len(evidence.windows) < 2:
        return False
    first, *later = evidence.windows
    if len(scores := evidence.opening[: first.episodes]) > 1:  # that window favours short episodes
        first = first.model_copy(update={"score": fmean(scores), "error": standard_error(scores)})
    has_risen = any(beats(each, first) for each in later) or gain(evidence) > _ERRORS
    return has_risen or _outlasts_its_scores(evidence)


def _outlasts_its_scores(evidence: Evidence) -> bool:
    """As it learns to survive, the only episodes that end and get a score are its failures."""
    first, *later = evidence.windows
    earlier = [first, *(each for each in later if each.step <= evidence.steps / 2)]
    episodes = evidence.episodes - sum(each.episodes for each in earlier)
    length = max(each.length for each in earlier)
    return evidence.steps - earlier[-1].step > _LONGER * length * episodes


def gain(evidence: Evidence) -> float:
    """How far its late scores are above its first, in standard errors.

    It may learn within a few episodes, so the first 4 are tried, then the first 8, and so on.
    """
    first, late, opening = evidence.windows[0], late_scores(evidence), evidence.opening
    starts = [] if opening else [(first.score, first.error)]
    if early := [
        each for each in evidence.windows[1:] if each.step <= evidence.windows[-1].step / 2
    ]:
        pooled = _pooled(early)  # a rare reward takes more episodes to measure
        starts.append((pooled.score, pooled.error))
    count = _FEWEST_FIRST
    while count <= len(opening):
        # A few episodes can all score alike by chance, so they get at least the later spread.
        spread = max(stdev(opening[:count]), late.error * math.sqrt(late.episodes))
        starts.append((fmean(opening[:count]), spread / math.sqrt(count)))
        count *= 2
    margins = (
        (score, math.hypot(error, late.error) + 1e-6 * abs(score)) for score, error in starts
    )
    return max(((late.score - score) / (error or 1.0) for score, error in margins), default=0.0)


def late_scores(evidence: Evidence) -> Window:
    """The windows of the last quarter of its steps, as one."""
    return _pooled([x for x in evidence.windows if x.step >= 0.75 * evidence.windows[-1].step])


def has_stalled(evidence: Evidence) -> bool:
    """Whether its scores are uneven, and no better than they were halfway."""
    if not (evidence.windows and has_had_time(evidence, evidence.steps)):
        return False
    late = late_scores(evidence)
    halfway = next(each for each in evidence.windows if each.step >= late.step / 2)
    return late.error > 0 and not beats(late, halfway)


def _pooled(windows: Sequence[Window]) -> Window:
    episodes = sum(each.episodes for each in windows)
    score = sum(each.score * each.episodes for each in windows) / episodes
    error = math.hypot(*(each.error * each.episodes for each in windows)) / episodes
    return windows[-1].model_copy(update={"score": score, "error": error, "episodes": episodes})


def has_played(evidence: Evidence) -> bool:
    """Thousands of agents take many steps between them before any is past the game's start."""
    agents = evidence.agents
    return evidence.episodes >= _EPISODES_EACH * agents or evidence.steps >= _STEPS_EACH * agents


def has_had_time(evidence: Evidence, steps: int) -> bool:
    """Whether so many steps should have shown some learning."""
    is_early = evidence.updates is not None and evidence.updates < _LEAST_UPDATES
    if is_early or not has_played(evidence):
        return False
    if evidence.is_finished:
        return steps >= _LEAST_PATIENCE
    return steps >= min(max(evidence.budget // 2, 2 * _LEAST_PATIENCE), _PATIENCE)


def listed(noun: str, indices: Sequence[int]) -> str:
    """As in "value 3" or "values 0 to 2 and 7"."""
    spans: list[list[int]] = []
    for index in indices:
        if spans and index == spans[-1][-1] + 1:
            spans[-1].append(index)
        else:
            spans.append([index])
    words = [
        word
        for span in spans
        for word in ([f"{span[0]} to {span[-1]}"] if len(span) > 2 else map(str, span))
    ]
    *most, last = words if len(words) <= 6 else [*words[:5], "others"]
    names = f"{', '.join(most)} and {last}" if most else last
    return f"{noun}s {names}" if len(indices) > 1 else f"{noun} {names}"
