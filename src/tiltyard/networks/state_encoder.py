"""How learned reward signals see observations."""

from collections.abc import Sequence

from torch import Tensor, nn

from tiltyard.config.sections.behavior import NetworkSettings
from tiltyard.networks.body import Body, join
from tiltyard.networks.normalizer import Normalizers
from tiltyard.specs import SensorSpec


class StateEncoder(nn.Module):
    """Normalisers and a body. As in ML-Agents, a reward signal's `memory` setting is ignored."""

    def __init__(
        self, sensors: Sequence[SensorSpec], settings: NetworkSettings, extra_inputs: int = 0
    ) -> None:
        super().__init__()
        self.normalizers = Normalizers(sensors, settings.normalize)
        self.body = Body(sensors, settings.model_copy(update={"memory": None}), extra_inputs)
        self.size = self.body.size

    def forward(self, observations: Sequence[Tensor], *extra: Tensor) -> Tensor:  # [rows, size]
        encoding, goals = self.body.senses(self.normalizers(observations))
        return self.body.think(join([encoding, *extra]), goals)
