import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from tests.networks.shapes import (
    CAMERA,
    CONTINUOUS,
    DISCRETE,
    ENTITIES,
    GOAL,
    GRID,
    MEMORY,
    VECTOR,
    make_actor,
    masks,
    observations,
)
from tiltyard.acting.export import export, verify
from tiltyard.acting.inference import OnnxInference, TorchInference
from tiltyard.acting.policy import Policy
from tiltyard.acting.unity_rules import unity_objections
from tiltyard.errors import ConfigError, RunError
from tiltyard.specs import ActionSpec, SensorSpec

ENCODERS = ["simple", "nature_cnn", "resnet", "match3", "small_grid", "fully_connected"]
NETWORKS = {
    "continuous": {"actions": CONTINUOUS, "normalize": True},
    "discrete": {"actions": DISCRETE, "sensors": [VECTOR, VECTOR]},
    "bounded": {"actions": ActionSpec(2, bounds=((-2, 2), (10, 11)))},
    "empty sensor": {"sensors": [SensorSpec("none", (0,)), VECTOR], "normalize": True},
    "memory": {"memory": MEMORY, "normalize": True},
    "entities alone": {"sensors": [ENTITIES]},
    "two entity sensors": {"sensors": [ENTITIES, VECTOR, SensorSpec("more", (2, 6))]},
    "goal": {"sensors": [VECTOR, GOAL]},
    "goal, one layer": {"sensors": [VECTOR, GOAL], "num_layers": 1},
    "goal as input": {"sensors": [VECTOR, GOAL], "goal_conditioning_type": "none"},
    "everything": {"sensors": [CAMERA, ENTITIES, GOAL], "memory": MEMORY, "normalize": True},
    "layer norm": {"layer_norm": True, "sensors": [VECTOR, GOAL]},
    "widths": {"hidden_units": [12, 7, 9]},
    **{name: {"activation": name} for name in ("relu", "leaky_relu", "tanh", "elu")},
    **{name: {"sensors": [CAMERA, VECTOR, GRID], "vis_encode_type": name} for name in ENCODERS},
}


def run(model, sensors, mask, memory):
    """As Unity would, with nothing of Tiltyard's."""
    feed = {
        f"obs_{i}": x / np.float32(255) if x.dtype == np.uint8 else x for i, x in enumerate(sensors)
    }
    feed |= {"action_masks": mask.astype(np.float32), "recurrent_in": memory[:, None]}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    results = session.run(names, {each.name: feed[each.name] for each in session.get_inputs()})
    return dict(zip(names, results, strict=True))


@pytest.mark.parametrize("squashed", [False, True], ids=["ppo", "sac"])
@pytest.mark.parametrize("name", NETWORKS)
def test_model_and_acting_graph_agree_with_torch(name, squashed):
    actor = make_actor(squashed=squashed, **NETWORKS[name])
    random = np.random.default_rng(0)
    memory = random.normal(size=(6, actor.body.memory_size)).astype(np.float32)
    inputs = observations(actor.spec, 6), masks(actor.spec, 6), memory
    expected = Policy(actor, random, True, TorchInference(actor)).act(*inputs)
    acting = Policy(actor, random, True, OnnxInference(actor)).act(*inputs)
    model = export(actor)
    results = run(model, *inputs)

    onnx.checker.check_model(model, full_check=True)
    assert unity_objections(model, actor.spec) == []
    verify(model, actor)
    size = 2 * actor.spec.actions.continuous
    close = {"rtol": 1e-3, "atol": 1e-4}
    np.testing.assert_allclose(
        acting.distribution[:, :size], expected.distribution[:, :size], **close
    )
    np.testing.assert_array_equal(acting.actions.discrete, expected.actions.discrete)
    np.testing.assert_allclose(acting.memory, expected.memory, **close)
    if size:
        ours = results["deterministic_continuous_actions"]
        np.testing.assert_allclose(ours, expected.actions.continuous, **close)
    if actor.spec.actions.branches:
        assert (results["deterministic_discrete_actions"] == expected.actions.discrete).all()
    if memory.size:
        np.testing.assert_allclose(results["recurrent_out"][:, 0], expected.memory, **close)


