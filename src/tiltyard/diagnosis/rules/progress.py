"""Rules about how training is going."""

from collections.abc import Iterator
from statistics import fmean, median

from tiltyard.diagnosis.evidence import Evidence
from tiltyard.diagnosis.rules.common import (
    beats,
    gain,
    has_gained,
    has_had_time,
    late_scores,
)
from tiltyard.wording import number

_LONGEST_EPISODE = {False: 2_500, True: 1_100}  # that is usual, by whether the run has finished
_FALL = 0.5  # of what had been gained
_LIKELY_GAIN = 2.0  # standard errors
_LEAST_EPISODES = 400  # with fewer, noise can hide a gain of as much as the scores' spread
_LARGE_KL, _LEAST_UPDATES = 0.3, 3


def endless_episodes(evidence: Evidence) -> Iterator[str]:
    age = evidence.steps // evidence.agents
    if not evidence.episodes and age > _LONGEST_EPISODE[evidence.is_finished]:
        yield (
            f"No episode has ended, although each agent has taken about {age:,} steps. An agent "
            "that gets stuck stays stuck, and no model can be scored. Give it a Max Step (in "
            "Gymnasium, max_episode_steps), or call EndEpisode."
        )


def large_updates(evidence: Evidence) -> Iterator[str]:
    if len(evidence.kl) >= _LEAST_UPDATES and (kl := median(evidence.kl)) > _LARGE_KL:
        yield (
            f"Its updates move the policy by a KL divergence of {number(kl)}, where 0.01 is usual, "
            "so each may undo the last. Lower learning_rate or num_epoch."
        )


def score_fell(evidence: Evidence) -> Iterator[str]:
    if len(evidence.windows) < 4 or evidence.plays_itself:
        return
    first, latest = evidence.windows[0], evidence.windows[-3:]
    peak = max(evidence.windows, key=lambda each: each.score - 2 * each.error)
    rise = peak.score - first.score if beats(peak, first) else None
    if evidence.starts_trained:
        rise = max(rise or 0, abs(peak.score))
    if rise and all(beats(peak, x) and peak.score - x.score > _FALL * rise for x in latest):
        yield (
            f"Its score has fallen to {number(latest[-1].score)}, from {number(peak.score)} after "
            f"{peak.step:,} steps. Its best model is kept. To go back to it, lower learning_rate "
            "and add --resume --resume-from best."
        )


def stuck_lesson(evidence: Evidence) -> Iterator[str]:
    for lesson in evidence.lessons:
        start = f"The lesson {lesson.name!r} of {lesson.parameter!r} needs a {lesson.measure} above"
        steps = evidence.steps - lesson.began_at
        has_stalled = evidence.steps - lesson.best_at > steps / 2 or evidence.is_finished
        if lesson.measure == "progress":
            if lesson.threshold > 1:
                yield (
                    f"{start} {number(lesson.threshold)}, but progress ends at 1. Lower its "
                    "threshold."
                )
        elif has_stalled and has_had_time(evidence, steps):
            reached = "it was never measured. Lower its min_lesson_length, and check its measure"
            if lesson.best is not None:
                reached = (
                    f"the best was {number(lesson.best)}. Lower its threshold, or make the lesson "
                    "easier"
                )
            yield f"{start} {number(lesson.threshold)}, but in {steps:,} steps {reached}."


def no_progress(evidence: Evidence) -> Iterator[str]:
    """A game that has paid nothing yet is `no_reward`'s."""
    windows, has_paid = evidence.windows, evidence.rewards.low != evidence.rewards.high
    if len(windows) < 4 or evidence.plays_itself or not (has_paid or evidence.terminated):
        return
    is_exploring = evidence.explores and not evidence.is_finished and not windows[0].error
    if not has_had_time(evidence, evidence.steps) or is_exploring or has_gained(evidence):
        return
    is_noisy = evidence.episodes < _LEAST_EPISODES and windows[-1].error > 0
    if is_noisy and not evidence.is_finished:
        return
    if gain(evidence) < _LIKELY_GAIN:  # a gain that noise leaves unproven is no lack of one
        first = fmean(evidence.opening or [windows[0].score])
        yield (
            f"After {evidence.steps:,} steps it scores {number(late_scores(evidence).score)}, "
            f"which is not clearly better than the {number(first)} of its first episodes. Check "
            "that you could play from its observations alone, and that the reward follows its "
            "actions. Then give it more steps, or an easier first lesson."
        )
