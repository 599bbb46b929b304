from functools import partial

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import tiltyard
from tests.envs.playing import play
from tests.training.synthetic import small
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.runs.checkpoints import read_checkpoint


class Board(gymnasium.Env):
    """It starts empty, and then has `peak` in one cell."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, peak, high=255, dtype=np.uint8):
        self.observation_space = spaces.Box(0, high, (7, 7, 3), dtype)
        self.peak, self.steps = peak, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.low, {}

    def step(self, action):
        self.steps += 1
        cells = self.observation_space.low.copy()
        cells[3, 3, 0] = self.peak
        return cells, self.np_random.random(), True, False, {}


@pytest.mark.parametrize(
    ("board", "scale"),
    [
        ((10,), 255),
        ((200,), 1),
        ((10, 10), 1),
        ((1, 255, np.float32), 1),
        ((250, 255, np.float32), 1 / 250),
        ((4000, np.inf, np.float64), 1 / 4000),
    ],
)
def test_an_image_is_scaled_by_what_it_holds(board, scale):
    for source in partial(Board, *board), SyncVectorEnv([partial(Board, *board)]):
        env = GymnasiumEnvironment(source)
        env.reset()
        assert env.specs["Agent"].sensors[0].scale == scale


def test_an_image_that_stays_empty_is_warned_of(caplog):
    GymnasiumEnvironment(partial(Board, 0)).reset()
    assert "divided by 255" in caplog.text


def test_measuring_changes_no_episode_and_spares_boards_with_small_bounds():
    measured, spared = Board(10), Board(10, high=10)
    rewards = [
        [steps.reward.tolist() for steps in play(GymnasiumEnvironment(lambda b=board: b), 3)]
        for board in (measured, spared)
    ]
    assert rewards[0] == rewards[1]
    assert measured.steps > spared.steps == 3


def train(folder, board, run_id, **flags):
    config = {"default_settings": small(max_steps=10)}
    flags |= {"results_dir": str(folder), "run_id": run_id, "seed": 1, "quiet": True}
    return tiltyard.train(config, env=board, **flags).behaviors["Agent"].model


def action(model, cells):
    session = onnxruntime.InferenceSession(model)
    return session.run(["deterministic_continuous_actions"], {"obs_0": np.float32(cells)})[0]


def test_overstated_codes_reach_the_network_as_honest_ones_do(tmp_path):
    cells = np.random.default_rng(0).integers(10, size=(4, 3, 7, 7))
    honest = action(train(tmp_path, partial(Board, 10, high=10), "honest"), cells)
    overstated = action(train(tmp_path, partial(Board, 10), "overstated"), cells / 255)
    assert np.ptp(honest) > 1e-3
    np.testing.assert_allclose(overstated, honest, atol=1e-5)


def test_weights_keep_the_scale_that_they_were_trained_with(tmp_path):
    cells = np.full((1, 3, 7, 7), 10 / 255)
    expected = action(train(tmp_path, partial(Board, 200), "old"), cells)
    path = tmp_path / "old/Agent/checkpoint.pt"
    content = torch.load(path)
    del content["spec"]["sensors"][0]["scale"]  # as the first release wrote it
    torch.save(content, path)
    codes = partial(Board, 10)
    models = [
        tiltyard.export(path, tmp_path / "asked.onnx", env=codes),
        train(tmp_path, codes, "next", initialize_from="old"),
        train(tmp_path, codes, "old", resume=True),
    ]
    for model in models:
        np.testing.assert_array_equal(action(model, cells), expected)
    assert read_checkpoint(path).spec.sensors[0].scale == 1
