"""What each statistic means, and where in the page it belongs."""

from typing import NamedTuple

from tiltyard.runs.reporting.statistics import (
    ELO,
    EPISODE_LENGTH,
    GROUP_REWARD,
    REWARD,
    REWARD_RATE,
)

LESSON = "Environment/Lesson Number/"

# Under self-play the reward says little, and under POCA the group's is the one that counts.
SCORES = {
    ELO: "ELO",
    GROUP_REWARD: "Group reward",
    REWARD: "Reward",
    REWARD_RATE: "Reward per 1,000 steps",
}


class Topic(NamedTuple):
    name: str
    is_folded: bool = False


LEARNING, GAME = Topic("How it learned"), Topic("Statistics from the game")
DETAILS = Topic("Schedules and estimates", is_folded=True)

_CAPTIONS = {
    ELO: "Strength against earlier copies of itself. It should keep rising.",
    GROUP_REWARD: "What the whole group earns in an episode.",
    REWARD: "What one agent earns in an episode.",
    REWARD_RATE: "It stands in for the reward, since no episode has ended.",
    EPISODE_LENGTH: "Decisions in an episode.",
    "Policy/Entropy": "How random the actions are. It should fall, but slowly.",
    "Policy/KL": "How far each update moves the policy. About 0.01 is usual.",
    "Policy/Clip Fraction": "The share of steps at which an update was held back.",
    "Policy/Explained Variance": "How well reward is predicted: 1 is perfectly, and 0 not at all.",
    "Policy/Gradient Norm": "Sudden peaks point to outliers in the rewards or observations.",
    "Losses/Policy Loss": "Noisy by nature. Its size says little about progress.",
    "Losses/Value Loss": "The error in predicted reward. It often rises while the reward does.",
    "Losses/Baseline Loss": "The error in judging one agent's share of the group's reward.",
    "Losses/Curiosity Forward Loss": "Surprise at what happens next. It falls with familiarity.",
    "Losses/RND Loss": "How new the observations are. It falls with familiarity.",
    "Losses/GAIL Loss": "High when the agent is hard to tell from the demonstrations.",
    "Losses/Pretraining Loss": "How far the actions are from the demonstrations'.",
}


def topic(tag: str) -> Topic:
    if tag in _CAPTIONS or tag.startswith(("Losses/", "Self-play/", LESSON)):
        return LEARNING
    return DETAILS if tag.startswith("Policy/") else GAME


def title(tag: str) -> str:
    if tag.startswith(LESSON):
        return f"Lesson of {tag.removeprefix(LESSON)}"
    family, _, name = tag.partition("/")
    return name if name and family in ("Environment", "Losses", "Policy", "Self-play") else tag


def caption(tag: str) -> str:
    return "Counted from 0." if tag.startswith(LESSON) else _CAPTIONS.get(tag, "")


def order(tag: str) -> tuple[int, str]:
    """A sort key: the best-known statistics, then lessons, then the rest."""
    known = [*_CAPTIONS]
    return known.index(tag) if tag in known else len(known) + (not tag.startswith(LESSON)), tag
