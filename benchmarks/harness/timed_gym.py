"""Registers `Timed-v0`: any Gymnasium environment, with the player's clock."""

from pathlib import Path
from typing import Any

import gymnasium

from .clock import Clock


class Timed(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, folder: Path) -> None:
        super().__init__(env)
        self._clock, self._folder = Clock(), folder

    def step(self, action: Any) -> Any:
        self._clock.count(1)
        return self.env.step(action)

    def close(self) -> None:
        self._clock.save(self._folder)
        self.env.close()


def make(name: str, folder: str) -> Timed:
    return Timed(gymnasium.make(name), Path(folder))


# The environment inside has these two wrappers already.
gymnasium.register("Timed-v0", make, order_enforce=False, disable_env_checker=True)
