"""The values that a game reads from `Academy.Instance.EnvironmentParameters`."""

from collections.abc import Sequence
from uuid import UUID

from mlagents_envs.side_channel._send_only import SendOnlyChannel
from tiltyard.config.sections.parameters import (
    Constant,
    Gaussian,
    MultiRangeUniform,
    Sampler,
    Uniform,
)
from tiltyard.envs.unity.protocol import channel_messages


class EnvironmentParametersChannel(SendOnlyChannel):
    """The game draws the samples. Values are sent as given, without a config's checks."""

    def __init__(self) -> None:
        super().__init__(UUID(bytes_le=channel_messages.PARAMETERS))

    def set_float_parameter(self, key: str, value: float) -> None:
        self._set(key, Constant.model_construct(value=value), 0)

    def set_uniform_sampler_parameters(
        self, key: str, min_value: float, max_value: float, seed: int
    ) -> None:
        self._set(key, Uniform.model_construct(min_value=min_value, max_value=max_value), seed)

    def set_gaussian_sampler_parameters(
        self, key: str, mean: float, st_dev: float, seed: int
    ) -> None:
        self._set(key, Gaussian.model_construct(mean=mean, st_dev=st_dev), seed)

    def set_multirangeuniform_sampler_parameters(
        self, key: str, intervals: Sequence[tuple[float, float]], seed: int
    ) -> None:
        self._set(key, MultiRangeUniform.model_construct(intervals=intervals), seed)

    def _set(self, key: str, sampler: Sampler, seed: int) -> None:
        self.message_queue.append(channel_messages.parameter_payload(key, sampler, seed))
