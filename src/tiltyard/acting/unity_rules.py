"""What Unity's model loader and its two inference engines demand of an ONNX file."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from tiltyard.acting.entity_order import scrambles
from tiltyard.specs import ActionSpec, BehaviorSpec

OPSETS = range(7, 16)
# The operators that both Barracuda and Sentis import.
OPERATORS = frozenset(
    """
    Add ArgMax AveragePool Cast Clip Concat Constant Conv Div Exp Flatten Gather Gemm Greater
    Identity LSTM LeakyRelu Less Log LogSoftmax MatMul Max MaxPool Min Mul Multinomial Neg Pow
    RandomNormalLike RandomUniformLike ReduceMax ReduceMean ReduceSum Relu Reshape Sigmoid Slice
    Softmax Split Sqrt Squeeze Sub Tanh Transpose Unsqueeze Where
    """.split()  # noqa: SIM905
)
RANDOM_OPERATORS = frozenset({"RandomNormalLike", "RandomUniformLike", "Multinomial"})
PACKAGES = ("2.x", "3.x", "4.x")  # of com.unity.ml-agents
_OTHER_INPUTS = {"action_masks", "recurrent_in", "epsilon", "sequence_length", "prev_action"}
_SENSOR_INPUT = {2: r"vector_observation|visual_observation_\d+", 3: r"obs_\d+"}


def unity_objections(
    model: onnx.ModelProto, spec: BehaviorSpec | None = None, package: str | None = None
) -> list[str]:
    """Every rule that the model breaks: on its own, for an agent with `spec`, and in `package`."""
    objections = [*common_objections(model, spec), *_twin_outputs(model)]
    if scrambles(package) and any(node.op_type == "MatMul" for node in model.graph.node):
        objections.append("it has a MatMul, which Barracuda's legacy CPU device gets wrong")
    return [*objections, *(_entity_order(model, package) if package else ())]


def package_objections(model: onnx.ModelProto, package: str) -> list[str]:
    """The rules that hold only in some packages. Tiltyard itself can play a model without them."""
    merges_twins = package.startswith("3.") and "-exp" not in package  # the preview has Sentis 1
    return [*(_twin_outputs(model) if merges_twins else ()), *_entity_order(model, package)]


def common_objections(model: onnx.ModelProto, spec: BehaviorSpec | None = None) -> list[str]:
    """The rules that hold in every package."""
    view = ModelView(model)
    missing = [name for name in ("version_number", "memory_size") if name not in view.constants]
    if missing:
        return [f"{name} is not a stored constant" for name in missing]
    if view.version not in _SENSOR_INPUT:
        return [f"version_number is {view.version}, not 2 or 3"]
    objections = [*_operators(model), *_inputs(view), *_outputs(view)]
    if spec is not None and not objections:
        objections += [*_sensor_fit(view, spec), *_action_fit(view, spec.actions)]
    return objections


class ModelView:
    """What Unity's loader reads from a model."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        stored = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = {v.name: _shape(v) for v in graph.input if v.name not in stored}
        self.outputs = {value.name: value for value in graph.output}
        for node in graph.node:
            if node.op_type == "Constant":
                stored[node.output[0]] = node.attribute[0].t
            elif node.op_type == "Identity" and node.input[0] in stored:
                stored[node.output[0]] = stored[node.input[0]]
        self.constants: dict[str, NDArray[Any]] = {
            name: numpy_helper.to_array(stored[name]) for name in self.outputs if name in stored
        }
        self.entities = {
            name: shape
            for name, shape in self.inputs.items()
            if name.startswith("obs_") and len(shape) == 2
        }
        self.unscrambled = set(_unscrambled(graph, self.entities, stored))

    @property
    def version(self) -> int:
        return int(self.constants["version_number"].item())

    @property
    def memory_size(self) -> int:
        return int(self.constants["memory_size"].item())

    def sensor_inputs(self, spec: BehaviorSpec) -> dict[str, list[int]]:
        """The inputs that an agent fills, each with the indices of the sensors that it joins."""
        if self.version == 3:
            return {f"obs_{index}": [index] for index in range(len(spec.sensors))}
        images = [i for i, sensor in enumerate(spec.sensors) if sensor.kind == "image"]
        vectors = [i for i, sensor in enumerate(spec.sensors) if sensor.kind != "image"]
        inputs = {f"visual_observation_{k}": [index] for k, index in enumerate(images)}
        return inputs | ({"vector_observation": vectors} if vectors else {})

    def action_sizes(self, kind: str) -> list[int]:
        """`kind` is continuous or discrete. Version 2 gives only the sum of the branches."""
        stored = self.constants.get(f"{kind}_action_output_shape")
        if not self.outputs.keys() & {"continuous_actions", "discrete_actions"}:
            is_continuous = bool(self.constants["is_continuous_control"].item())
            if is_continuous == (kind == "continuous"):
                stored = self.constants["action_output_shape"]
        return [] if stored is None else [int(size) for size in stored.ravel()]


def _shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    """The dimensions after the batch, with 0 for any that is not fixed."""
    return tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim[1:])


