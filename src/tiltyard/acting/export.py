"""The model that Unity loads: an actor, with sampling and rescaling inside the graph."""

import onnx
import torch

from tiltyard.acting.agreement import disagreements
from tiltyard.acting.barracuda import BarracudaOps
from tiltyard.acting.entity_order import scrambles
from tiltyard.acting.unity_rules import unity_objections
from tiltyard.errors import RunError
from tiltyard.networks.action_filter import FilterGraph
from tiltyard.networks.actor import Actor
from tiltyard.networks.ops.onnx_ops import BATCH, OnnxOps, Value
from tiltyard.specs import SensorSpec

MODEL_VERSION = 3


def export(
    actor: Actor,
    deterministic: bool = False,
    package: str | None = None,
    *,
    steady: Actor | None = None,
    always_draws: bool = False,
) -> onnx.ModelProto:
    """With `deterministic`, the sampled outputs are free of noise too.

    `package` is the game's version of com.unity.ml-agents. None gives the model for 3.0 and later.
    The deterministic outputs come from the heads of `steady`, if given, which has the same body.
    If the model `always_draws`, they are sampled as the others are.
    """
    # The packages that scramble entities are those whose engine is Barracuda.
    graph = BarracudaOps() if scrambles(package) else OnnxOps()
    actions = actor.spec.actions
    observations = [
        _observation(graph, index, sensor, package)
        for index, sensor in enumerate(actor.spec.sensors)
    ]
    mask = graph.input("action_masks", [BATCH, actions.choices]) if actions.branches else ""
    smooth = FilterGraph(graph, actor.filter, actions, actor.body.memory_size, 2 if steady else 1)
    memory, memory_size = smooth.network_memory, smooth.size
    emitted = actor.compute(graph, actor.normalizers.compute(graph, observations), mask, memory)
    likeliest = steady.heads(graph, emitted.features, mask, emitted.memory) if steady else emitted

    _store(graph, "version_number", [MODEL_VERSION])
    _store(graph, "memory_size", [memory_size])
    if actions.continuous:
        shape = BATCH, actions.continuous
        is_exact = deterministic or actor.filter is not None
        sample = emitted.mean if is_exact else _noisy(graph, emitted.mean, emitted.log_std)
        graph.output("continuous_actions", smooth.low_pass(_bounded(graph, actor, sample)), shape)
        _store(graph, "continuous_action_output_shape", [actions.continuous])
        # Sentis 2.1 cannot import two outputs that are computed alike, but accepts a copy.
        mean = "continuous_actions"
        if steady or not (is_exact or always_draws):
            mean = likeliest.mean
            if always_draws and not is_exact:
                mean = _noisy(graph, mean, likeliest.log_std)
            mean = smooth.low_pass(_bounded(graph, actor, mean))
        graph.output("deterministic_continuous_actions", mean, shape)
    if actions.branches:
        shape = BATCH, len(actions.branches)
        probabilities = of_best = _softmax(graph, smooth.favour_last(emitted.logits))
        if steady or actor.filter:
            of_best = _softmax(graph, smooth.favour_last(likeliest.logits))
        best = [
            _draw(graph, x, False) if always_draws else graph.op("ArgMax", x, axis=1, keepdims=1)
            for x in of_best
        ]
        drawn = [_draw(graph, branch, deterministic) for branch in probabilities]
        smooth.remember(*drawn, *best)
        graph.output("discrete_actions", graph.concat(drawn), shape, "int64")
        _store(graph, "discrete_action_output_shape", [list(actions.branches)])
        graph.output("deterministic_discrete_actions", graph.concat(best), shape, "int64")
    if memory_size:
        graph.output("recurrent_out", smooth.memory_after(emitted.memory), [BATCH, 1, memory_size])
    model = graph.model()
    names = {f"obs_{index}": sensor.name for index, sensor in enumerate(actor.spec.sensors)}
    onnx.helper.set_model_props(model, names)  # for people; Unity goes by the order
    return model


def verify(model: onnx.ModelProto, actor: Actor, package: str | None = None) -> None:
    """Raise unless Unity's rules accept the model and onnxruntime agrees with the torch actor."""
    faults = unity_objections(model, actor.spec, package) or disagreements(model, actor, package)
    if faults:
        raise RunError(
            f"The exported model is faulty: {'; '.join(faults)}. This is a defect in Tiltyard: "
            "please report it, with your network_settings."
        )


def _observation(graph: OnnxOps, index: int, sensor: SensorSpec, package: str | None) -> Value:
    value = graph.input(f"obs_{index}", [BATCH, *sensor.shape])
    if sensor.kind == "entities" and scrambles(package):
        return graph.reshape(graph.transpose(value, 0, 2, 1), *sensor.shape)
    return value


def _store(graph: OnnxOps, name: str, values: list[int] | list[list[int]]) -> None:
    # Barracuda looks these up among the stored weights, so they must not be computed.
    tensor = torch.tensor(values, dtype=torch.float32)
    graph.output(name, graph.weight(tensor), tensor.shape)


def _noisy(graph: OnnxOps, mean: Value, log_std: Value) -> Value:
    noise = graph.op("RandomNormalLike", mean, dtype=onnx.TensorProto.FLOAT)
    return graph.op("Add", mean, graph.op("Mul", noise, graph.op("Exp", log_std)))


def _bounded(graph: OnnxOps, actor: Actor, raw: Value) -> Value:
    if actor.head.tanh_actions:
        action = graph.op("Tanh", raw)
    else:
        limit = actor.head.action_limit
        action = graph.op("Div", graph.op("Clip", raw, min=-limit, max=limit), limit)
    if actor.spec.actions.bounds:
        low, high = torch.tensor(actor.spec.actions.limits)
        stretched = graph.op("Mul", action, graph.weight((high - low) / 2))
        action = graph.op("Add", stretched, graph.weight((high + low) / 2))
    return action


def _softmax(graph: OnnxOps, branches: list[Value]) -> list[Value]:
    return [graph.op("Softmax", logits, axis=1) for logits in branches]


def _draw(graph: OnnxOps, probabilities: Value, deterministic: bool) -> Value:
    log_probabilities = graph.op("Log", probabilities)
    if deterministic:  # the Log changes no choice, but keeps Sentis 2.1 from merging two outputs
        return graph.op("ArgMax", log_probabilities, axis=1, keepdims=1)
    return graph.op("Multinomial", log_probabilities, dtype=onnx.TensorProto.INT64, sample_size=1)
