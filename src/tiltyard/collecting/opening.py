"""Starting the collectors that the settings ask for."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from tiltyard.collecting.link import Starter, start_here
from tiltyard.collecting.pool import CollectorPool, UnityCollectorPool
from tiltyard.collecting.shares import count_parts
from tiltyard.config.collectors import require_collectable
from tiltyard.config.game_names import is_unity
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.opening import require_unity_for, require_whole_arguments
from tiltyard.envs.unity.side_channels import SideChannel


def open_collectors(
    settings: Settings,
    logs: Path,
    side_channels: Sequence[SideChannel],
    stack: ExitStack,
    *,
    is_seeded: bool = False,
) -> CollectorPool:
    """`stack` closes them. On Ray there is by default one for each player, or each place."""
    require_collectable(settings)
    require_whole_arguments(env := settings.env_settings)
    require_unity_for(side_channels, env)
    count = env.collectors or count_parts(env)
    start: Starter = start_here
    if settings.experiment_settings.ray is not None:
        from tiltyard.cluster import Cluster
        from tiltyard.collecting.on_ray import OnNode

        cluster = stack.enter_context(closing(Cluster(settings)))
        start = partial(OnNode, cluster)
        if not (env.collectors or is_unity(env.env_path)):
            count = cluster.room() or count
    kind = UnityCollectorPool if is_unity(env.env_path) else CollectorPool
    pool = kind(settings, min(count, count_parts(env)), start, logs, side_channels)
    # Several players of a build, or several machines, have their own pace in any case.
    is_here = start is start_here
    can_repeat = env.num_envs == 1 if is_unity(env.env_path) else is_here or len(pool) == 1
    pool.repeats = is_seeded and can_repeat
    return stack.enter_context(closing(pool))
