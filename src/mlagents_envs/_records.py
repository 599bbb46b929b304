"""Tiltyard's decoded records as specs, `DecisionSteps` and `TerminalSteps`."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DecisionSteps,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
    TerminalSteps,
)
from tiltyard.envs.unity.records import RecordDecoder, Records, Sensor


def behavior_spec(decoder: RecordDecoder) -> BehaviorSpec:
    actions = decoder.spec.actions
    sensors = [_observation_spec(sensor) for sensor in decoder.sensors]
    return BehaviorSpec(sensors, ActionSpec(actions.continuous, actions.branches))


def _observation_spec(sensor: Sensor) -> ObservationSpec:
    shape, properties, _ = sensor.declaration
    return ObservationSpec(
        shape,
        tuple(map(DimensionProperty, properties or [0] * len(shape))),
        ObservationType.GOAL_SIGNAL if sensor.spec.is_goal else ObservationType.DEFAULT,
        sensor.spec.name,
    )


def split(records: Records, decoder: RecordDecoder) -> tuple[DecisionSteps, TerminalSteps]:
    """Both parts keep the order in which the game sent them."""
    count = len(records.agent_id)
    observations = [
        np.ascontiguousarray(np.moveaxis(values, 1, -1)) if sensor.declares_hwc else values
        for sensor, values in zip(decoder.sensors, records.observations, strict=True)
    ]

    def pick(column: NDArray[Any] | None, rows: NDArray[np.intp], dtype: Any) -> NDArray[Any]:
        return np.zeros(len(rows), dtype) if column is None else column[rows].astype(dtype)

    def columns(rows: NDArray[np.intp]) -> dict[str, Any]:
        return {
            "obs": observations if len(rows) == count else [each[rows] for each in observations],
            "reward": records.reward[rows],
            "agent_id": pick(records.agent_id, rows, np.int32),
            "group_id": pick(records.group_id, rows, np.int32).tolist(),  # scripts expect a list
            "group_reward": pick(records.group_reward, rows, np.float32),
        }

    done = np.zeros(count, np.bool_) if records.done is None else records.done
    (deciding,), (ended,) = (~done).nonzero(), done.nonzero()
    masks = _masks(records.forbidden, deciding, decoder.spec.actions.branches)
    return (
        DecisionSteps(action_mask=masks, **columns(deciding)),
        TerminalSteps(interrupted=pick(records.interrupted, ended, np.bool_), **columns(ended)),
    )


def no_steps(spec: BehaviorSpec) -> tuple[DecisionSteps, TerminalSteps]:
    deciding, ended = DecisionSteps.empty(spec), TerminalSteps.empty(spec)
    deciding.group_id, ended.group_id = [], []
    return deciding, ended


def _masks(
    forbidden: NDArray[np.bool_] | None, rows: NDArray[np.intp], branches: tuple[int, ...]
) -> list[NDArray[np.bool_]] | None:
    if not (branches and len(rows)):
        return None
    table = np.zeros((len(rows), sum(branches)), np.bool_) if forbidden is None else forbidden[rows]
    return [table[:, start:end] for start, end in pairwise([0, *accumulate(branches)])]


def require_finite(name: str, records: Records, decoder: RecordDecoder) -> None:
    """Raise the `RuntimeError` that scripts know. Pictures are not searched, which takes long."""
    checked = {"rewards": records.reward, "group rewards": records.group_reward}
    for sensor, values in zip(decoder.sensors, records.observations, strict=True):
        if sensor.spec.kind != "image":
            checked[f"observations from the sensor {sensor.spec.name!r}"] = values
    for label, column in checked.items():
        if column is not None and not np.isfinite(column).all():
            fault = "NaN" if np.isnan(column).any() else "Infinite"
            raise RuntimeError(
                f"The {label} of {name} had {fault} values. Look for a division by zero."
            )
