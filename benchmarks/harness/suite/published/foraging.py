"""Level-based foraging, as a PettingZoo game whose players are one team."""

import gymnasium
import lbforaging  # noqa: F401 (it registers its games)
from pettingzoo import ParallelEnv


class Foraging(ParallelEnv):
    """The players' rewards add up to 1 if they collect all the food."""

    def __init__(self, name: str) -> None:
        self._game = gymnasium.make(f"Foraging-{name}-v3", disable_env_checker=True).unwrapped
        self.metadata = {"name": name}
        self.possible_agents = [f"forager_{n}" for n in range(len(self._game.players))]

    def observation_space(self, agent):
        return self._game.observation_space[0]

    def action_space(self, agent):
        return self._game.action_space[0]

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        observations, _ = self._game.reset(seed=seed)
        return self._by_agent(observations), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents = self.possible_agents
        observations, rewards, is_over, *_ = self._game.step([actions[each] for each in agents])
        is_cleared = not self._game.field.any()  # the game calls running out of time an end too
        self.agents = [] if is_over else self.agents
        return (
            self._by_agent(observations),
            self._by_agent(rewards),
            dict.fromkeys(agents, is_cleared),
            dict.fromkeys(agents, bool(is_over) and not is_cleared),
            {agent: {} for agent in agents},
        )

    def _by_agent(self, values):
        return dict(zip(self.possible_agents, values, strict=True))


def two_players() -> Foraging:
    return Foraging("8x8-2p-2f-coop")


def three_players() -> Foraging:
    return Foraging("10x10-3p-3f")
