"""Opening a Gymnasium game, whether it has one agent or several."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from tiltyard.envs.environment import Environment
from tiltyard.envs.gymnasium.copies import Factory
from tiltyard.envs.gymnasium.environment import GymnasiumEnvironment
from tiltyard.envs.gymnasium.registry import registered
from tiltyard.envs.gymnasium.returns import call
from tiltyard.envs.pettingzoo.environment import PettingZooEnvironment
from tiltyard.envs.pettingzoo.from_gymnasium import ParallelView, several_agents
from tiltyard.envs.pettingzoo.roles import sets_a_role
from tiltyard.envs.sampling import Among
from tiltyard.errors import ConfigError


def open_registered(
    name: str, options: Mapping[str, Any], *, copies: int, seed: int, among: Among = None
) -> Environment:
    roles = {key: value for key, value in options.items() if sets_a_role(key)}
    arguments = {key: value for key, value in options.items() if key not in roles}
    behavior, source = registered(name, arguments, copies)
    copies = 1 if isinstance(source, VectorEnv) else copies  # it has them all
    return open_source(source, roles, behavior=behavior, copies=copies, seed=seed, among=among)


def open_source(
    source: Factory | VectorEnv[Any, Any, Any], roles: Mapping[str, Any], **how: Any
) -> Environment:
    """`how` has the keywords that both kinds of environment take."""
    if not callable(source):
        return GymnasiumEnvironment(source, **how)
    unused = [call("factory", source)]

    def make() -> Any:
        return unused.pop() if unused else source()

    try:
        if isinstance(unused[0], gymnasium.Env) and (agents := several_agents(unused[0])):
            return PettingZooEnvironment(lambda: ParallelView(make(), agents), roles, **how)
        if roles:
            raise ConfigError(f"The game has one agent, so leave out {', '.join(roles)}.")
        return GymnasiumEnvironment(make, **how)
    finally:
        for game in unused:
            game.close()
