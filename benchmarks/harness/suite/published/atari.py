"""Registers ALE's games as `Atari/NAME-v0`: four gray frames of 84 by 84, four frames a step."""

from functools import partial

import gymnasium
from ale_py.vector_env import AtariVectorEnv

for game in ("pong", "boxing"):
    # Rewards are left unclipped, so that the return is the game's own score.
    make = partial(AtariVectorEnv, game, num_threads=1, reward_clipping=False)
    gymnasium.register(f"Atari/{game.title()}-v0", vector_entry_point=make)
