"""The model that Unity loads: an actor, with sampling and rescaling inside the graph."""

import copy

import numpy as np
import onnx
import torch

from tiltyard.errors import RunError
from tiltyard.networks.actor import RAW_ACTION_LIMIT, Actor
from tiltyard.networks.graph import BATCH, Graph, Value
from tiltyard.networks.inference import TorchInference
from tiltyard.networks.policy import Policy
from tiltyard.networks.runtime import open_session
from tiltyard.networks.unity_rules import unity_objections

MODEL_VERSION = 3
TOLERANCE = 2e-4  # small, since an untrained policy's outputs are small too


def export(actor: Actor, deterministic: bool = False) -> onnx.ModelProto:
    """With `deterministic`, the sampled outputs are free of noise too."""
    graph = Graph()
    actions, memory_size = actor.spec.actions, actor.body.memory_size
    observations = [
        graph.input(f"obs_{index}", [BATCH, *sensor.shape])
        for index, sensor in enumerate(actor.spec.sensors)
    ]
    mask = graph.input("action_masks", [BATCH, sum(actions.branches)]) if actions.branches else ""
    memory = graph.input("recurrent_in", [BATCH, 1, memory_size]) if memory_size else ""
    emitted = actor.emit(graph, observations, mask, memory)

    _store(graph, "version_number", [MODEL_VERSION])
    _store(graph, "memory_size", [memory_size])
    if actions.continuous:
        shape = BATCH, actions.continuous
        sample = emitted.mean
        if not deterministic:
            noise = graph.op("RandomNormalLike", sample, dtype=onnx.TensorProto.FLOAT)
            spread = graph.op("Mul", noise, graph.op("Exp", emitted.log_std))
            sample = graph.op("Add", sample, spread)
        graph.output("continuous_actions", _bounded(graph, actor, sample), shape)
        _store(graph, "continuous_action_output_shape", [actions.continuous])
        graph.output(
            "deterministic_continuous_actions", _bounded(graph, actor, emitted.mean), shape
        )
    if actions.branches:
        shape = BATCH, len(actions.branches)
        chances = [graph.op("Softmax", logits, axis=1) for logits in emitted.branches]
        best = [graph.op("ArgMax", branch, axis=1, keepdims=1) for branch in chances]
        drawn = best if deterministic else [_draw(graph, branch) for branch in chances]
        graph.output("discrete_actions", graph.concat(drawn), shape, "int64")
        _store(graph, "discrete_action_output_shape", [list(actions.branches)])
        graph.output("deterministic_discrete_actions", graph.concat(best), shape, "int64")
    if memory_size:
        graph.output("recurrent_out", emitted.memory, [BATCH, 1, memory_size])
    model = graph.model()
    names = {f"obs_{index}": sensor.name for index, sensor in enumerate(actor.spec.sensors)}
    onnx.helper.set_model_props(model, names)  # for people; Unity goes by the order
    return model


def verify(model: onnx.ModelProto, actor: Actor) -> None:
    """Raise unless Unity's rules accept the model and onnxruntime agrees with the torch actor."""
    faults = unity_objections(model, actor.spec) or _disagreements(model, actor)
    if faults:
        raise RunError(
            f"The exported model is faulty: {'; '.join(faults)}. This is a defect in Tiltyard: "
            "please report it, with your network_settings."
        )


def _disagreements(model: onnx.ModelProto, actor: Actor, rows: int = 4) -> list[str]:
    random, spec = np.random.default_rng(0), actor.spec
    shapes = [(rows, *sensor.shape) for sensor in spec.sensors]
    observations = [random.uniform(-2, 2, shape).astype(np.float32) for shape in shapes]
    for sensor, values in zip(spec.sensors, observations, strict=True):
        if sensor.kind == "entities":
            values[0], values[1, 1:] = 0, 0  # an empty set, and a padded one
    mask = random.random((rows, sum(spec.actions.branches))) < 0.7
    mask[:, np.cumsum(spec.actions.branches, dtype=int) - 1] = True
    memory = random.random((rows, actor.body.memory_size), np.float32)

    actor = copy.deepcopy(actor).cpu()  # a GPU's reduced precision would blur the comparison
    policy = Policy(actor, random, deterministic=True, inference=TorchInference(actor))
    decision = policy.act(observations, mask, memory)
    offered = {f"obs_{index}": values for index, values in enumerate(observations)}
    offered |= {"action_masks": mask.astype(np.float32), "recurrent_in": memory[:, None]}
    feed = {value.name: offered[value.name] for value in model.graph.input}
    names = [value.name for value in model.graph.output]
    results = dict(zip(names, open_session(model).run(names, feed), strict=True))

    faults = []
    widths = [high - low for low, high in spec.actions.bounds or [(-1, 1)]]
    for name, expected, scale in [
        ("deterministic_continuous_actions", decision.actions.continuous, np.array(widths)),
        ("recurrent_out", decision.memory[:, None], np.ones(1)),
    ]:
        if name in results and not np.allclose(results[name], expected, atol=TOLERANCE * scale):
            faults.append(f"its {name} differs from the policy's")
    if spec.actions.branches:
        # Rounding may break a near tie either way, so compare how likely the two choices are.
        logits = decision.distribution[:, 2 * spec.actions.continuous :]
        starts = np.cumsum([0, *spec.actions.branches[:-1]])
        theirs, ours = (
            np.take_along_axis(logits, starts + choices, axis=1)
            for choices in (results["deterministic_discrete_actions"], decision.actions.discrete)
        )
        if not np.allclose(theirs, ours, atol=TOLERANCE):
            faults.append("its deterministic_discrete_actions differs from the policy's")
    return faults


def _store(graph: Graph, name: str, values: list[int] | list[list[int]]) -> None:
    # Barracuda looks these up among the stored weights, so they must not be computed.
    tensor = torch.tensor(values, dtype=torch.float32)
    graph.output(name, graph.weight(tensor), tensor.shape)


def _bounded(graph: Graph, actor: Actor, raw: Value) -> Value:
    if actor.squashed:
        action = graph.op("Tanh", raw)
    else:
        clipped = graph.op("Clip", raw, min=-RAW_ACTION_LIMIT, max=RAW_ACTION_LIMIT)
        action = graph.op("Div", clipped, RAW_ACTION_LIMIT)
    if bounds := actor.spec.actions.bounds:
        low, high = torch.tensor(bounds, dtype=torch.float32).T
        stretched = graph.op("Mul", action, graph.weight((high - low) / 2))
        action = graph.op("Add", stretched, graph.weight((high + low) / 2))
    return action


def _draw(graph: Graph, chances: Value) -> Value:
    log_chances = graph.op("Log", chances)
    return graph.op("Multinomial", log_chances, dtype=onnx.TensorProto.INT64, sample_size=1)
