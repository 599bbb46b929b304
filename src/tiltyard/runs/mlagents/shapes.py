"""What a checkpoint of `mlagents-learn` was trained with, worked out from its layers and its model.

Its `configuration.yaml` is no help: it is missing after a crash, and is only the latest start's.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
from torch import Tensor

from tiltyard.acting.frozen import read_model
from tiltyard.acting.unity_rules import ModelView
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.errors import RunError
from tiltyard.runs.folder import BehaviorFolder
from tiltyard.runs.mlagents.checkpoint import POLICY, MLAgentsCheckpoint
from tiltyard.runs.mlagents.names import BODY, BRANCHES, CONTINUOUS, DENSE, SENSORS
from tiltyard.specs import ActionSpec, SensorSpec

_SENSOR = rf"{BODY}\.{SENSORS}\.\d+"
_ENCODERS = {16: "simple", 32: "nature_cnn", 35: "match3"}  # by the first convolution's filters


def actions_of(saved: MLAgentsCheckpoint) -> ActionSpec:
    continuous = sum(_widths(saved, rf"{CONTINUOUS}\.mu"))
    return ActionSpec(continuous, tuple(_widths(saved, rf"{BRANCHES}\.\d+")))


def settings_of(saved: MLAgentsCheckpoint) -> BehaviorSettings:
    """Enough to rebuild the actor. All else is at its default."""
    layers = _widths(saved, rf"{BODY}\.{DENSE}\.(seq_)?layers\.\d+")
    if not layers:
        raise RunError(
            f"{saved.path} has no {BODY}.{DENSE} in {POLICY}, so it is from ML-Agents 0.23 or "
            "earlier, or from a plug-in's network. Start from the run's .onnx model instead."
        )
    keys = " ".join(saved.networks[POLICY])
    network: dict[str, Any] = {
        "normalize": ".normalizer." in keys,
        "hidden_units": layers[0],
        "num_layers": len(layers),
        "goal_conditioning_type": "hyper" if ".hypernet." in keys else "none",
    }
    if filters := _widths(saved, rf"{_SENSOR}\.conv_layers\.0"):
        network["vis_encode_type"] = _ENCODERS.get(filters[0], "simple")
    elif _widths(saved, rf"{_SENSOR}\.dense(\.0)?"):
        network["vis_encode_type"] = "resnet" if ".sequential." in keys else "fully_connected"
    if gates := _widths(saved, rf"{BODY}\.lstm\.lstm", "bias_hh_l0"):
        network["memory"] = {"memory_size": 2 * max(gates[0] // 4, 1)}
    return BehaviorSettings.model_validate(
        {"trainer_type": saved.trainer_type, "network_settings": network}
    )


def sensors_of(saved: MLAgentsCheckpoint) -> tuple[SensorSpec, ...] | None:
    """None if only the game can tell."""
    for model in _models(saved):
        if sensors := _inputs(model, _has_goals(saved.networks[POLICY])):
            return sensors
    return _normalized_vectors(saved.networks[POLICY])


def inputs_of(saved: MLAgentsCheckpoint) -> int:
    """How many values its first dense layer reads."""
    pattern = re.compile(rf"{BODY}\.{DENSE}\.(seq_)?layers\.0\.weight")
    sizes = (x.shape[-1] for key, x in saved.networks[POLICY].items() if pattern.fullmatch(key))
    return next(sizes, 0)


def package_of(saved: MLAgentsCheckpoint) -> str | None:
    """ML-Agents stores no version, but a model's order of entities may give it away."""
    views = (view for view in map(ModelView, _models(saved)) if view.entities)
    return next(("2.x" if view.unscrambled else None for view in views), None)


def _widths(saved: MLAgentsCheckpoint, layer: str, bias: str = "bias") -> list[int]:
    """The number of outputs of each of the policy's layers whose name matches."""
    pattern = re.compile(rf"{layer}\.{bias}")
    sizes = [t.numel() for key, t in saved.networks[POLICY].items() if pattern.fullmatch(key)]
    return [size for size in sizes if size]


def _has_goals(policy: Mapping[str, Tensor]) -> bool:
    return any(".hypernet." in key for key in policy)


def _models(saved: MLAgentsCheckpoint) -> Iterator[onnx.ModelProto]:
    """The run's models for this behavior, the checkpoint's own first."""
    folder = BehaviorFolder(saved.path.absolute().parent)
    nearest = saved.path.with_suffix(".onnx"), folder.model(saved.step), folder.final_model
    for path in (*nearest, *map(folder.model, reversed(folder.saved_steps()))):
        try:
            yield read_model(path)
        except RunError:  # a missing one, or what an export that failed has left
            continue


def _inputs(model: onnx.ModelProto, has_goals: bool) -> tuple[SensorSpec, ...]:
    inputs = ModelView(model).inputs
    names = [f"obs_{index}" for index in range(sum(name.startswith("obs_") for name in inputs))]
    if not all(1 <= len(inputs.get(name, ())) <= 3 for name in names):
        return ()
    goals = _goal_inputs(model, names) if has_goals else set()
    return tuple(SensorSpec(name, inputs[name], is_goal=name in goals) for name in names)


def _goal_inputs(model: onnx.ModelProto, inputs: list[str]) -> set[str]:
    """Nothing marks them, but they are what the hypernetwork's weights are computed from.

    Its product is the last whose right-hand side depends on any observation.
    """
    causes = {name: {name} for name in inputs}
    goals: set[str] = set()
    for node in model.graph.node:
        each = [causes.get(name, set()) for name in node.input]
        causes |= dict.fromkeys(node.output, set[str]().union(*each))
        if node.op_type == "MatMul" and each[-1]:
            goals = each[-1]
    return goals


def _normalized_vectors(policy: Mapping[str, Tensor]) -> tuple[SensorSpec, ...] | None:
    """With only vector sensors, none of them a goal, the normalisers give their sizes."""
    keys = [key for key in policy if key.startswith(f"{BODY}.{SENSORS}.")]
    if not keys or _has_goals(policy) or not all(".normalizer." in key for key in keys):
        return None
    means = [policy[key] for key in keys if key.endswith(".running_mean")]
    return tuple(SensorSpec(f"obs_{index}", (mean.numel(),)) for index, mean in enumerate(means))
