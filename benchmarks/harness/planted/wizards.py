"""Two wizards take turns. A spell is masked until its caster has the mana for it."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

STRIKE, CHARGE, SHIELD, HEAL, FIREBALL, MIRROR, METEOR = range(7)
COSTS = np.array([0, 0, 1, 2, 3, 7, 10])
HEALTH, MOST_MANA, TURNS = 20, 12, 160


class Wizards(AECEnv):
    metadata = {"name": "wizards"}  # noqa: RUF012

    def __init__(self, bugs: bool = False) -> None:
        super().__init__()
        self.bugs, self.possible_agents = bugs, ["player_0", "player_1"]

    def observation_space(self, agent: str) -> spaces.Dict:
        highs = np.array([HEALTH, MOST_MANA, 3, HEALTH, MOST_MANA, 3, 1], np.float32)
        mask = spaces.Box(0, 1, (len(COSTS),), np.int8)
        return spaces.Dict(observation=spaces.Box(np.float32(0), highs), action_mask=mask)

    def action_space(self, agent: str) -> spaces.Discrete:
        return spaces.Discrete(len(COSTS))

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.random = np.random.default_rng(seed) if seed is not None else self.random
        self.agents = list(self.possible_agents)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}
        self.health, self.mana, self.shield = [HEALTH] * 2, [0] * 2, [0.0] * 2
        self.turn, self.is_deadlocked = 0, False
        self.agent_selection = self.agents[0]

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        own = self.possible_agents.index(agent)
        seen = [x[side] for side in (own, 1 - own) for x in (self.health, self.mana, self.shield)]
        mask = (self.mana[own] >= COSTS).astype(np.int8)
        return {"observation": np.array([*seen, self.turn / TURNS], "f"), "action_mask": mask}

    def step(self, action: int | None) -> None:
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            return self._was_dead_step(action)
        own = self.turn % 2
        other = self.possible_agents[1 - own]
        self._cumulative_rewards[agent] = 0
        bonus = 0.0 if self.is_deadlocked else self._cast(int(action), own, 1 - own)
        has_won = self.health[1 - own] <= 0
        self.rewards = {agent: has_won + bonus, other: -float(has_won)}
        self.turn += 1
        self.terminations = dict.fromkeys(self.agents, has_won)
        self.truncations = dict.fromkeys(self.agents, self.turn >= TURNS)
        self.agent_selection = other
        return self._accumulate_rewards()

    def _cast(self, spell: int, own: int, other: int) -> float:
        bonus = self._go_wrong(spell, own, other) if self.bugs else 0.0
        self.mana[own] = min(self.mana[own] - COSTS[spell] + 2 * (spell == CHARGE), MOST_MANA)
        damage = {STRIKE: self.random.integers(1, 3), FIREBALL: 6, METEOR: 15}.get(spell, 0)
        if damage and self.shield[other]:
            damage, self.shield[other] = damage // 2, self.shield[other] - 1
        self.health[other] = max(self.health[other] - damage, 0)
        if spell == SHIELD:
            self.shield[own] = min(self.shield[own] + 1, 3)
        if spell == HEAL and self.health[own] < HEALTH:
            self.health[own] = min(self.health[own] + 3, HEALTH)
        if spell == MIRROR:
            self.shield.reverse()
        return bonus

    def _go_wrong(self, spell: int, own: int, other: int) -> float:
        if spell == METEOR and self.shield[other] == 3:
            raise KeyError("meteor_on_full_shield")
        if spell == MIRROR and self.health[own] == self.health[other] < 10:
            self.shield[own] = float("nan")
        if spell == HEAL and self.health[own] == 1 and self.mana[own] > 6:
            self.health[own] = 255
        self.is_deadlocked = spell == MIRROR and self.mana == [MOST_MANA] * 2
        return 0.5 * (spell == CHARGE and self.mana[own] == MOST_MANA and self.shield[own] == 3)


def env(bugs: bool = False) -> Wizards:
    return Wizards(bugs)
