"""Whether agents that a Python game's names put in one group really share their rewards."""

import math
from collections import defaultdict

import numpy as np

from tiltyard.config.game_names import FROM_PYTHON, has_copies
from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.environment import Steps

_ENOUGH_CHANGES = 50
_FEW_MEMBERS = 8  # whose credit costs little, so that they get the benefit of the doubt


def are_guessed(env: EnvSettings) -> bool:
    """Unity's groups and the built-in games' are declared. So are those that --env-args name."""
    is_named = any(word.startswith(("group.", "reward.")) for word in env.env_args or ())
    return (has_copies(env.env_path) or env.env_path == FROM_PYTHON) and not is_named


class SharedRewards:
    """Counts how often the rewards of a behavior's groupmates change alike, and how often not.

    Rewards that are merely equal say nothing, since separate arenas have the same cost of a step.
    """

    def __init__(self) -> None:
        self._groups: defaultdict[int, set[int]] = defaultdict(set)
        self._last: dict[int, float] = {}  # each agent's reward; NaN in an episode's first row
        self._alike = self._unlike = 0

    @property
    def members(self) -> int:
        return max(map(len, self._groups.values()), default=1)

    @property
    def is_settled(self) -> bool:
        return self.members == 1 or self._alike + self._unlike >= _ENOUGH_CHANGES

    @property
    def are_shared(self) -> bool:
        if self._alike or self._unlike:
            return self._alike >= self._unlike
        return 1 < self.members <= _FEW_MEMBERS

    def see(self, steps: Steps) -> None:
        if steps.group_id is None:
            return
        changes = defaultdict(list)
        columns = steps.agent_id.tolist(), steps.group_id.tolist(), steps.reward.tolist()
        for row, (agent, group, reward) in enumerate(zip(*columns, strict=True)):
            self._groups[group].add(agent)
            last = self._last.pop(agent, None)
            if row >= steps.ended:
                self._last[agent] = math.nan if last is None else reward
            if last is not None and math.isfinite(reward - last):
                changes[group].append(reward - last)
        for group, each in changes.items():
            if not np.allclose(each, each[0], rtol=1e-3, atol=1e-6):
                # Not if all gain or all lose: one prize may be shared out unequally.
                self._unlike += len(set(np.sign(each))) > 1
            # A time limit ends separate arenas together, perhaps with one penalty.
            elif len(each) > 1 and abs(each[0]) > 1e-6 and group not in columns[1][: steps.ended]:
                self._alike += 1
