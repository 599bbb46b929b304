"""What one decision of an exported model costs."""

import copy
import math
import time
from statistics import median
from typing import Any

import numpy as np
import onnx

from tiltyard.acting.unity_rules import ModelView
from tiltyard.devices.runtime import Floats, open_session

_PRODUCTS = ("Gemm", "MatMul", "Conv", "LSTM")
_MOST_INPUTS = 50_000_000  # values
_SECONDS, _MOST_RUNS = 0.2, 2_000


def cost_of(model: onnx.ModelProto) -> dict[str, Any]:
    """For one agent, on one thread of onnxruntime. None for a figure that cannot be found."""
    cost = {"bytes": model.ByteSize(), "multiply_adds": None, "microseconds_per_decision": None}
    shapes = ModelView(model).inputs
    if sum(math.prod(map(abs, shape)) for shape in shapes.values()) > _MOST_INPUTS:
        return cost
    try:
        feed = {name: np.ones((1, *shape), np.float32) for name, shape in shapes.items()}
        count, seconds = _multiply_adds(model, feed), _time(model, feed)
    except Exception:  # it cannot be run, and onnxruntime's errors have no narrower base
        return cost
    return cost | {"multiply_adds": count, "microseconds_per_decision": round(1e6 * seconds, 1)}


def _multiply_adds(model: onnx.ModelProto, feed: dict[str, Floats]) -> int:
    """The shapes come from a run, since ML-Agents' graphs compute some of theirs."""
    nodes = [node for node in model.graph.node if node.op_type in _PRODUCTS]
    shapes = {each.name: tuple(each.dims) for each in model.graph.initializer}
    shapes |= {name: value.shape for name, value in feed.items()}
    wanted = {name for node in nodes for name in (*node.input[:3], node.output[0]) if name}
    names, exposed = sorted(wanted - shapes.keys()), copy.deepcopy(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = open_session(exposed).run(names, feed) if names else []
    shapes |= {name: value.shape for name, value in zip(names, values, strict=True)}
    return sum(_of_node(node, shapes) for node in nodes)


def _of_node(node: onnx.NodeProto, shapes: dict[str, tuple[int, ...]]) -> int:
    first, weight = shapes[node.input[0]], shapes[node.input[1]]
    if node.op_type == "LSTM":
        return math.prod(first[:2]) * (math.prod(weight) + math.prod(shapes[node.input[2]]))
    result = shapes[node.output[0]]
    if node.op_type == "Gemm":
        return math.prod(first) * result[1]
    return math.prod(result) * (math.prod(weight[1:]) if node.op_type == "Conv" else first[-1])


def _time(model: onnx.ModelProto, feed: dict[str, Floats]) -> float:
    session, times = open_session(model), list[float]()
    outputs = [each.name for each in model.graph.output if not each.name.startswith("determ")]
    outputs = [name for name in outputs if "action" in name and "shape" not in name]
    session.run(outputs, feed)
    deadline = time.perf_counter() + _SECONDS
    while len(times) < 3 or (time.perf_counter() < deadline and len(times) < _MOST_RUNS):
        start = time.perf_counter()
        session.run(outputs, feed)
        times.append(time.perf_counter() - start)
    return median(times)
