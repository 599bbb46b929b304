import io
import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

import tiltyard
from tests.training.experts import Aimer, aim, record_expert
from tiltyard.cli.main import main
from tiltyard.envs.environment import GameClosed
from tiltyard.envs.unity.demos.reader import read_demo
from tiltyard.playback.recording import write_episodes


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    config = {"default_settings": {"max_steps": 50, "network_settings": {"hidden_units": 8}}}
    folder = str(tmp_path_factory.mktemp("results"))
    return tiltyard.train(config, env="game:ball", results_dir=folder, seed=0, quiet=True).folder


def test_whole_episodes_follow_one_another(run, tmp_path):
    rewards = tiltyard.record(run, tmp_path / "a.demo", env="game:ball", episodes=15, seed=0)
    recording = read_demo(tmp_path / "a.demo")
    assert (recording.done.sum(), recording.done[-1]) == (15, True)
    # The ball game pays 0.1 a step and -1 for the last, and an action turns the plate by 3 degrees.
    assert rewards == pytest.approx(0.1 * (recording.episode_lengths() - 1) - 1, abs=1e-4)
    steps, tilt = recording.steps(), np.degrees(recording.observations[0][:, :2])
    turned = (tilt[steps] + 3 * recording.continuous[steps + 1]).clip(-30, 30)
    np.testing.assert_allclose(tilt[steps + 1], turned, atol=1e-3)


def test_the_command_repeats_with_a_seed_and_overwrites_only_by_force(run, tmp_path, capsys):
    output = tmp_path / "a.demo"
    command = ["record", run.name, "--results-dir", str(run.parent), "--env", "game:ball"]
    command += ["-o", str(output), "--episodes", "2", "--seed", "3"]
    assert main(command) == 0
    first = output.read_bytes()
    assert main([*command, "--deterministic"]) == 1
    assert "already exists" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0
    assert output.read_bytes() == first
    assert main([*command, "--force", "--deterministic"]) == 0
    assert output.read_bytes() != first


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"env": "game:corridor"}, "cannot play this behavior"),
        ({"model": "absent"}, "no model or run at absent"),
        ({"episodes": 0}, "1 or more"),
        ({"output": "a.txt"}, "ending .demo"),
        ({"behavior": "Other"}, "--behavior: 3DBall"),
    ],
)
def test_a_failure_leaves_the_old_file(run, tmp_path, monkeypatch, change, cause):
    monkeypatch.setattr("tiltyard.playback.playing.PATIENCE", 5)
    (output := tmp_path / "a.demo").write_bytes(b"old")
    arguments = {"model": run / "3DBall.onnx", "output": output, "env": "game:ball"} | change
    with pytest.raises(tiltyard.TiltyardError, match=cause):
        tiltyard.record(**arguments, force=True)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def troubled(at, trouble):
    game, ticks = aim(), iter(range(1000))
    receive = game.receive
    game.receive = lambda: trouble(game, receive) if next(ticks) == at else receive()
    return game


def close(game, receive):
    raise GameClosed


def test_closing_the_game_keeps_the_whole_episodes(tmp_path):
    path = record_expert(tmp_path / "a.demo", troubled(6, close), Aimer(), 100)
    assert read_demo(path).episode_lengths().tolist() == [4] * 32
    with pytest.raises(tiltyard.GameError, match="nothing was recorded"):
        write_episodes(troubled(2, close), lambda name, spec: Aimer(), io.BytesIO(), 1)


def test_a_restarted_player_leaves_no_broken_episode(tmp_path):
    def restart(game, receive):
        game.reset()
        return replace(receive(), lost_players=[0])

    path = record_expert(tmp_path / "a.demo", troubled(2, restart), Aimer(), 3)
    assert read_demo(path).episode_lengths().tolist() == [4] * 3


def test_inspecting_a_recording(tmp_path, capsys):
    path = str(record_expert(tmp_path / "a.demo", aim(), Aimer(), 3))
    assert main(["inspect", path, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    expected = {"behavior": "Aim", "pairs": 15, "steps": 12, "mean_episode_reward": 1}
    assert facts.items() >= expected.items()
    assert main(["inspect", path]) == 0
    assert "  - name: target, shape: [1], dtype: float32\n" in capsys.readouterr().out


def test_inspecting_a_model_lists_unitys_objections(run, tmp_path):
    facts = tiltyard.inspect(run / "3DBall.onnx")
    expected = {"inputs": {"obs_0": [8]}, "continuous_actions": 2, "unity_objections": []}
    assert facts.items() >= expected.items()
    model = onnx.load(run / "3DBall.onnx")
    model.opset_import[0].version = 20
    onnx.save(model, tmp_path / "new.onnx")
    facts = tiltyard.inspect(tmp_path / "new.onnx")
    assert facts["unity_objections"] == ["opset 20 is outside 7 to 15"]


def test_inspecting_a_checkpoint(run, capsys):
    assert main(["inspect", str(run / "3DBall/checkpoint.pt"), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["behavior"], facts["settings"]["max_steps"]) == ("3DBall", 50)


@pytest.mark.parametrize("content", [None, b"", b"not one of ours"])
@pytest.mark.parametrize("name", ["bad.demo", "bad.onnx", "bad.pt", "bad.txt"])
def test_inspecting_a_bad_file_names_it(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(tiltyard.TiltyardError, match=name):
        tiltyard.inspect(tmp_path / name)


def test_a_run_is_recorded_with_its_environment_parameters(tmp_path):
    config = {"default_settings": {"max_steps": 1}, "environment_parameters": {"gravity": 0.001}}
    result = tiltyard.train(config, env="game:ball", results_dir=tmp_path, seed=0, quiet=True)
    flags = {"env": "game:ball", "env_args": ["agents=1"], "episodes": 1, "seed": 0}
    # A ball that hardly falls stays for a long time.
    (light,) = tiltyard.record(result.folder, tmp_path / "a.demo", **flags)
    (usual,) = tiltyard.record(result.behaviors["3DBall"].model, tmp_path / "b.demo", **flags)
    assert light > 50 > usual
