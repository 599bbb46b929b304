import numpy as np

from tests.playtesting.rooms import DOWN, LEFT, LENGTH, RIGHT, UP, WAIT
from tiltyard.acting.policy import Decision
from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import Actions
from tiltyard.playtesting.games.host import Host
from tiltyard.playtesting.search import Search


class InProcess(Host):
    """A Python game without its process, which only crashes and hangs need."""

    restarts_quickly = True

    @property
    def specs(self):
        return self._game.specs

    def declared(self, behavior):
        return self.describe()[1][behavior]


class ToTheGoal:
    """A trained agent's stand-in."""

    memory_size = 0

    def __init__(self, gives_up_at=np.inf):
        self.gives_up_at = gives_up_at

    def act(self, observations, mask, memory):
        x, y = np.nan_to_num(observations[0]).round().T[:2]
        choices = np.select(
            [y > 0, y < 0, x > LENGTH, x >= self.gives_up_at], [DOWN, UP, LEFT, WAIT], RIGHT
        )
        return Decision(Actions(memory, choices[:, None]), memory, memory, memory)


def opened(env, *env_args, parameters=None):
    return InProcess(load_settings(env=env, env_args=env_args), None, parameters or {}, None)


def room(quirks, **options):
    return opened("gym:Room-v0", f"quirks={quirks}", **options)


def searched(game, steps, *, until=None, policy=lambda *_: ToTheGoal(), evidence=(), seed=1):
    """Searches for that many steps, or `until` there are that many bugs."""
    search = Search(game, policy, seed, evidence)
    while search.steps < steps and len(search.bugs.found()) != until:
        search.play(lambda: False)
    return search
