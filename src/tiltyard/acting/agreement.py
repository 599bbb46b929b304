"""Whether an exported model acts as the actor that it was made from."""

import copy
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from tiltyard.acting.entity_order import scrambled, scrambles
from tiltyard.acting.inference import TorchInference
from tiltyard.acting.policy import Decision, Policy
from tiltyard.acting.unity_rules import ModelView
from tiltyard.devices.runtime import Floats, open_session
from tiltyard.networks.actor import Actor

TOLERANCE = 2e-4  # small, since an untrained policy's outputs are small too
_NUDGE = 1e-4  # of each weight: far more than float32 rounds by, and far less than a defect
_ROWS = 4

_Inputs = tuple[list[Floats], NDArray[np.bool_], Floats]  # observations, mask and memory


@np.errstate(all="ignore")  # weights may be large enough to overflow
def disagreements(model: onnx.ModelProto, actor: Actor, package: str | None) -> list[str]:
    """Large weights magnify rounding, so an output may differ by what nudging them does to it."""
    inputs, actions = _probe(actor), actor.spec.actions
    results = _run(model, inputs, package)
    ours, *nudged = _decisions(actor, inputs)
    drift = np.abs([each.distribution - ours.distribution for each in nudged])
    size, pairs = actions.continuous, {}
    if size:
        name = "deterministic_continuous_actions"
        widths = np.diff(actions.limits, axis=0)
        pairs[name] = results[name] / widths, ours.actions.continuous / widths, drift[..., :size]
    if actions.branches:
        # Rounding may break a near tie either way, so compare how likely the two choices are.
        name = "deterministic_discrete_actions"
        starts = [2 * size + span.start for span in actions.spans]
        found, expected = (
            np.take_along_axis(ours.distribution, starts + choices, axis=1)
            for choices in (results[name], ours.actions.discrete)
        )
        pairs[name] = found, expected, drift[..., 2 * size :]
    if ours.memory.size:
        moved = np.abs([each.memory - ours.memory for each in nudged])
        pairs["recurrent_out"] = (
            results["recurrent_out"][:, 0, : moved.shape[2]],
            ours.memory,
            moved,
        )
    return [
        f"its {name} differs from the policy's"
        for name, (found, expected, moved) in pairs.items()
        # Where the policy itself overflows, there is nothing to compare with.
        if np.isfinite(moved).all()
        and not np.allclose(found, expected, atol=TOLERANCE + moved.max())
    ]


def _probe(actor: Actor) -> _Inputs:
    random, spec = np.random.default_rng(0), actor.spec
    shapes = [(_ROWS, *sensor.shape) for sensor in spec.sensors]
    observations = [random.uniform(-2, 2, shape).astype(np.float32) for shape in shapes]
    for sensor, values in zip(spec.sensors, observations, strict=True):
        if sensor.kind == "entities":
            values[0], values[1, 1:] = 0, 0  # an empty set, and a padded one
    mask = random.random((_ROWS, spec.actions.choices)) < 0.7
    mask[:, [span.stop - 1 for span in spec.actions.spans]] = True
    return observations, mask, random.random((_ROWS, actor.body.memory_size), np.float32)


def _run(model: onnx.ModelProto, inputs: _Inputs, package: str | None) -> dict[str, NDArray[Any]]:
    """An action filter starts from zeros, and so passes the network's own actions."""
    observations, mask, memory = inputs
    memory = np.pad(memory, [(0, 0), (0, ModelView(model).memory_size - memory.shape[1])])
    offered = {"action_masks": mask.astype(np.float32), "recurrent_in": memory[:, None]}
    for index, values in enumerate(observations):
        is_scrambled = values.ndim == 3 and scrambles(package)
        offered[f"obs_{index}"] = scrambled(values) if is_scrambled else values
    feed = {value.name: offered[value.name] for value in model.graph.input}
    names = [value.name for value in model.graph.output]
    return dict(zip(names, open_session(model).run(names, feed), strict=True))


@torch.no_grad()
def _decisions(actor: Actor, inputs: _Inputs) -> list[Decision]:
    """The actor's own, then two with nudged weights, since one might move little by chance."""
    actor = copy.deepcopy(actor).cpu()  # a GPU's reduced precision would blur the comparison
    random = np.random.default_rng(0)
    policy = Policy(actor, random, deterministic=True, inference=TorchInference(actor))
    decisions = [policy.act(*inputs)]
    for _ in range(2):
        for weights in actor.parameters():
            noise = torch.from_numpy(random.random(weights.shape, np.float32))
            weights.mul_(1 + _NUDGE * (2 * noise - 1))
        decisions.append(policy.act(*inputs))
    return decisions
