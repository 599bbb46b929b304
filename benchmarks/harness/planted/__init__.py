"""Games with planted bugs, for `playtest.py`. Each is healthy unless it is given `bugs=true`.

The healthy ones have what a play-test could mistake for a bug: walls, stuns, clocks, noise, masks,
jackpots, and a wait at the goal. Unity's is in interop/src/Vault.cs.
"""

import gymnasium

gymnasium.register("Platformer-v0", f"{__name__}.platformer:Platformer", max_episode_steps=250)
gymnasium.register("Rover-v0", f"{__name__}.rover:Rover", max_episode_steps=200)
