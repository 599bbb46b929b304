"""What a trainer and a collector's process say to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from tiltyard.collecting.batches import TickBatch
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Actions, Tick
from tiltyard.specs import BehaviorSpec

if TYPE_CHECKING:  # these load torch, which a collector does only once its game is starting
    from tiltyard.acting.seats import Lineup
    from tiltyard.acting.weights import Weights


class Share(NamedTuple):
    """One collector's part of the game."""

    settings: Settings
    number: int
    collectors: int
    log_folder: Path | None
    channels: Sequence[UUID]  # of the program's own side channels
    restarts: int = 0


class Assignment(NamedTuple):
    """All that it takes to build a behavior's `Collector`."""

    spec: BehaviorSpec
    settings: BehaviorSettings
    seed: int
    device: str = "cpu"
    cuda_graphs: bool = False
    explores: bool = False


@dataclass
class Order:
    """Changes since the last order, and then what to play. Each is answered by one `Report`."""

    parameters: dict[str, Sampler] = field(default_factory=dict)
    messages: list[tuple[UUID, bytes]] = field(default_factory=list)  # for side channels
    analytics: list[bytes] = field(default_factory=list)
    assigned: Mapping[str, Assignment] = field(default_factory=dict)  # at a reset
    weights: dict[str, "Weights"] = field(default_factory=dict)
    lineups: dict[str, "Lineup"] = field(default_factory=dict)
    # Each reset has a greater number. Orders before it that are still open play nothing.
    reset: int = 0
    actions: Mapping[str, Actions] = field(default_factory=dict)  # for the last report's tick
    steps: int = 0  # to play with its own policies. With none, it reports one unanswered tick


class Announcement(NamedTuple):
    """What is known of the game, whenever that has grown."""

    specs: dict[str, BehaviorSpec]
    package_version: str | None
    declarations: dict[str, Any]


class Report(NamedTuple):
    played: Tick | TickBatch | None  # None if a reset has overtaken the order
    announcement: Announcement | None
    messages: list[tuple[UUID, bytes]]
    steps: int = 0  # that it played, or 0 after a reset, whose time may include a launch
    seconds: float = 0.0  # that it took over the order
