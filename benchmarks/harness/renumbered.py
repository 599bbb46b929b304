"""A player that gives each episode a new agent id, as Unity does."""

import sys

import numpy as np

from tiltyard.envs.local import open_local
from tiltyard.envs.unity.player.serving import serve

from .stand_ins import STAND_INS, open_stand_in


class Renumbered:
    def __init__(self, seed: int, areas: int) -> None:
        if (game := sys.argv[1]) in STAND_INS:
            self._game, agents = open_stand_in(game, 1, seed), STAND_INS[game].population
        else:
            self._game, agents = open_local(game, ["agents=256"], seed=seed), 256
        self._ids = np.arange(agents)

    def __getattr__(self, name: str):
        return getattr(self._game, name)

    def receive(self):
        tick = self._game.receive()
        for steps in tick.steps.values():
            ended, waiting = np.split(steps.agent_id, [steps.ended])
            old = self._ids[ended]
            self._ids[ended] = self._ids.max() + 1 + np.arange(len(ended))
            steps.agent_id = np.concatenate([old, self._ids[waiting]])
        return tick


if __name__ == "__main__":
    serve(Renumbered, port=int(sys.argv[sys.argv.index("--mlagents-port") + 1]))
