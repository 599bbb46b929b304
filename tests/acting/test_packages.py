"""What differs between versions of Unity's package."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

from tests.acting.test_export import NETWORKS, run
from tests.acting.test_unity_rules import REAL, producer
from tests.networks.shapes import ENTITIES, VECTOR, make_actor, masks, observations
from tiltyard.acting.export import export, verify
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.policy import Policy
from tiltyard.acting.unity_rules import package_objections, unity_objections
from tiltyard.envs.unity.player.serving import PACKAGE_VERSION
from tiltyard.errors import RunError
from tiltyard.specs import BehaviorSpec, SensorSpec

SENSORS = [ENTITIES, VECTOR, SensorSpec("square", (3, 3))]
RANDOM = np.random.default_rng(0)


def through_barracuda(values):
    """Floats fill the tensor in order, and its channel (the model's axis 1) changes fastest."""
    if values.ndim != 3:
        return values
    seen, channels = np.empty_like(values), values.shape[1]
    for row, floats in enumerate(values):
        for position, value in enumerate(floats.ravel()):
            seen[row, position % channels, position // channels] = value
    return seen


def inputs_for(spec, rows=6):
    return observations(spec, rows), masks(spec, rows), np.zeros((rows, 0), "f4")


def play(model, spec, folder, rows=6):
    onnx.save(model, folder / "model.onnx")
    policy = FrozenPolicy(folder / "model.onnx", spec, RANDOM, deterministic=True)
    return policy.act(*inputs_for(spec, rows)).actions


def intended(actor):
    return Policy(actor, RANDOM, deterministic=True).act(*inputs_for(actor.spec)).actions


@pytest.mark.parametrize("package", ["2.0.1", "2.3.0-exp.3"])
def test_only_the_model_for_2x_acts_rightly_on_what_2x_gives_it(package):
    actor = make_actor(SENSORS)
    sensors, *rest = inputs_for(actor.spec)
    given = [through_barracuda(each) for each in sensors]

    def error(model):
        found = run(model, given, *rest)["deterministic_continuous_actions"]
        return np.abs(found - intended(actor).continuous).max()

    assert error(export(actor, package=package)) < 1e-5
    assert error(export(actor)) > 0.01


def test_only_2x_gets_another_graph():
    actor = make_actor(SENSORS)
    for package in ("3.0.0-exp.1", "3.0.0", "20.0.0", PACKAGE_VERSION):
        assert export(actor, package=package) == export(actor)
    assert export(make_actor(), package="2.0.1") == export(make_actor())


@pytest.mark.parametrize("name", ["entities alone", "two entity sensors", "goal", "everything"])
def test_a_model_for_2x_has_no_matmul_and_acts_alike_in_any_batch(name):
    actor = make_actor(**NETWORKS[name])
    usual, model = export(actor), export(actor, package="2.0.1")
    assert "MatMul" not in {node.op_type for node in model.graph.node}
    assert any("MatMul" in each for each in unity_objections(usual, package="2.0.1"))
    for rows in 1, 5:
        sensors, mask, _ = inputs_for(actor.spec, rows)
        rest = mask, np.zeros((rows, actor.body.memory_size), "f4")
        found = run(model, [through_barracuda(each) for each in sensors], *rest)
        output = "deterministic_continuous_actions"
        np.testing.assert_allclose(found[output], run(usual, sensors, *rest)[output], atol=1e-5)


@pytest.mark.parametrize(("package", "other"), [("2.0.1", "4.0.0"), ("4.0.0", "2.0.1")])
def test_either_order_plays_here_but_suits_only_its_package(tmp_path, package, other):
    actor = make_actor(SENSORS)
    model = export(actor, package=package)
    found = play(model, actor.spec, tmp_path).continuous
    np.testing.assert_allclose(found, intended(actor).continuous, atol=1e-5)
    verify(model, actor, package)
    with pytest.raises(RunError, match=r"obs_0 reads its entities in .* obs_2 reads"):
        verify(model, actor, other)


@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_a_buffer_with_only_one_order_suits_every_package(shape):
    assert package_objections(export(make_actor([SensorSpec("thin", shape)])), "2.0.1") == []


def test_mlagents_models_of_both_eras_act_alike(shared, tmp_path):
    """For 2.x, ML-Agents put the entities right once for each of their two uses."""
    new, old = (onnx.load(shared / "real-files" / "models" / "Sorter.onnx") for _ in range(2))
    shape, prefix = numpy_helper.from_array(np.array([-1, 20, 23], np.int64)), []
    for k, node in enumerate(node for node in old.graph.node if "obs_0" in node.input):
        node.input[list(node.input).index("obs_0")] = f"right{k}"
        prefix += [
            helper.make_node("Transpose", ["obs_0"], [f"turned{k}"], perm=[0, 2, 1]),
            helper.make_node("Constant", [], [f"shape{k}"], value=shape),
            helper.make_node("Reshape", [f"turned{k}", f"shape{k}"], [f"right{k}"]),
        ]
    for node in reversed(prefix):
        old.graph.node.insert(0, node)
    shapes, actions = REAL["Sorter"]
    spec = BehaviorSpec(tuple(SensorSpec("sensor", each) for each in shapes), actions)

    first, second = (play(model, spec, tmp_path, rows=100).discrete for model in (old, new))
    np.testing.assert_array_equal(first, second)
    assert [bool(package_objections(model, "2.0.1")) for model in (old, new)] == [False, True]
    assert [bool(package_objections(model, "3.0.0")) for model in (old, new)] == [True, False]


@pytest.mark.parametrize("squashed", [False, True], ids=["ppo", "sac"])
def test_a_deterministic_model_gives_each_action_twice_in_the_ways_that_import(squashed):
    actor = make_actor(squashed=squashed)
    model = export(actor, deterministic=True)
    verify(model, actor)
    results, expected = run(model, *inputs_for(actor.spec)), intended(actor)
    for prefix in ("", "deterministic_"):
        found = results[f"{prefix}continuous_actions"]
        np.testing.assert_allclose(found, expected.continuous, atol=1e-5)
        np.testing.assert_array_equal(results[f"{prefix}discrete_actions"], expected.discrete)

    copy = producer(model, "deterministic_continuous_actions")
    assert (copy.op_type, copy.input) == ("Identity", ["continuous_actions"])
    for name, source in [("discrete", "Log"), ("deterministic_discrete", "Softmax")]:
        for branch in producer(model, f"{name}_actions").input:
            choice = producer(model, branch)
            assert (choice.op_type, producer(model, choice.input[0]).op_type) == ("ArgMax", source)


def with_twins(actor):
    """As deterministic models once were, though here no node of the two outputs is shared."""
    model = export(actor, deterministic=True)
    for branch in producer(model, "discrete_actions").input:
        choice = producer(model, branch)
        choice.input[0] = producer(model, choice.input[0]).input[0]
    if actor.head.tanh_actions:
        first = producer(model, "continuous_actions")
        second = producer(model, "deterministic_continuous_actions")
        second.op_type, second.input[0] = first.op_type, first.input[0]
    return model


def test_outputs_that_are_the_same_computation_fail_only_in_3_0_0_and_still_play(tmp_path):
    actor = make_actor(squashed=True)
    model = with_twins(actor)
    assert [each.partition(" are the same")[0] for each in unity_objections(model)] == [
        f"{kind}_actions and deterministic_{kind}_actions" for kind in ("continuous", "discrete")
    ]
    packages = "2.0.1", "3.0.0-exp.1", "3.0.0", "4.0.0"
    assert [each for each in packages if package_objections(model, each)] == ["3.0.0"]
    with pytest.raises(RunError, match="same computation"):
        verify(model, actor, "4.0.0")
    found = play(model, actor.spec, tmp_path).discrete
    np.testing.assert_array_equal(found, intended(actor).discrete)


def test_verify_allows_for_rounding_that_large_weights_magnify():
    """Two equal features with opposite weights cancel, and leave their rounding behind."""
    actor = make_actor(num_layers=1, hidden_units=64, normalize=True)
    layer = next(each for each in actor.body.modules() if isinstance(each, torch.nn.Linear))
    with torch.no_grad():
        actor.normalizers[0].std.fill_(1e-6)
        layer.weight[32:], layer.bias[32:] = layer.weight[:32], layer.bias[:32]
        actor.mean.weight[:, :32] *= 1e5
        actor.mean.weight[:, 32:] = -actor.mean.weight[:, :32]
    before = [each.clone() for each in actor.parameters()]
    verify(export(actor), actor)
    assert all(map(torch.equal, before, actor.parameters()))
