import numpy as np
import onnxruntime

import tiltyard

GAMES = "pettingzoo:tests.envs.pettingzoo.games"


def train(folder, behaviors, game, **flags):
    config = {"behaviors": behaviors}
    return tiltyard.train(
        config, env=GAMES, env_args=game, results_dir=str(folder), seed=1, quiet=True, **flags
    )


def test_self_play_finds_the_winning_strategy_of_nim(tmp_path):
    player = {
        "trainer_type": "ppo",
        "max_steps": 12_000,
        "hyperparameters": {"batch_size": 128, "buffer_size": 256, "learning_rate": 3e-3},
        "network_settings": {"hidden_units": 32, "num_layers": 1},
        "self_play": {"save_steps": 1000, "swap_steps": 300, "team_change": 3000, "window": 3},
    }
    result = train(tmp_path, {"player": player}, ["game=nim"], num_envs=16)

    piles = np.array([1, 2, 3, 5, 6, 7, 9, 10, 11])
    (taken,) = onnxruntime.InferenceSession(result.behaviors["player"].model).run(
        ["deterministic_discrete_actions"],
        {
            "obs_0": np.eye(12, dtype=np.float32)[piles],
            "action_masks": np.float32(np.arange(1, 4) <= piles[:, None]),
        },
    )
    assert (taken[:, 0] + 1).tolist() == (piles % 4).tolist()


def test_poca_trains_dict_actions_in_a_group_that_changes(tmp_path):
    red = {
        "trainer_type": "poca",
        "max_steps": 300,
        "hyperparameters": {"batch_size": 32, "buffer_size": 64},
        "network_settings": {"hidden_units": 16, "num_layers": 1},
    }
    spans = 'spans={"red_0": [0, 2, true], "red_1": [1, 3, false]}'
    result = train(tmp_path, {"red": red}, ["game=echo", spans], num_envs=2)
    assert result.finished
    assert result.behaviors["red"].mean_reward == ((10 + 20) + (21 + 31)) / 2
