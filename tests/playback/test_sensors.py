import json
from functools import partial

import pytest

import tiltyard
from benchmarks.harness.signs import Signs, linear, perfect
from tiltyard.cli.main import main

WEIGHTS, BIAS = [[0, 0, 0], [1, 0.1, 1]], [0, -5]  # it would fail with a 0 in place of the 5


@pytest.mark.parametrize(
    ("sizes", "names"),
    [
        ([3], ["observation[0]", "observation[1]", "observation[2]"]),
        ([1, 1, 1], ["a_sign", "b_noise", "c_constant"]),
    ],
)
def test_only_the_sensor_that_matters_shows_a_fall(tmp_path, sizes, names):
    model = linear(tmp_path / "a.onnx", sizes, WEIGHTS, BIAS)
    game = partial(Signs, luck=100, flat=len(sizes) == 1)
    result = tiltyard.evaluate(model, env=game, sensors=True, num_envs=4, seed=0, quiet=True)
    sign, noise, constant = result.sensors
    assert [each.sensor for each in result.sensors] == names
    low, high = sign.interval
    assert low < 4 - (1 / 2 + 1 / 4 + 1 / 8 + 1 / 16) < high < low + 0.7
    assert sign.mean_reward == pytest.approx(result.mean_reward - sign.fall)
    assert (noise.fall, noise.interval) == (constant.fall, constant.interval) == (0, (0, 0))


def test_named_values_go_together(tmp_path):
    model = linear(tmp_path / "a.onnx", [3], WEIGHTS, BIAS)
    parts = ["observation[1:3]", "observation[0], observation[2]", "observation"]
    result = tiltyard.evaluate(model, env=Signs, without=parts, episodes=20, seed=0, quiet=True)
    assert [(x.sensor, x.fall > 2) for x in result.sensors] == [*zip(parts, (0, 1, 1), strict=True)]


def test_in_a_zero_sum_game_one_team_goes_without(tmp_path, capfd):
    follow = [[0] * 6, [0, 0, -1, 0, 0, 0], [0, 0, 1, 0, 0, 0]]  # the ball's offset
    model = linear(tmp_path / "a.onnx", [6], follow, [0, -0.1, -0.1])
    command = ["evaluate", str(model), "--env=game:duel", "--seed=0", "--episodes=60"]
    assert main([*command, "--without=court[2]", "--without=court[1]", "--json"]) == 0
    ball, rival = json.loads(capfd.readouterr().out)["sensors"]
    assert (ball["team"], ball["interval"][0] > 0, rival["fall"]) == (0, True, 0)
    assert main([*command, "--without=court[2]"]) == 0
    assert "needed" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("player", "part", "cause"),
    [
        ("random", "observaton", r"observation \(3,\). Did you mean 'observation'"),
        ("random", "observation[3]", "fits no behavior's sensors"),
        (perfect, "observation", "a script cannot"),
    ],
)
def test_mistakes_are_explained_at_once(player, part, cause):
    with pytest.raises(tiltyard.ConfigError, match=cause):
        tiltyard.evaluate(player, env=Signs, without=part, episodes=10**9)
