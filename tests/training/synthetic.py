"""An environment of any shape that keeps a record of what it was told, and a way to train on it."""

from dataclasses import dataclass, field

import numpy as np

from tests.networks.shapes import observations
from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import Steps, Tick
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.loop import Loop
from tiltyard.training.start.filling_in import fill_in_settings
from tiltyard.training.start.starting_point import StartingPoint

SPEC = BehaviorSpec((SensorSpec("vector", (3,)),), ActionSpec(1, (2,)))


def small(kind="ppo", **settings):
    hyperparameters = {"batch_size": 16, "buffer_size": 64} | settings.pop("hyperparameters", {})
    network = {"hidden_units": 8, "normalize": True} | settings.pop("network_settings", {})
    return {
        "trainer_type": kind,
        "hyperparameters": hyperparameters,
        "network_settings": network,
        "max_steps": 200,
        "summary_freq": 100,
    } | settings


@dataclass
class Synthetic:
    """Every episode lasts `length` steps, and pays on the last: 1 to team 0, and -1 to others."""

    specs: dict = field(default_factory=lambda: {"Test": SPEC})
    teams: dict = field(default_factory=dict)  # by behavior: each agent's team
    length: int = 5
    stats: tuple = ()
    events: dict = field(default_factory=dict)  # by tick: a function that may change it, or raise
    appears: dict = field(default_factory=dict)  # by behavior: its first tick

    def __post_init__(self):
        self.ticks, self.parameters = 0, {}
        self.resets, self.actions = [], []  # the parameters at each; and all that were sent

    def set_parameters(self, parameters):
        self.parameters = {
            name: sampler.value for name, sampler in parameters.items() if hasattr(sampler, "value")
        }

    def reset(self):
        self._time = 0
        self.resets.append(self.parameters)

    def receive(self):
        names = [name for name in self.specs if self.ticks >= self.appears.get(name, 0)]
        tick = Tick({name: self._steps(name) for name in names}, self.stats)
        self.events.get(self.ticks, lambda tick: None)(tick)
        self.ticks += 1
        return tick

    def send(self, actions):
        self._time += 1
        self.actions.append(actions)

    def _steps(self, name):
        teams = np.array(self.teams.get(name, [0] * 4))
        ended = len(teams) if self._time and self._time % self.length == 0 else 0
        ids = np.resize(np.arange(len(teams)), ended + len(teams))
        is_last = np.arange(len(ids)) < ended
        reward = (is_last * np.where(teams[ids] == 0, 1, -1)).astype("f4")
        seen = tuple(observations(self.specs[name], len(ids), seed=self.ticks))
        return Steps(
            ended, ids, seen, reward, is_last, None, teams[ids], teams[ids] + 1, reward / 2
        )


def in_unity(game, package):
    """Makes a game pass for a Unity one with that version of the package."""
    game.package_version = package
    game.declarations = game.send_analytics = lambda _: ()
    return game


def prepare(environment, folder, config=None, **flags):
    config = config or {"default_settings": small()}
    settings = load_settings(config, **{"results_dir": str(folder), "seed": 1} | flags)
    settings = fill_in_settings(settings)
    return Loop(settings, StartingPoint(settings), environment, Interrupts(), lambda results: None)


def run(environment, folder, config=None, **flags):
    loop = prepare(environment, folder, config, **flags)
    loop.run()
    return loop


def fail_with(error):
    def event(tick):
        raise error

    return event


def plain(state):
    """A nested state with its tensors as lists, for comparing."""
    if isinstance(state, dict):
        return {key: plain(value) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return [plain(value) for value in state]
    return state.tolist() if hasattr(state, "tolist") else state
