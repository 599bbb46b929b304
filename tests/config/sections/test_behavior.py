import pytest
from pydantic import ValidationError

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.network import NetworkSettings

ON_POLICY = {
    "batch_size": 1024,
    "buffer_size": 10240,
    "learning_rate": 3e-4,
    "beta": 0.005,
    "epsilon": 0.2,
    "lambd": 0.95,
    "num_epoch": 3,
    "learning_rate_schedule": "linear",
    "beta_schedule": "linear",
    "epsilon_schedule": "linear",
}
SAC = {
    "batch_size": 128,
    "buffer_size": 50000,
    "learning_rate": 3e-4,
    "learning_rate_schedule": "constant",
    "buffer_init_steps": 0,
    "tau": 0.005,
    "init_entcoef": 1.0,
    "steps_per_update": 1.0,
    "reward_signal_steps_per_update": 1.0,
    "save_replay_buffer": False,
}


@pytest.mark.parametrize(
    ("trainer", "expected"),
    [("ppo", ON_POLICY | {"shared_critic": False}), ("poca", ON_POLICY), ("sac", SAC)],
)
def test_each_trainer_has_ml_agents_defaults(trainer, expected):
    assert BehaviorSettings(trainer_type=trainer).model_dump()["hyperparameters"] == expected


def test_optional_blocks_have_ml_agents_defaults():
    behavior = BehaviorSettings(
        network_settings={"memory": {}},
        reward_signals={"curiosity": {}, "rnd": {}, "gail": {"demo_path": "d"}},
        self_play={},
        behavioral_cloning={"demo_path": "d"},
    )
    assert behavior.network_settings.memory.model_dump() == {
        "sequence_length": 64,
        "memory_size": 128,
    }
    rates = {name: each.learning_rate for name, each in behavior.reward_signals.enabled().items()}
    assert rates == {"curiosity": 3e-4, "rnd": 1e-4, "gail": 3e-4}
    assert behavior.self_play.model_dump() == {
        "save_steps": 20000,
        "team_change": 100000,
        "swap_steps": 2000,
        "window": 10,
        "play_against_latest_model_ratio": 0.5,
        "initial_elo": 1200.0,
    }
    assert behavior.behavioral_cloning.model_dump() == {
        "demo_path": "d",
        "steps": 0,
        "strength": 1.0,
        "samples_per_update": 0,
        "num_epoch": None,
        "batch_size": None,
    }


def test_derived_defaults_follow_their_sources_unless_given():
    ppo = BehaviorSettings(
        hyperparameters={"learning_rate_schedule": "constant", "beta_schedule": "linear"},
        self_play={"save_steps": 7},
        even_checkpoints=True,
        max_steps=1000,
        keep_checkpoints=3,
    )
    assert ppo.hyperparameters.epsilon_schedule == "constant"
    assert ppo.hyperparameters.beta_schedule == "linear"
    assert ppo.self_play.team_change == 35
    assert ppo.checkpoint_interval == 333
    sac = BehaviorSettings(trainer_type="sac", hyperparameters={"steps_per_update": 20})
    assert sac.hyperparameters.reward_signal_steps_per_update == 20


@pytest.mark.parametrize(("extra", "width"), [({}, 256), ({"network_settings": {}}, 128)])
def test_encoding_size_counts_only_without_network_settings(extra, width):
    behavior = BehaviorSettings(reward_signals={"rnd": {"encoding_size": 256, **extra}})
    assert behavior.reward_signals.rnd.network_settings.hidden_units == width


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ({}, (128, 128)),
        ({"hidden_units": 32, "num_layers": 0}, (32,)),
        ({"hidden_units": [64, "32", 16]}, (64, 32, 16)),
        ({"hidden_units": [64], "num_layers": 1}, (64,)),
    ],
)
def test_layer_sizes(values, sizes):
    assert NetworkSettings(**values).layer_sizes == sizes


def test_settings_are_frozen_and_refuse_unknown_keywords():
    with pytest.raises(ValidationError, match="frozen"):
        NetworkSettings().normalize = True
    with pytest.raises(ValidationError, match="hiden_units"):
        NetworkSettings(hiden_units=3)
