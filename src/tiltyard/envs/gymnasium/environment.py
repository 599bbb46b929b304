"""The `Environment` over Gymnasium."""

from collections.abc import Mapping
from typing import Any

from gymnasium.vector import VectorEnv

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Steps, Tick
from tiltyard.envs.gymnasium.copies import CopiesStepper, Factory
from tiltyard.envs.gymnasium.stepper import Stepper
from tiltyard.envs.gymnasium.vector import VectorStepper
from tiltyard.envs.rendering import VideoFrames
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
    ) -> None:
        self._stepper = _open(source, copies, seed)
        self._behavior = behavior
        self._steps: Steps
        self.specs: Mapping[str, BehaviorSpec] = {behavior: self._stepper.spec}

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._stepper.set_parameters(parameters)

    def reset(self) -> None:
        self._steps = self._stepper.reset()

    def receive(self) -> Tick:
        return Tick({self._behavior: self._steps})

    def send(self, actions: Mapping[str, Actions]) -> None:
        self._steps = self._stepper.step(actions.get(self._behavior))

    def render(self) -> VideoFrames:
        return self._stepper.render()

    def close(self) -> None:
        self._stepper.close()


def _open(source: Factory | VectorEnv[Any, Any, Any], copies: int, seed: int) -> Stepper:
    if isinstance(source, VectorEnv):
        if copies != 1:
            raise ConfigError("A VectorEnv cannot be copied. Set its own num_envs instead.")
        return VectorStepper(source, seed)
    if not callable(source):
        raise ConfigError(
            f"{source} is neither a VectorEnv nor a function that makes an environment. "
            "Pass, for example, lambda: gymnasium.make('CartPole-v1')."
        )
    return CopiesStepper(source, copies, seed)
