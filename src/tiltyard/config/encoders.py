"""Which image encoder suits a behavior's sensors."""

from collections.abc import Sequence
from typing import TypeVar

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.network import VisualEncoder
from tiltyard.config.sections.rewards import RewardSignalSettings
from tiltyard.specs import SensorSpec

SMALLEST_SIDE = {
    "nature_cnn": 36,
    "simple": 20,
    "resnet": 15,
    "match3": 5,
    "small_grid": 3,
    "fully_connected": 1,
}
# A board's encoder does not shrink its input, so each cell costs its dense layer many inputs.
_LARGEST_BOARD = 400

_Owner = TypeVar("_Owner", BehaviorSettings, RewardSignalSettings)


def fitting_encoder(sensors: Sequence[SensorSpec], settings: BehaviorSettings) -> VisualEncoder:
    """`simple`, the default, if it can take all the images. Otherwise the best that can."""
    sizes = [sensor.shape[1:] for sensor in sensors if sensor.kind == "image"]
    if not sizes or (side := min(map(min, sizes))) >= SMALLEST_SIDE["simple"]:
        return "simple"
    if side >= SMALLEST_SIDE["match3"] and max(h * w for h, w in sizes) <= _LARGEST_BOARD:
        key = "network_settings", "vis_encode_type"
        is_autos = settings.is_open(*key) or settings.value_at(key) == "small_grid"  # at a resume
        return "small_grid" if is_autos else "match3"
    return "resnet" if side >= SMALLEST_SIDE["resnet"] else "fully_connected"


def with_encoder(settings: BehaviorSettings, encoder: VisualEncoder) -> BehaviorSettings:
    """`encoder` in place of the default, in the policy and in each reward signal.

    Saved settings and a search's trials spell the default out, so it counts as no choice.
    """

    def fitted(owner: _Owner) -> _Owner:
        if owner.network_settings.vis_encode_type != "simple":
            return owner
        network = owner.network_settings.model_copy(update={"vis_encode_type": encoder})
        return owner.model_copy(update={"network_settings": network})

    learned = settings.reward_signals.enabled().items()
    signals = {name: fitted(each) for name, each in learned if name != "extrinsic"}
    reward_signals = settings.reward_signals.model_copy(update=signals)
    return fitted(settings).model_copy(update={"reward_signals": reward_signals})
