"""From evidence to findings. docs/not-learning.md lists their kinds."""

from dataclasses import dataclass

from tiltyard.diagnosis.evidence import Evidence
from tiltyard.diagnosis.rules import actions, observations, progress, rewards

# Causes come before their symptoms.
_RULES = (
    observations.black_camera,
    rewards.no_reward,
    actions.actions_without_effect,
    observations.observation_scale,
    observations.constant_observation,
    observations.missing_memory,
    rewards.reward_outliers,
    rewards.reward_scale,
    rewards.profits_from_ending,
    rewards.not_zero_sum,
    progress.endless_episodes,
    progress.large_updates,
    actions.saturated_actions,
    actions.collapsed_entropy,
    progress.score_fell,
    progress.stuck_lesson,
    progress.no_progress,
)


@dataclass(frozen=True)
class Finding:
    """Something that is likely to keep a behavior from learning."""

    kind: str
    """A fixed name, such as `no_reward`."""
    behavior: str
    message: str
    """The evidence, and what to change."""


def findings(evidence: Evidence) -> list[Finding]:
    return [
        Finding(rule.__name__, evidence.behavior, message)
        for rule in _RULES
        for message in rule(evidence)
    ]
