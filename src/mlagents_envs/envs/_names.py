"""Names that last from one episode to the next, though Unity gives a re-enabled agent a new id."""

from itertools import count
from typing import NamedTuple

from mlagents_envs.envs.env_helpers import _behavior_to_agent_id


class Agent(NamedTuple):
    behavior: str
    id: int


class AgentNames:
    def __init__(self) -> None:
        self._holders: dict[str, Agent] = {}  # the latest of each name
        self._in_episode: dict[Agent, str] = {}

    def start_episode(self) -> None:
        self._in_episode = {}

    def of(self, agent: Agent) -> str | None:
        """None unless it has played in this episode."""
        return self._in_episode.get(agent)

    def is_known(self, agent: Agent) -> bool:
        return agent in self._in_episode or agent in self._holders.values()

    def admit(self, agent: Agent) -> str:
        """Its earlier name, or else one that its behavior has to spare, or else a new one."""
        taken = set(self._in_episode.values())
        spare = {
            holder: name
            for name, holder in self._holders.items()
            if holder.behavior == agent.behavior and name not in taken
        }
        new = (_behavior_to_agent_id(agent.behavior, number) for number in count(agent.id))
        unused = next(name for name in new if name not in self._holders)
        name = spare.get(agent) or next(iter(spare.values()), unused)
        self._holders[name], self._in_episode[agent] = agent, name
        return name
