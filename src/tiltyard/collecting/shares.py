"""Dividing a game's players or copies among collectors."""

from collections.abc import Sequence

import numpy as np

from tiltyard.collecting.orders import Share
from tiltyard.config.game_names import has_copies, is_unity
from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.environment import Environment
from tiltyard.envs.local import open_local
from tiltyard.envs.restarts import RESTART_STRIDE
from tiltyard.envs.unity.side_channels import SideChannel


def count_parts(env: EnvSettings) -> int:
    """The most collectors that it has work for."""
    return env.num_envs * (1 if is_unity(env.env_path) else env.num_areas)


def parts_of(share: Share) -> list[int]:
    parts = np.arange(count_parts(share.settings.env_settings))
    return [int(each) for each in np.array_split(parts, share.collectors)[share.number]]


def players_of(share: Share) -> list[int]:
    """As its agents' ids give them."""
    return parts_of(share) if is_unity(share.settings.env_settings.env_path) else [share.number]


def open_share(share: Share, channels: Sequence[SideChannel]) -> Environment:
    settings, parts = share.settings, parts_of(share)
    env = settings.env_settings
    seed = env.seed + share.restarts * RESTART_STRIDE
    if is_unity(env.env_path):
        from tiltyard.envs.unity.environment import UnityEnvironment

        return UnityEnvironment(
            env,
            settings.engine_settings,
            seed=seed,
            log_folder=share.log_folder,
            side_channels=channels,
            debug=settings.debug,
            players=parts,
        )
    seed += 0 if has_copies(env.env_path) else parts[0]  # a built-in game has one seed for all
    name, among = str(env.env_path), (parts[0], count_parts(env))
    return open_local(name, env.env_args or (), copies=len(parts), seed=seed % 2**31, among=among)
