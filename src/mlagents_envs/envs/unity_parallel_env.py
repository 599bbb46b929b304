"""A whole scene as a PettingZoo `ParallelEnv`."""

from typing import Any

from pettingzoo import ParallelEnv

from mlagents_envs.envs.unity_pettingzoo_base_env import ByAgent, UnityPettingzooBaseEnv


class UnityParallelEnv(UnityPettingzooBaseEnv, ParallelEnv):  # type: ignore[misc]  # it is untyped
    """A step lasts until an agent decides or ends. `info["deciding"]` says whose action counts."""

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._restart(seed)
        return dict(self._observations), dict(self.infos)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        self._require_agents()
        for agent, action in actions.items():
            self._set_action(agent, action)
        self._advance()
        self.agents = list(self._live)
        results = self._observations, self.rewards, self.terminations, self.truncations, self.infos
        return tuple(map(dict, results))  # type: ignore[return-value]
