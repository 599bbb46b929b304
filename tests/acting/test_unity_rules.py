import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.networks.shapes import MEMORY, VECTOR, make_actor
from tiltyard.acting.export import export
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.unity_rules import unity_objections
from tiltyard.errors import RunError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

# From the table in the real files' README.
REAL = {
    "3DBall": ([(8,)], ActionSpec(2)),
    "BigWallJump": ([(210,), (210,), (24,)], ActionSpec(0, (3, 3, 3, 2))),
    "Sorter": ([(20, 23), (10,), (8,)], ActionSpec(0, (3, 3, 3))),
    "Visual3DBall": ([(12, 84, 84)], ActionSpec(2)),
    "Jayden": ([(14,)], ActionSpec(0, (3, 11, 2))),
    "Hallway": ([(105,), (3,)], ActionSpec(0, (5,))),
    "hybrid0vis8vec_2c_2_3d_v2_0": ([(8,)], ActionSpec(2, (2, 3))),
    "deterContinuous2vis8vec2action_v2_0": ([(8,)], ActionSpec(2)),
    "GridFoodCollector": ([(5, 40, 40)], ActionSpec(3, (2,))),
    "3DBallHard": ([(40,), (5,)], ActionSpec(2)),
}


@pytest.mark.parametrize("name", REAL)
def test_real_models_are_accepted_and_play(shared, name):
    shapes, actions = REAL[name]
    spec = BehaviorSpec(tuple(SensorSpec("sensor", shape) for shape in shapes), actions)
    path = shared / "real-files" / "models" / f"{name}.onnx"
    assert unity_objections(onnx.load(path), spec) == []

    policy = FrozenPolicy(path, spec, np.random.default_rng(0))
    memory = np.zeros((3, policy.memory_size), "f4")
    decision = policy.act([np.ones((3, *shape), "f4") for shape in shapes], None, memory)
    assert decision.actions.continuous.shape == (3, actions.continuous)
    assert decision.actions.discrete.shape == (3, len(actions.branches))
    assert (decision.actions.discrete < actions.branches).all()
    assert decision.memory.shape == memory.shape


def drop(values, name):
    values.remove(next(value for value in values if value.name == name))


def producer(model, name):
    return next(node for node in model.graph.node if name in node.output)


def first(model, kind):
    return next(node for node in model.graph.node if node.op_type == kind)


def store(model, name, array):
    source = producer(model, name).input[0]
    drop(model.graph.initializer, source)
    model.graph.initializer.append(numpy_helper.from_array(array, source))


def set_alpha(model):
    drop(first(model, "Gemm").attribute, "alpha")
    first(model, "Gemm").attribute.append(helper.make_attribute("alpha", 2.0))


DAMAGE = {
    "version_number is not a stored": lambda m: drop(m.graph.output, "version_number"),
    "memory_size is not a stored": lambda m: setattr(producer(m, "memory_size"), "op_type", "Relu"),
    "not 2 or 3": lambda m: store(m, "version_number", np.array([4], "f4")),
    "version 2 model cannot have memory": lambda m: store(m, "version_number", np.array([2], "f4")),
    "memory_size is not float32": lambda m: store(m, "memory_size", np.array([8])),
    "no action_masks": lambda m: drop(m.graph.input, "action_masks"),
    "recurrent_in": lambda m: drop(m.graph.input, "recurrent_in"),
    "recurrent_out": lambda m: drop(m.graph.output, "recurrent_out"),
    "cannot fill the input extra": lambda m: setattr(m.graph.input[0], "name", "extra"),
    "continuous_action_output_shape is missing or zero": lambda m: store(
        m, "continuous_action_output_shape", np.zeros(1, "f4")
    ),
    "no action output": lambda m: [
        drop(m.graph.output, name) for name in ("continuous_actions", "discrete_actions")
    ],
    "operator Erf": lambda m: setattr(first(m, "Sigmoid"), "op_type", "Erf"),
    "Softmax has no axis": lambda m: drop(first(m, "Softmax").attribute, "axis"),
    "alpha or beta": set_alpha,
    "opset 18": lambda m: setattr(m.opset_import[0], "version", 18),
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_each_broken_rule_is_named(complaint):
    model = export(make_actor(memory=MEMORY))
    DAMAGE[complaint](model)
    assert complaint in "; ".join(unity_objections(model))


@pytest.mark.parametrize(
    ("sensors", "actions", "complaint"),
    [
        ([SensorSpec("rays", (6,))], ActionSpec(2, (3, 2)), r"'rays' is \(6,\).*obs_0 is \(5,\)"),
        ([VECTOR, VECTOR], ActionSpec(2, (3, 2)), "obs_1 is missing"),
        ([], ActionSpec(2, (3, 2)), "no sensor fills"),
        ([VECTOR], ActionSpec(1, (3, 2)), r"continuous actions are \[1\]"),
        ([VECTOR], ActionSpec(2, (2, 3)), r"discrete actions are \[2, 3\]"),
    ],
)
def test_a_model_for_another_agent_is_refused(tmp_path, sensors, actions, complaint):
    onnx.save(export(make_actor()), tmp_path / "model.onnx")
    spec = BehaviorSpec(tuple(sensors), actions)
    with pytest.raises(RunError, match=complaint):
        FrozenPolicy(tmp_path / "model.onnx", spec, np.random.default_rng(0))


@pytest.mark.parametrize("content", [b"", b"behaviors: {}"])
def test_a_file_that_is_no_model_is_named(tmp_path, content):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(RunError, match=r"model\.onnx"):
        FrozenPolicy(tmp_path / "model.onnx", make_actor().spec, np.random.default_rng(0))