def _unscrambled(
    graph: onnx.GraphProto,
    entities: Mapping[str, tuple[int, ...]],
    stored: Mapping[str, onnx.TensorProto],
) -> Iterator[str]:
    """The inputs that are transposed and given their own shape again, as both trainers write it."""
    transposed: dict[str, str] = {}
    for node in graph.node:
        if node.op_type == "Transpose" and any(a.ints == [0, 2, 1] for a in node.attribute):
            transposed.update(zip(node.output, node.input, strict=False))
        elif node.op_type == "Reshape" and len(node.input) == 2 and node.input[1] in stored:
            name = transposed.get(node.input[0], "")
            shape = stored[node.input[1]]
            if name in entities and tuple(numpy_helper.to_array(shape).flat[1:]) == entities[name]:
                yield name


def _entity_order(model: onnx.ModelProto, package: str) -> Iterator[str]:
    view = ModelView(model)
    for name, shape in view.entities.items():
        # With one entity or one feature, the two orders are the same.
        if 1 not in shape and (name in view.unscrambled) != scrambles(package):
            suited = "2.x" if name in view.unscrambled else "3.0 and later"
            yield f"{name} reads its entities in the order of package {suited}"


def _twin_outputs(model: onnx.ModelProto) -> Iterator[str]:
    """Sentis 2.1 merges nodes that do the same to the same values, and fails if both are outputs.

    Constants count as different even when equal, since outputs that differ only so do import.
    """
    first: dict[object, str] = {}  # by computation, the first value that it gave
    merged: dict[str, str] = {}
    for node in model.graph.node:
        if node.input and node.op_type not in RANDOM_OPERATORS:
            inputs = tuple(merged.get(name, name) for name in node.input)
            attributes = frozenset(a.SerializeToString() for a in node.attribute)
            for index, name in enumerate(node.output):
                merged[name] = first.setdefault((node.op_type, inputs, attributes, index), name)
    outputs: dict[str, str] = {}
    for name in (value.name for value in model.graph.output):
        if (twin := outputs.setdefault(merged.get(name, name), name)) != name:
            yield f"{twin} and {name} are the same computation, which package 3.0.0 cannot import"


def _operators(model: onnx.ModelProto) -> Iterator[str]:
    for opset in model.opset_import:
        if opset.domain or opset.version not in OPSETS:
            yield f"opset {opset.domain}{opset.version} is outside 7 to 15"
    for node in model.graph.node:
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type not in OPERATORS:
            yield f"operator {node.op_type} is not in both engines"
        elif node.op_type == "Gemm" and {attributes.get(k, 1) for k in ("alpha", "beta")} != {1}:
            yield "a Gemm has an alpha or beta other than 1"
        elif node.op_type == "Softmax" and "axis" not in attributes:
            yield "a Softmax has no axis, and the engines' defaults differ"
        elif attributes.get("ceil_mode"):
            yield f"a {node.op_type} uses ceil_mode"


def _inputs(view: ModelView) -> Iterator[str]:
    for name, shape in view.inputs.items():
        if name not in _OTHER_INPUTS and not re.fullmatch(_SENSOR_INPUT[view.version], name):
            yield f"Unity cannot fill the input {name}"
        elif name.startswith(("obs_", "vector", "visual")) and 0 in shape[1:]:
            yield f"{name} has a dimension that is not fixed"
    if "discrete_actions" in view.outputs and "action_masks" not in view.inputs:
        yield "there are discrete actions but no action_masks"
    if size := view.memory_size:
        if view.version == 2:
            yield "a version 2 model cannot have memory"
        if view.inputs.get("recurrent_in") != (1, size):
            yield f"recurrent_in is not [batch, 1, {size}]"
        if "recurrent_out" not in view.outputs or len(_shape(view.outputs["recurrent_out"])) != 2:
            yield "recurrent_out is missing, or its rank is not 3"


def _outputs(view: ModelView) -> Iterator[str]:
    for name, constant in view.constants.items():
        if constant.dtype != "float32":
            yield f"{name} is not float32"
    kinds = [kind for kind in ("continuous", "discrete") if f"{kind}_actions" in view.outputs]
    for name in (f"{kind}_action_output_shape" for kind in kinds):
        if name not in view.constants or not view.constants[name].all():
            yield f"{name} is missing or zero"
    if "discrete" in kinds and view.version == 3:
        element = view.outputs["discrete_actions"].type.tensor_type.elem_type
        if element != onnx.TensorProto.INT64:
            yield "discrete_actions is not int64"
    legacy = {"action_output_shape", "is_continuous_control"}
    if not kinds and not ("action" in view.outputs and legacy <= view.constants.keys()):
        yield "there is no action output"


def _sensor_fit(view: ModelView, spec: BehaviorSpec) -> Iterator[str]:
    expected = view.sensor_inputs(spec)
    for name, indices in expected.items():
        sensors = [spec.sensors[index] for index in indices]
        shape = (sum(sensor.shape[0] for sensor in sensors), *sensors[0].shape[1:])
        if (found := view.inputs.get(name)) != shape:
            names = " with ".join(repr(sensor.name) for sensor in sensors)
            yield f"sensor {names} is {shape}, but the model's {name} is {found or 'missing'}"
    for name in view.inputs.keys() - expected.keys() - _OTHER_INPUTS:
        yield f"no sensor fills the model's {name}"


def _action_fit(view: ModelView, actions: ActionSpec) -> Iterator[str]:
    continuous = [actions.continuous] if actions.continuous else []
    discrete = list(actions.branches)
    if discrete and view.version == 2:
        discrete = [sum(discrete)]
    for kind, sizes in [("continuous", continuous), ("discrete", discrete)]:
        if (found := view.action_sizes(kind)) != sizes:
            yield f"the agent's {kind} actions are {sizes}, but the model's are {found}"
