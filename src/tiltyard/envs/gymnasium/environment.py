"""The `Environment` over Gymnasium."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gymnasium.vector import VectorEnv

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Steps, Tick
from tiltyard.envs.gymnasium.copies import CopiesStepper, Factory
from tiltyard.envs.gymnasium.scaling import with_scales
from tiltyard.envs.gymnasium.stacking import first_episode, with_stacks
from tiltyard.envs.gymnasium.stepper import Stepper
from tiltyard.envs.gymnasium.vector import VectorStepper
from tiltyard.envs.random_play import RandomPlay
from tiltyard.envs.rendering import VideoFrames
from tiltyard.envs.sampling import Among, episode_seeds
from tiltyard.errors import ConfigError
from tiltyard.specs import BehaviorSpec


class GymnasiumEnvironment:
    """One behavior, whose agents are `copies` environments from a factory or a `VectorEnv`'s own.

    Closing this closes them.
    """

    def __init__(
        self,
        source: Factory | VectorEnv[Any, Any, Any],
        *,
        behavior: str = "Agent",
        copies: int = 1,
        seed: int = 0,
        among: Among = None,
    ) -> None:
        self._stepper = _open(source, copies, seed, among)
        self.is_vectorised = isinstance(source, VectorEnv)
        self._behavior = behavior
        self._tick = Tick({})
        self._has_started, self._is_seed_due = False, True
        self.specs: Mapping[str, BehaviorSpec] = {behavior: self._stepper.spec}
        self.sensor_spaces = {behavior: self._stepper.observations.spaces}

    def reseed(self, seed: int) -> None:
        """Have the next reset start as a new game with this seed would, with no parameters set."""
        self._stepper.reseed(seed)
        self._is_seed_due = True

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._stepper.set_parameters(parameters)

    def reset(self) -> None:
        is_first, self._has_started = not self._has_started, True
        seeded, self._is_seed_due = self._is_seed_due, False
        self._publish(self._stepper.reset(seeded=seeded))
        if is_first:
            self._probe()

    def receive(self) -> Tick:
        return self._tick

    def send(self, actions: Mapping[str, Actions]) -> None:
        self._publish(self._stepper.step(actions.get(self._behavior)))

    def render(self) -> VideoFrames:
        return self.render_agent(0)

    def render_agent(self, agent: int) -> VideoFrames:
        return self._stepper.render(agent)

    def after_each_step(self, call: Callable[[], None]) -> None:
        self._stepper.after_step = call

    def action_space(self, behavior: str) -> Any:
        return self._stepper.action_space

    def observations(self, behavior: str, agents: Sequence[int]) -> Sequence[Any]:
        everyone = self._stepper.given_observations()
        return [everyone[agent] for agent in agents]

    def seed_episodes(self, seed: int) -> None:
        self._stepper.seeds = episode_seeds(seed)

    def close(self) -> None:
        self._stepper.close()

    def _probe(self) -> None:
        """Add to the spec what only observations show, and start again if that took steps."""
        play, name = RandomPlay(self), self._behavior
        if self._stepper.unscaled:
            self.specs = with_scales(self.specs, {name: self._stepper.unscaled}, play)
        if self._stepper.may_hide_stacks:
            rows = first_episode(tick.steps[name] for tick in play)
            spec = self.specs[name]
            self.specs = {name: replace(spec, sensors=with_stacks(spec.sensors, rows))}
        if play.has_moved:
            self._publish(self._stepper.reset(seeded=True))

    def _publish(self, steps: Steps) -> None:
        self._tick = Tick({self._behavior: steps}, self._stepper.take_stats())


def _open(
    source: Factory | VectorEnv[Any, Any, Any], copies: int, seed: int, among: Among
) -> Stepper:
    if isinstance(source, VectorEnv):
        if copies != 1:
            raise ConfigError("A VectorEnv cannot be copied. Set its own num_envs instead.")
        return VectorStepper(source, seed, among)
    if not callable(source):
        raise ConfigError(
            f"{source} is neither a VectorEnv nor a function that makes an environment. "
            "Pass, for example, lambda: gymnasium.make('CartPole-v1')."
        )
    return CopiesStepper(source, copies, seed, among)
