"""A player of the ball game that gives each episode a new agent id, as Unity does."""

import sys

import numpy as np

from tiltyard.envs.local import open_local
from tiltyard.envs.unity.player.serving import serve

AGENTS = 256


class Renumbered:
    def __init__(self, seed: int, areas: int) -> None:
        self._game = open_local("game:ball", [f"agents={AGENTS}"], seed=seed)
        self._ids = np.arange(AGENTS)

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
