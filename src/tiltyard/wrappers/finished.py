"""PettingZoo gives each agent one episode, while Unity's agents start the next by themselves."""


class FinishedAgents:
    """The ids of the agents that sit out until the next reset. A `kind` is a behavior and team."""

    def __init__(self) -> None:
        self._ids: set[int] = set()
        self._absent: dict[int, str] = {}  # an agent's kind, from its end until it returns

    def __contains__(self, agent_id: int) -> bool:
        return agent_id in self._ids

    def note_end(self, agent_id: int, kind: str) -> None:
        self._ids.add(agent_id)
        self._absent[agent_id] = kind

    def note_decision(self, agent_id: int) -> None:
        self._absent.pop(agent_id, None)

    def take_in(self, newcomer: int, kind: str) -> bool:
        """Count a newcomer as a finished agent's return, if one of its kind is away.

        An agent that is enabled again has a new id. Letting it play could prolong a game for ever.
        """
        former = next((each for each, its in self._absent.items() if its == kind), None)
        if former is not None:
            del self._absent[former]
            self._ids.add(newcomer)
        return former is not None
