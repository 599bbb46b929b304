import json

import numpy as np
import onnx
import pytest
import torch

import tiltyard
from tests.acting.test_packages import with_twins
from tests.networks.shapes import ENTITIES, make_actor
from tests.runs.mlagents import their_files as theirs
from tests.runs.mlagents.their_files import WIDTH, layer, under
from tests.training.synthetic import SPEC, Synthetic, in_unity, run
from tiltyard.acting.export import export
from tiltyard.cli.main import main
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.runtime import open_session
from tiltyard.errors import ConfigError, GameError, RunError
from tiltyard.models import exporting
from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.runs.checkpoints import Checkpoint, read_checkpoint
from tiltyard.runs.mlagents.shapes import sensors_of
from tiltyard.specs import BehaviorSpec, SensorSpec

# The convolutions of each encoder, and the features that they leave of a 36 by 36 image.
RESNET = [("sequential.0", 16, 1, 3), ("sequential.4", 32, 16, 3), ("sequential.8", 32, 32, 3)]
for block in (2, 3, 6, 7, 10, 11):
    size = 16 if block < 4 else 32
    RESNET += [(f"sequential.{block}.layers.{n}", size, size, 3) for n in (1, 3)]
ENCODERS = {
    "simple": ([("conv_layers.0", 16, 1, 8), ("conv_layers.2", 32, 16, 4)], 32 * 3 * 3),
    "nature_cnn": (
        [("conv_layers.0", 32, 1, 8), ("conv_layers.2", 64, 32, 4), ("conv_layers.4", 64, 64, 3)],
        64,
    ),
    "match3": ([("conv_layers.0", 35, 1, 3), ("conv_layers.2", 144, 35, 3)], 144 * 32 * 32),
    "resnet": (RESNET, 32 * 3 * 3),
    "fully_connected": ([], 36 * 36),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    run(Synthetic({"Test": SPEC, "Other": SPEC}), folder)
    return folder


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.onnx"


def stand_in_for_game(monkeypatch, specs, package=None):
    game = in_unity(Synthetic(specs), package)
    game.close = lambda: None
    monkeypatch.setattr(exporting, "open_environment", lambda *arguments: game)


def write_policy(folder, body, features=WIDTH):
    (folder / "Test").mkdir()
    policy = theirs.policy(under("network_body", body), features=features)
    torch.save(theirs.of_policy(policy), folder / "Test" / "checkpoint.pt")
    return policy


def holds_all(path, policy):
    """Whether every number in the policy's layers is among the model's weights."""
    stored = [onnx.numpy_helper.to_array(t).ravel() for t in onnx.load(path).graph.initializer]
    layers = [t.flatten() for key, t in policy.items() if "weight" in key or "bias" in key]
    return np.isin(torch.cat(layers).numpy(), np.concatenate(stored)).all()


def test_a_real_checkpoint_acts_as_its_own_model(shared, output):
    folder = shared / "real-files" / "results" / "ppo"
    assert main(["export", str(folder / "Jayden" / "checkpoint.pt"), "-o", str(output)]) == 0
    random = np.random.default_rng(0)
    masks = random.random((2000, 5)) < 0.6
    masks[:, 4] |= ~masks.any(axis=1)
    feed = {
        "obs_0": random.normal(0, 5, (2000, 1)).astype("f4"),
        "action_masks": masks.astype("f4"),
    }
    ours, original = (
        open_session(onnx.load(path)).run(["deterministic_discrete_actions"], feed)[0]
        for path in (output, folder / "Jayden.onnx")
    )
    assert (ours == original).all()
    assert len(np.unique(ours)) == 5


def test_a_real_checkpoint_is_described(shared, capsys):
    path = shared / "real-files" / "results" / "ppo" / "Jayden" / "checkpoint.pt"
    assert main(["inspect", str(path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["producer"], facts["behavior"], facts["step"]) == ("mlagents", "Jayden", 108416)
    assert ([each["shape"] for each in facts["sensors"]], facts["branches"]) == ([[1]], [5])
    assert facts["settings"]["network_settings"]["hidden_units"] == 128


@pytest.mark.parametrize("given", ["ppo", "ppo/Test", "ppo/Test/checkpoint.pt"])
def test_our_checkpoint_gives_the_model_that_training_wrote(results, output, given):
    assert tiltyard.export(given, output, behavior="Test", results_dir=str(results)) == output
    assert output.read_bytes() == (results / "ppo" / "Test.onnx").read_bytes()


def test_a_file_is_replaced_only_by_force(results, output, capsys):
    output.write_text("mine")
    command = ["export", str(results / "ppo" / "Test"), "-o", str(output), "--deterministic"]
    assert (main(command), output.read_text()) == (1, "mine")
    assert "add --force" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0
    operators = {node.op_type for node in onnx.load(output).graph.node}
    assert not operators & {"RandomNormalLike", "Multinomial"}


@pytest.mark.parametrize(
    ("given", "options", "error", "cause"),
    [
        ("ppo", {}, ConfigError, "--behavior: Other, Test"),
        ("ppo", {"behavior": "Tets"}, RunError, "only for: Other, Test"),
        ("ppo/run_logs", {}, RunError, "no checkpoint in"),
        ("missing", {}, RunError, "no checkpoint or run at"),
        ("ppo/Test.onnx", {}, RunError, "not a checkpoint"),
        ("ppo", {"editor": True, "env": "game:ball"}, ConfigError, "two games"),
        *[
            ("ppo/Test", {"unity_package": bad}, ConfigError, "--unity-package takes")
            for bad in ("", "new", "1.1.0", "2022.3.1", "20")
        ],
        ("ppo/Test", {"env": "game:ball"}, RunError, "does not fit.*log_std"),
    ],
)
def test_mistakes_are_explained(results, output, given, options, error, cause):
    with pytest.raises(error, match=cause):
        tiltyard.export(results / given, output, **options)
    assert not output.exists()


@pytest.mark.parametrize(
    ("saved", "game", "flags", "suited"),
    [
        (None, None, [], ["3.x", "4.x"]),
        ("2.0.1", None, [], ["2.x"]),
        ("2.0.1", None, ["--editor"], ["2.x"]),
        ("2.0.1", "4.0.0", ["--editor"], ["3.x", "4.x"]),
        ("4.0.0", "4.0.0", ["--editor", "--unity-package", "2.3.0-exp.3"], ["2.x"]),
    ],
)
def test_the_package_is_the_flags_or_the_games_or_the_checkpoints(
    tmp_path, output, monkeypatch, saved, game, flags, suited
):
    actor, path = make_actor([ENTITIES]), tmp_path / "saved.pt"
    settings = BehaviorSettings.model_validate({"network_settings": {"hidden_units": 16}})
    progress = {"unity_package": saved} if saved else {}
    checkpoint = Checkpoint(
        "Test", 1, actor.spec, settings, {"actor": actor.state_dict()}, progress
    )
    path.write_bytes(checkpoint.to_bytes())
    stand_in_for_game(monkeypatch, {"Test": actor.spec}, game)
    assert main(["export", str(path), "-o", str(output), *flags]) == 0
    assert tiltyard.inspect(output)["unity_packages"] == suited
    assert tiltyard.inspect(path)["unity_package"] == saved


def test_an_earlier_deterministic_model_is_described_in_full(output):
    onnx.save(with_twins(make_actor()), output)
    facts = tiltyard.inspect(output)
    assert (facts["unity_packages"], facts["branches"]) == (["2.x", "4.x"], [3, 2])
    assert "same computation" in facts["unity_objections"][0]


def test_a_checkpoint_cannot_be_the_output(results):
    path = results / "ppo" / "Test" / "checkpoint.pt"
    with pytest.raises(ConfigError, match=r"ending \.onnx"):
        tiltyard.export(path, path, force=True)


def test_normalizers_give_the_sizes_when_the_models_are_damaged(tmp_path, output):
    theirs.write_run(tmp_path, saved := theirs.checkpoint("sac"))
    tiltyard.export(tmp_path / "ppo", output)
    assert tiltyard.inspect(output)["inputs"] == {"obs_0": [3], "action_masks": [5]}
    assert "Tanh" in tiltyard.inspect(output)["operators"]
    assert holds_all(output, saved["Policy"])


@pytest.mark.parametrize("kind", ENCODERS)
def test_an_images_size_comes_from_the_game(tmp_path, output, monkeypatch, kind):
    torch.manual_seed(0)
    convolutions, features = ENCODERS[kind]
    encoder = layer("dense" if kind == "resnet" else "dense.0", WIDTH, features)
    for name, filters, channels, kernel in convolutions:
        encoder |= layer(name, filters, channels, kernel, kernel)
    encoder = {key: value / 10 for key, value in encoder.items()}
    policy = write_policy(tmp_path, theirs.senses([encoder]) | theirs.dense("_body_endoder", WIDTH))
    with pytest.raises(RunError, match="Add --editor or --env"):
        tiltyard.export(tmp_path, output)

    spec = BehaviorSpec((SensorSpec("camera", (1, 36, 36)),), theirs.SPEC.actions)
    stand_in_for_game(monkeypatch, {"Other": SPEC, "Test": spec})
    tiltyard.export(tmp_path, output, editor=True)
    assert tiltyard.inspect(output)["inputs"]["obs_0"] == [1, 36, 36]
    assert holds_all(output, policy)


def test_a_game_without_the_behavior_lists_its_own(results, output, monkeypatch):
    stand_in_for_game(monkeypatch, {"A": SPEC, "B": SPEC})
    with pytest.raises(GameError, match="--behavior: A, B"):
        tiltyard.export(results / "ppo" / "Test", output, editor=True)


@pytest.mark.parametrize(("goal", "package"), [(0, "2.x"), (2, "4.x")])
def test_goals_entity_counts_and_package_come_from_the_runs_model(
    tmp_path, output, monkeypatch, goal, package
):
    """The two vectors are of one size, so the layers cannot tell which is the goal."""
    torch.manual_seed(0)
    entities = layer("self_ent_encoder.seq_layers.0", 128, 128 + 3)
    attention = theirs.attention("rsa", 128) | layer("x_self_encoder.seq_layers.0", 128, 4)
    hyper = {"bias": torch.randn(WIDTH), **layer("hypernet.0", WIDTH, 2)}
    hyper |= layer("hypernet.2", WIDTH, WIDTH) | layer("hypernet.5", WIDTH * WIDTH, WIDTH)
    lstm = {f"weight_{x}_l0": torch.randn(12, size) for x, size in (("ih", WIDTH), ("hh", 3))}
    lstm |= {f"bias_{x}_l0": torch.randn(12) for x in ("ih", "hh")}
    body = theirs.senses([{}, entities, {}], attention) | under("lstm.lstm", lstm)
    body |= under("_body_endoder.layers", layer("0", WIDTH, 4 + 128) | under("2", hyper))
    policy = write_policy(tmp_path, body, features=3)
    sensors = [SensorSpec("", (7, 3) if i == 1 else (2,), is_goal=i == goal) for i in range(3)]
    with monkeypatch.context() as patch:  # ML-Agents' models have MatMul for every package
        patch.setattr("tiltyard.acting.export.BarracudaOps", OnnxOps)
        model = export(make_actor(sensors, theirs.SPEC.actions), package=package)
    onnx.save(model, tmp_path / "Test.onnx")

    tiltyard.export(tmp_path, output)
    found = sensors_of(read_checkpoint(tmp_path / "Test" / "checkpoint.pt"))
    assert [(s.shape, s.is_goal) for s in found] == [(s.shape, s.is_goal) for s in sensors]
    assert tiltyard.inspect(output)["memory_size"] == 6
    assert package in tiltyard.inspect(output)["unity_packages"]
    assert holds_all(output, policy)
