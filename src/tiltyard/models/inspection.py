"""What is inside a demonstration, a model or a checkpoint."""

import math
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiltyard.envs.unity.demos.reader import read_demo
from tiltyard.errors import RunError
from tiltyard.specs import SensorSpec

if TYPE_CHECKING:
    from tiltyard.runs.mlagents.checkpoint import MLAgentsCheckpoint


def inspect(file: str | PathLike[str]) -> dict[str, Any]:
    """Describe a `.demo`, `.onnx` or `.pt` file in plain data, as `tiltyard inspect` does."""
    path = Path(file)
    describe = {".demo": _demonstration, ".onnx": _model, ".pt": _checkpoint}
    if path.suffix.lower() not in describe:
        raise RunError(f"Cannot tell what {path} is. Name a .demo, .onnx or .pt file.")
    return describe[path.suffix.lower()](path)


def _demonstration(path: Path) -> dict[str, Any]:
    recording = read_demo(path, "hwc")  # nothing below depends on the order of pixels
    steps, episodes = recording.steps(), len(recording.episode_lengths())
    earned = float(recording.reward[steps + 1].sum(dtype=float))
    branches = recording.declared_actions.branches
    if len(branches) != recording.discrete.shape[1]:  # some belong to actuators
        branches = ()
    return {
        "kind": "demonstration",
        "behavior": recording.behavior,
        "sensors": _sensors(recording.sensors),
        "continuous_actions": recording.continuous.shape[1],
        "branches": list(branches) or [None] * recording.discrete.shape[1],
        "masks": bool(recording.forbidden.size),
        "alignment": recording.alignment,
        "pairs": len(recording),
        "steps": len(steps),
        "episodes": episodes,
        "total_reward": float(recording.reward.sum(dtype=float)),
        "mean_episode_reward": earned / episodes if episodes else None,
    }


def _model(path: Path) -> dict[str, Any]:
    # Imported late, here and below, since a demonstration needs neither onnx nor torch.

    from tiltyard.acting import unity_rules as rules
    from tiltyard.acting.cost import cost_of
    from tiltyard.acting.frozen import read_model

    model = read_model(path)
    if not model.graph.output:
        raise RunError(f"{path} is empty, or is not an ONNX model.")
    view, suited = rules.ModelView(model), []
    description: dict[str, Any] = {
        "kind": "model",
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "opset": max((each.version for each in model.opset_import if not each.domain), default=0),
        "inputs": {name: list(shape) for name, shape in view.inputs.items()},
        "outputs": list(view.outputs),
        "weights": sum(math.prod(each.dims) for each in model.graph.initializer),
        "operators": dict(sorted(Counter(node.op_type for node in model.graph.node).items())),
    }
    if not rules.common_objections(model):
        suited = [each for each in rules.PACKAGES if not rules.package_objections(model, each)]
        description |= {
            "version": view.version,
            "memory_size": view.memory_size,
            "continuous_actions": sum(view.action_sizes("continuous")),
            "branches": view.action_sizes("discrete"),
            **cost_of(model),
        }
    objections = list(dict.fromkeys(rules.unity_objections(model)))
    return description | {"unity_packages": suited, "unity_objections": objections}


def _checkpoint(path: Path) -> dict[str, Any]:
    from tiltyard.runs.checkpoints import Checkpoint, read_checkpoint

    checkpoint = read_checkpoint(path)
    if not isinstance(checkpoint, Checkpoint):
        return _mlagents_checkpoint(checkpoint)
    return {
        "kind": "checkpoint",
        "producer": "tiltyard",
        "behavior": checkpoint.behavior,
        "step": checkpoint.step,
        "unity_package": checkpoint.progress.get("unity_package"),
        "sensors": _sensors(checkpoint.spec.sensors),
        "continuous_actions": checkpoint.spec.actions.continuous,
        "branches": list(checkpoint.spec.actions.branches),
        "parts": list(checkpoint.parts),
        "settings": checkpoint.settings.model_dump(),
    }


def _mlagents_checkpoint(saved: "MLAgentsCheckpoint") -> dict[str, Any]:
    from tiltyard.runs.mlagents.shapes import actions_of, package_of, sensors_of, settings_of

    actions, sensors = actions_of(saved), sensors_of(saved)
    # Only what the layers reveal. The rest would be defaults, shown as if they were facts.
    network = settings_of(saved).network_settings.model_dump(exclude_unset=True)
    return {
        "kind": "checkpoint",
        "producer": "mlagents",
        "behavior": saved.behavior,
        "step": saved.step,
        "unity_package": package_of(saved),
        "sensors": _sensors(sensors) if sensors else None,
        "continuous_actions": actions.continuous,
        "branches": list(actions.branches),
        "parts": [*saved.networks, *saved.optimizers],
        "settings": {"trainer_type": saved.trainer_type, "network_settings": network},
    }


def _sensors(sensors: Iterable[SensorSpec]) -> list[dict[str, Any]]:
    return [{"name": each.name, "shape": list(each.shape), "dtype": each.dtype} for each in sensors]
