import pytest

import tiltyard
from tests.training.synthetic import small
from tiltyard.config.encoders import fitting_encoder
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.specs import SensorSpec


@pytest.mark.parametrize(
    ("shapes", "encoder"),
    [
        ([(8,), (4, 3)], "simple"),
        ([(3, 20, 84)], "simple"),
        ([(2, 6, 7), (3,)], "match3"),
        ([(5, 7, 30)], "match3"),
        ([(1, 16, 200)], "resnet"),
        ([(3, 84, 84), (3, 7, 7)], "fully_connected"),
        ([(1, 3, 3)], "fully_connected"),
    ],
)
def test_the_encoder_takes_every_image_and_stays_small(shapes, encoder):
    sensors = [SensorSpec("", shape) for shape in shapes]
    assert fitting_encoder(sensors, BehaviorSettings()) == encoder


def connect_four(folder, **behavior):
    config = {"default_settings": small(max_steps=10, **behavior)}
    game = "pettingzoo:classic/connect_four-v3"
    return tiltyard.train(config, env=game, results_dir=str(folder), quiet=True)


def test_the_choice_is_saved_and_serves_the_reward_signals_too(tmp_path):
    result = connect_four(tmp_path, reward_signals={"extrinsic": {}, "curiosity": {}})
    saved = load_settings(result.folder / "configuration.yaml").behaviors["player"]
    assert saved.network_settings.vis_encode_type == "match3"
    assert saved.reward_signals.curiosity.network_settings.vis_encode_type == "match3"


def test_auto_gives_a_board_the_smaller_encoder_and_resumes_with_it(tmp_path, log):
    signals = {"extrinsic": {}, "curiosity": {}}
    config = {"default_settings": {"trainer_type": "auto", "reward_signals": signals}}
    flags = {
        "env": "pettingzoo:classic/connect_four-v3",
        "results_dir": str(tmp_path),
        "num_envs": 1,
    }
    tiltyard.train(config, max_steps=10, **flags)
    result = tiltyard.train(config, max_steps=20, resume=True, **flags)
    saved = load_settings(result.folder / "configuration.yaml").behaviors["player"]
    assert saved.network_settings.vis_encode_type == "small_grid"
    assert saved.reward_signals.curiosity.network_settings.vis_encode_type == "small_grid"
    assert "afresh" not in log.text


def test_the_users_own_choice_is_never_replaced(tmp_path):
    with pytest.raises(tiltyard.ConfigError, match="nature_cnn needs at least 36"):
        connect_four(tmp_path, network_settings={"vis_encode_type": "nature_cnn"})
