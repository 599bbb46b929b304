"""The behaviors that a game has announced, and what the user should know about them."""

import logging

from tiltyard.envs.unity.analytics import Declaration
from tiltyard.envs.unity.codec import TeamCodec
from tiltyard.envs.unity.records import ImageLayout, Sensor
from tiltyard.envs.unity.scaled_images import original_spec
from tiltyard.errors import GameError
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)


class KnownBehaviors:
    """Keeps one spec for each name, whichever teams and players use that name."""

    def __init__(self, *, image_layout: ImageLayout, headless: bool) -> None:
        self.specs: dict[str, BehaviorSpec] = {}
        self.declarations: dict[str, list[Declaration]] = {}
        self._image_layout = image_layout
        self._headless = headless
        self._origins: dict[str, str] = {}
        self._keys: set[str] = set()

    def add(self, codec: TeamCodec, player: int) -> None:
        name, spec = codec.name, original_spec(codec.decoder.spec)
        origin = f"{codec.key} in player {player}"
        if codec.key not in self._keys:
            self._keys.add(codec.key)
            logger.info("Connected new brain: %s", codec.key)
        if name not in self.specs:
            self.specs[name], self._origins[name] = spec, origin
            self.declarations[name] = [sensor.declaration for sensor in codec.decoder.sensors]
            for sensor in codec.decoder.sensors:
                if sensor.spec.kind == "image":
                    self._log_image_notes(f"{name}'s sensor {sensor.spec.name}", sensor)
        elif _outline(spec) != _outline(self.specs[name]):
            raise GameError(
                f"Agents named {name} share one policy, but differ:\n"
                f"  {self._origins[name]}: {_outline(self.specs[name])}\n"
                f"  {origin}: {_outline(spec)}\n"
                "Give them the same sensors and actions, or different Behavior Names."
            )

    def _log_image_notes(self, label: str, sensor: Sensor) -> None:
        # Only its name tells a grid, which needs no graphics, from a camera.
        if self._headless and "grid" not in sensor.spec.name.lower():
            logger.warning(
                "%s is an image, and cameras draw nothing without graphics. If it is a camera, "
                "leave no_graphics and no_graphics_monitor off, and their flags out.",
                label,
            )
        if sensor.is_oblong_grid:
            logger.warning(
                "%s is a grid that is not square. Unity garbles those when it runs a model, "
                "losing cells or failing. Give the grid the same size in x and z.",
                label,
            )
        if not sensor.png and sensor.spec.shape[0] > 1:
            logger.info(
                "%s sends uncompressed images, read as %s (%s).",
                label,
                "hwc" if sensor.floats_are_hwc else "chw",
                "detected from the package version; image_layout overrides it"
                if self._image_layout == "auto"
                else "set by image_layout",
            )


def _outline(spec: BehaviorSpec) -> str:
    """Describe the parts of a spec that a policy depends on. Sensor names may differ by team."""
    sensors = ", ".join(
        f"{'goal ' * sensor.is_goal}{sensor.dtype}{list(sensor.shape)}" for sensor in spec.sensors
    )
    actions = spec.actions
    return f"sensors {sensors}; {actions.continuous} continuous; branches {list(actions.branches)}"
