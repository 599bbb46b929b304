"""A whole scene as a PettingZoo `AECEnv`, in which agents take turns."""

from typing import Any

from pettingzoo import AECEnv

from mlagents_envs.envs.unity_pettingzoo_base_env import UnityPettingzooBaseEnv


class UnityAECEnv(UnityPettingzooBaseEnv, AECEnv):  # type: ignore[misc]  # it is untyped
    """Each agent that has ended or is deciding gets a turn, and then the game takes a step."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._restart(seed)

    def observe(self, agent: str) -> Any:
        return self._observations[agent]

    def step(self, action: Any) -> None:
        self._require_agents()
        agent = self._turns[0]
        if self.terminations[agent] or self.truncations[agent]:
            self._remove(agent)
        else:
            self._set_action(agent, action)
            self._cumulative_rewards[agent] = 0.0
        self._clear_rewards()
        if len(self._turns) > 1 or not self.agents:
            del self._turns[0]
        else:
            self._advance()
            self.agents = list(self.rewards)
            for name, reward in self.rewards.items():
                self._cumulative_rewards[name] = self._cumulative_rewards.get(name, 0.0) + reward
            self._deal_turns()
        self.agent_selection = self._turns[0] if self._turns else agent

    def _begin(self) -> None:
        super()._begin()
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self._deal_turns()

    def _deal_turns(self) -> None:
        ended = [agent for agent in self.agents if agent not in self._live]
        self._turns = ended + [agent for agent in self.agents if self.infos[agent]["deciding"]]
        self.agent_selection = self._turns[0]

    def _remove(self, agent: str) -> None:
        self.agents.remove(agent)
        for table in (
            *(self.rewards, self._cumulative_rewards),
            *(self.terminations, self.truncations, self.infos),
        ):
            del table[agent]
