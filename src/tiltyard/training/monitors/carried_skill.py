"""Warning when a policy that was carried into a changed game does not score as it did.

Values that have changed places or meaning leave no other sign.
"""

import logging
import math
from collections.abc import Sequence
from statistics import fmean, variance

from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

_EPISODES = 32
_STANDARD_ERRORS, _SHARE_LOST = 4, 0.25


class CarriedSkill:
    def __init__(self) -> None:
        self._former_rewards: dict[str, Sequence[float]] = {}

    def expect(self, trainer: Trainer, source: Checkpoint) -> None:
        rewards = source.progress.get("recent_rewards", ())
        if len(rewards) >= _EPISODES and not trainer.self_play:
            self._former_rewards[trainer.name] = rewards

    def check_if_due(self, active: Sequence[Trainer]) -> None:
        for trainer in active if self._former_rewards else ():
            rewards, seen = trainer.stats.recent_rewards, trainer.recorder.evidence
            # The very first episodes to end are the shortest, and so are not typical.
            if len(rewards) < _EPISODES or not 0 < 2 * seen.agents <= seen.episodes:
                continue
            if (old := self._former_rewards.pop(trainer.name, ())) and has_fallen(old, rewards):
                logger.warning(
                    "%s scores %.3g in its first episodes, where the old run scored %.3g. If the "
                    "game's rewards and difficulty are unchanged, values or actions have probably "
                    "changed their places or their scale. Say where they were with init_mapping, "
                    "or start afresh, which is quicker than unlearning.",
                    *(trainer.name, fmean(rewards), fmean(old)),
                )


def has_fallen(before: Sequence[float], now: Sequence[float]) -> bool:
    error = math.sqrt(variance(before) / len(before) + variance(now) / len(now))
    loss = fmean(before) - fmean(now)
    return loss > max(_STANDARD_ERRORS * error, _SHARE_LOST * abs(fmean(before)))