@pytest.mark.parametrize("squashed", [False, True], ids=["ppo", "sac"])
def test_model_samples_as_the_policy_does_and_never_a_masked_action(squashed):
    actor, rows = make_actor(squashed=squashed), 20_000
    sensors = [np.repeat(observations(actor.spec, 1)[0] / 4, rows, axis=0)]
    inputs = sensors, np.tile([True, False, True, True, True], (rows, 1)), np.zeros((rows, 0), "f4")
    theirs = run(export(actor), *inputs)
    ours = Policy(actor, np.random.default_rng(0)).act(*inputs).actions
    distribution, _ = actor([torch.tensor(sensors[0])], torch.tensor(inputs[1]), torch.zeros(0))

    for statistic in (np.mean, np.std):
        sampled = statistic(theirs["continuous_actions"], axis=0)
        np.testing.assert_allclose(sampled, statistic(ours.continuous, axis=0), atol=0.04)
    assert ours.continuous.std(axis=0).min() > 0.1
    for choices in (theirs["discrete_actions"], ours.discrete):
        assert not (choices[:, 0] == 1).any()
        for column, branch in zip(choices.T, distribution.branches, strict=True):
            chances = branch[0].exp().detach().numpy()
            np.testing.assert_allclose(np.bincount(column) / rows, chances, atol=0.025)


@pytest.mark.parametrize(
    ("squashed", "expected"), [(False, [0.5, -1.0]), (True, [np.tanh(1.5), np.tanh(-4)])]
)
def test_actions_are_scaled_then_stretched_to_their_bounds(squashed, expected):
    actor = make_actor(actions=ActionSpec(2, bounds=((0, 10), (-1, 1))), squashed=squashed)
    with torch.no_grad():
        actor.mean.weight.zero_()
        actor.mean.bias.copy_(torch.tensor([1.5, -4.0]))
    inputs = observations(actor.spec, 1), masks(actor.spec, 1), np.zeros((1, 0), "f4")
    results = run(export(actor, deterministic=True), *inputs)
    for name in ("continuous_actions", "deterministic_continuous_actions"):
        np.testing.assert_allclose(results[name], [[5 + 5 * expected[0], expected[1]]], rtol=1e-5)


def test_model_survives_the_all_zero_run_with_which_sentis_reads_its_constants():
    actor = make_actor(**NETWORKS["everything"])
    zeros = [np.zeros((1, *sensor.shape), "f4") for sensor in actor.spec.sensors]
    results = run(export(actor), zeros, np.zeros((1, 5)), np.zeros((1, 8), "f4"))
    assert all(np.isfinite(value).all() for value in results.values())
    assert results["version_number"].tolist() == [3]
    assert results["memory_size"].tolist() == [8]
    assert results["continuous_action_output_shape"].tolist() == [2]
    assert results["discrete_action_output_shape"].tolist() == [[3, 2]]


@pytest.mark.parametrize("layer", ["mean", "logits", "body.memory.lstm"])
def test_verify_notices_a_model_that_differs(layer):
    actor = make_actor(memory=MEMORY)
    model = export(actor)
    with torch.no_grad():
        for parameter in actor.get_submodule(layer).parameters():
            parameter.neg_()
    with pytest.raises(RunError, match="differs from the policy"):
        verify(model, actor)


@pytest.mark.parametrize(
    ("real", "network"),
    [
        ("3DBall", NETWORKS["continuous"]),
        ("BigWallJump", NETWORKS["discrete"]),
        ("Sorter", {"sensors": [ENTITIES, VECTOR], "actions": DISCRETE}),
        ("Visual3DBall", {"sensors": [CAMERA], "actions": CONTINUOUS}),
    ],
)
def test_model_has_the_interface_and_operators_of_unitys_own(shared, real, network):
    theirs = onnx.load(shared / "real-files" / "models" / f"{real}.onnx")
    ours = export(make_actor(**network))
    assert [each.name for each in ours.graph.output] == [each.name for each in theirs.graph.output]
    assert {n.op_type for n in ours.graph.node} == {n.op_type for n in theirs.graph.node}
    assert ours.opset_import[0].version == theirs.opset_import[0].version
    assert ours.ir_version == theirs.ir_version


def test_lstm_is_arranged_as_in_unitys_own_recurrent_model(shared):
    def around_lstm(model):
        kinds = [node.op_type for node in model.graph.node]
        return kinds[kinds.index("LSTM") - 5 : kinds.index("LSTM") + 7]

    theirs = onnx.load(shared / "real-files" / "models" / "Hallway.onnx")
    assert around_lstm(export(make_actor(memory=MEMORY))) == around_lstm(theirs)


def test_an_image_too_small_for_its_encoder_names_those_that_fit():
    with pytest.raises(
        ConfigError, match=r"'tiny' is 9 by 8.*at least 20.*match3, small_grid, fully_connected"
    ):
        make_actor([SensorSpec("tiny", (1, 8, 9))])
