"""Keeping a behavior's agents in fixed slots, though Unity lists them in any order."""

from dataclasses import replace

import numpy as np

from tiltyard.envs.environment import Actions, Steps
from tiltyard.errors import GameError
from tiltyard.wrappers.game_handle import GameHandle


class Lockstep:
    """The agents of one behavior in one player, which must all decide at the same moments."""

    def __init__(self, game: GameHandle, behavior: str) -> None:
        self._game, self._behavior = game, behavior
        steps = game.first_decision(behavior)
        self.size = len(steps) - steps.ended
        self._slots: dict[int, int] = {}  # by agent id, while its episode lasts
        self._order = np.arange(self.size)  # the slot of each waiting row

    def begin(self) -> Steps:
        """The first decisions after a reset, by slot."""
        self._slots = {}
        return self._arrange(self._game.first_decision(self._behavior), {})

    def send(self, actions: Actions) -> None:
        answer = Actions(actions.continuous[self._order], actions.discrete[self._order])
        self._game.send({self._behavior: answer})

    def receive(self) -> tuple[Steps, dict[int, Steps]]:
        """The next decisions, and the last row of each episode that ended on the way, by slot."""
        ends: dict[int, Steps] = {}
        vacated: dict[int, int] = {}
        for steps in self._game.steps_of(self._behavior):
            for row, agent in enumerate(steps.agent_id[: steps.ended].tolist()):
                if agent in self._slots:  # or else it has ended again, without a decision
                    vacated[agent] = slot = self._slots.pop(agent)
                    ends[slot] = steps.take(np.array([row]))
            if len(steps) > steps.ended:
                break
        return self._arrange(steps, vacated), ends

    def _arrange(self, steps: Steps, vacated: dict[int, int]) -> Steps:
        agents = steps.agent_id[steps.ended :].tolist()
        if len(agents) != self.size or not self._slots.keys() <= set(agents):
            raise GameError(
                f"The agents of {self._behavior} do not all decide together, as a vector "
                "environment needs. Give them one Decision Period and keep them all enabled, or "
                "use UnityParallelEnv."
            )
        # An agent that is enabled again has a new id, and takes any slot that is left.
        self._slots |= {agent: vacated[agent] for agent in agents if agent in vacated}
        free = sorted(set(range(self.size)).difference(self._slots.values()))
        self._slots |= zip(sorted(set(agents).difference(self._slots)), free, strict=True)
        self._order = np.array([self._slots[agent] for agent in agents])
        waiting = replace(steps, ended=0)  # With no ended rows, `take` accepts any order.
        return waiting.take(steps.ended + self._order.argsort())
