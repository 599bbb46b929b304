"""The events in a run's `analytics.jsonl`, under the names that Unity gives them."""

import json
from collections.abc import Iterator, Sequence
from enum import IntFlag
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, NonNegativeInt
from pydantic.alias_generators import to_pascal

from tiltyard.errors import RunError
from tiltyard.runs.files import read, write


class RewardSignal(IntFlag):
    EXTRINSIC = 1
    GAIL = 2
    CURIOSITY = 4
    RND = 8


class Feature(IntFlag):
    BEHAVIORAL_CLONING = 1
    RECURRENT = 2
    THREADED = 4
    SELF_PLAY = 8
    CURRICULUM = 16


class _Record(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        populate_by_name=True,
        alias_generator=lambda name: to_pascal(name).replace("Mlagents", "MLAgents"),
    )


class Event(_Record):
    name: ClassVar[str]

    training_session_guid: str


class EnvironmentInitialized(Event):
    name = "ml_agents_training_environment_initialized"

    trainer_python_version: str
    mlagents_version: str
    mlagents_envs_version: str
    torch_version: str
    torch_device_type: str
    platform: str
    num_environments: int
    num_environment_parameters: int
    run_options: str  # JSON


class DimensionInfo(_Record):
    size: int
    flags: int


class ObservationSpec(_Record):
    sensor_name: str
    compression_type: str
    observation_type: int
    dimension_infos: list[DimensionInfo]


class ActionCounts(_Record):
    num_continuous_actions: int
    num_discrete_actions: int
    branch_sizes: list[int]


class PolicyInitialized(Event):
    """Its sensor names are readable, so it is never sent anywhere."""

    name = "ml_agents_remote_policy_initialized"

    behavior_name: str
    observation_specs: list[ObservationSpec]
    action_spec: ActionCounts
    mlagents_envs_version: str
    trainer_communication_version: str


class BehaviorInitialized(Event):
    name = "ml_agents_training_behavior_initialized"

    behavior_name: str
    trainer_type: str
    reward_signal_flags: NonNegativeInt
    training_feature_flags: NonNegativeInt
    visual_encoder: str
    num_network_layers: int
    num_network_hidden_units: int
    config: str  # JSON


_KINDS = {kind.name: kind for kind in Event.__subclasses__()}


def append_events(path: Path, events: Sequence[Event]) -> None:
    """The file is small, and is replaced whole so that a crash cannot leave half a line."""
    entries = ({"event": each.name, "data": each.model_dump(by_alias=True)} for each in events)
    lines = [*_lines(path), *(json.dumps(entry).encode() for entry in entries)]
    write(path, b"".join(line + b"\n" for line in lines))


def read_events(path: Path) -> Iterator[Event | None]:
    """None stands for a line that is damaged, or holds an event of some other kind."""
    for line in _lines(path):
        try:
            entry = json.loads(line)
            yield _KINDS[entry["event"]].model_validate(entry["data"])
        except (ValueError, LookupError, TypeError, RecursionError):
            yield None


def _lines(path: Path) -> list[bytes]:
    try:
        return [line for line in read(path).splitlines() if line.strip()]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise RunError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
