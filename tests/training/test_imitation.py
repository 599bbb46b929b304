"""Learning from a recording alone, beside controls that must fail."""

import statistics

import numpy as np
import pytest
import torch

from tests.learners.harness import make_trainer
from tests.training.experts import Aimer, Point, Pointer, aim, record_expert
from tiltyard.acting.policy import Decision, Policy
from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import Actions
from tiltyard.envs.local import open_local
from tiltyard.errors import ConfigError
from tiltyard.playback.evaluation import play
from tiltyard.training.start.input_files import require_input_files

NO_REWARD = {"extrinsic": {"strength": 0}}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return str(record_expert(tmp_path_factory.mktemp("demos") / "aim.demo", aim(), Aimer(), 64))


def score_after(steps, game, kind="ppo", hyperparameters=(), network=(), **settings):
    ((name, spec),) = game.specs.items()
    sizes = {"batch_size": 128, "buffer_size": 512, "learning_rate": 0.01} | dict(hyperparameters)
    network = {"hidden_units": 16} | dict(network)
    trainer = make_trainer(
        kind, spec.sensors, spec.actions, network, hyperparameters=sizes, **settings
    )
    threads = torch.get_num_threads()
    game.reset()
    while trainer.step < steps:
        game.send({name: trainer.act(game.receive().steps[name])})
        trainer.record()
        trainer.learn_if_due()
    torch.set_num_threads(threads)
    policy = Policy(trainer.actor, np.random.default_rng(0), deterministic=True)
    return statistics.fmean(play(game, lambda name, spec: policy, 64)[name])


@pytest.mark.parametrize(
    ("kind", "steps", "pace"),
    [("ppo", 4000, {}), ("poca", 4000, {"num_epoch": 1}), ("sac", 1000, {"steps_per_update": 20})],
)
def test_cloning_alone_learns_full_sized_actions(demo, kind, steps, pace):
    cloning = {"demo_path": demo, "batch_size": 64}
    score = score_after(
        steps, aim(), kind, pace, reward_signals=NO_REWARD, behavioral_cloning=cloning
    )
    assert score > 0.8  # actions a third of the size would score 0.2


@pytest.mark.parametrize("fault", [{"strength": 0}, {"demo_alignment": "same"}])
def test_cloning_fails_when_off_or_one_step_stale(demo, fault):
    cloning = {"demo_path": demo, "batch_size": 64} | fault
    assert score_after(4000, aim(), reward_signals=NO_REWARD, behavioral_cloning=cloning) < 0.3


class Rememberer:
    memory_size = 1

    def act(self, observations, mask, memory):
        memory = memory + observations[0][:, 1:2]
        nothing = memory[:, :0]
        return Decision(Actions(nothing, memory.astype(np.int64)), nothing, nothing, memory)


@pytest.mark.parametrize("memory", [{"sequence_length": 4, "memory_size": 16}, None])
def test_cloning_needs_memory_for_a_corridor(tmp_path, memory):
    game = open_local("game:corridor", ["length=3", "agents=32"])
    cloning = {"demo_path": str(record_expert(tmp_path / "a.demo", game, Rememberer(), 128))}
    settings = {"reward_signals": NO_REWARD, "behavioral_cloning": cloning}
    score = score_after(4000, game, "ppo", {"num_epoch": 0}, {"memory": memory}, **settings)
    assert score == 1 if memory else score < 0.4


@pytest.mark.parametrize(
    ("kind", "use_vail", "expert_score"),
    [("ppo", False, 1), ("ppo", True, 1), ("sac", False, 1), ("ppo", False, -1)],
)
def test_gail_alone_follows_the_expert_even_a_wrong_one(tmp_path, kind, use_vail, expert_score):
    demo = str(record_expert(tmp_path / "a.demo", aim(1, Point), Pointer(expert_score), 64))
    gail = {"demo_path": demo, "use_actions": True, "use_vail": use_vail, "gamma": 0}
    gail |= {
        "learning_rate": 0.003 if kind == "sac" else 0.01,
        "network_settings": {"hidden_units": 32},
    }
    # A faster policy can settle on one action before the discriminator knows better.
    sac = {"learning_rate": 0.003, "steps_per_update": 20, "init_entcoef": 0.5, "buffer_size": 4000}
    pace = sac if kind == "sac" else {"learning_rate": 0.001}
    score = score_after(6000, aim(0, Point), kind, pace, reward_signals={"gail": gail})
    assert score == expert_score


def test_a_missing_recording_is_reported_with_its_line(tmp_path, demo):
    config = tmp_path / "a.yaml"
    text = "behaviors:\n  Aim:\n    behavioral_cloning:\n      demo_path: {}\n"
    config.write_text(text.format(demo), encoding="utf-8")
    require_input_files(load_settings(config))
    config.write_text(text.format("absent.demo"), encoding="utf-8")
    require_input_files(load_settings(config, inference=True))
    with pytest.raises(ConfigError, match=r"a\.yaml:4: There is no demonstration at absent\.demo"):
        require_input_files(load_settings(config))
