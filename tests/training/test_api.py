import itertools
import signal
import sys
import time
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformObservation

import tiltyard
from tests.training.synthetic import small
from tiltyard.acting.policy import Decision
from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import Steps, Tick
from tiltyard.playback.evaluation import play
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training.interrupts import Interrupts

PLAYER = Path(sys.executable).with_name("tiltyard-player")


def model(folder, run_id, kind="ppo", **flags):
    hyperparameters = {"steps_per_update": 10} if kind == "sac" else {}
    config = {
        "default_settings": small(
            kind, max_steps=600, time_horizon=8, hyperparameters=hyperparameters
        )
    }
    result = tiltyard.train(config, results_dir=str(folder), run_id=run_id, quiet=True, **flags)
    assert result.finished
    (behavior,) = result.behaviors.values()
    return behavior.model.read_bytes()


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("ppo", {"env": PLAYER, "env_args": ["game:ball"]}),
        ("ppo", {"env": "gym:CartPole-v1", "num_envs": 3}),
        ("sac", {"env": "game:ball"}),
    ],
    ids=["unity protocol", "gymnasium", "sac"],
)
def test_a_seeded_run_repeats_exactly(tmp_path, kind, flags):
    first = model(tmp_path, "first", kind, seed=3, **flags)
    assert model(tmp_path, "again", kind, seed=3, **flags) == first
    assert model(tmp_path, "other", kind, seed=4, **flags) != first


def test_a_drawn_seed_is_recorded_so_that_the_run_can_be_repeated(tmp_path):
    first = model(tmp_path, "first", env="game:ball")
    seed = load_settings(tmp_path / "first" / "configuration.yaml").env_settings.seed
    assert model(tmp_path, "again", env="game:ball", seed=seed) == first
    model(tmp_path, "first", env="game:ball", resume=True)
    assert load_settings(tmp_path / "first" / "configuration.yaml").env_settings.seed == seed


def test_ctrl_c_saves_and_then_stops_the_caller_too(tmp_path):
    def interrupt(observation):
        if next(steps) == 50:
            signal.raise_signal(signal.SIGINT)
        return observation

    def make():
        return TransformObservation(gymnasium.make("CartPole-v1"), interrupt, None)

    steps = itertools.count()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        tiltyard.train(env=make, results_dir=tmp_path, quiet=True)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert (tmp_path / "ppo" / "Agent.onnx").is_file()


def test_training_an_object_leaves_the_callers_process_as_it_was(tmp_path, capsys):
    threads, random = torch.get_num_threads(), torch.get_rng_state()
    result = tiltyard.train(
        {"behaviors": {"Pole": small()}},
        env=lambda: gymnasium.make("CartPole-v1"),
        results_dir=tmp_path,
        seed=1,
        quiet=True,
    )
    pole = result.behaviors["Pole"]
    assert (pole.steps, pole.model) == (201, tmp_path / "ppo" / "Pole.onnx")
    assert 8 < pole.mean_reward < 60
    assert capsys.readouterr().out == ""
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), random)


def test_training_leaves_torchs_settings_and_the_warning_filters_as_they_were(tmp_path):
    def state():
        return torch.backends.cudnn.deterministic, torch.get_num_threads(), list(warnings.filters)

    during, before = [], state()
    flags = {"env": "game:ball", "max_steps": 100, "results_dir": tmp_path, "quiet": True}
    tiltyard.train(callback=lambda _: during.append(state()), **flags)
    assert during[0] != before == state()


def test_every_public_name_loads():
    assert all(getattr(tiltyard, name) for name in tiltyard.__all__)
    assert tiltyard.check({"behaviors": {"A": {}}}, seed=3)["env_settings"]["seed"] == 3


def test_playing_does_not_favour_short_episodes():
    class TwoSpeeds:
        """Agent 0 ends an episode worth 0 at every step; agent 1 one worth 1 at every ninth."""

        specs, time = {"Test": None}, 0

        def reset(self):
            pass

        def send(self, actions):
            self.time += 1

        def receive(self):
            ended = [0, 1][: (self.time > 0) * (1 + (self.time % 9 == 0))]
            ids = np.array([*ended, 0, 1])
            is_last = np.arange(len(ids)) < len(ended)
            return Tick({"Test": Steps(len(ended), ids, (), (is_last * ids).astype("f4"), is_last)})

    class Idle:
        memory_size = 0

        def act(self, observations, mask, memory):
            return Decision(None, None, None, memory)

    assert play(TwoSpeeds(), lambda name, spec: Idle(), 3) == {"Test": [0, 0, 1]}


def test_blackjacks_tuple_of_discrete_observations_trains(tmp_path):
    config = {"default_settings": small()}
    result = tiltyard.train(
        config, env="gym:Blackjack-v1", results_dir=str(tmp_path), seed=1, quiet=True
    )
    saved = read_checkpoint(result.folder / "Blackjack-v1" / "checkpoint.pt")
    assert sum(sensor.shape[0] for sensor in saved.spec.sensors) == 32 + 11 + 2
    assert saved.parts["optimizer"]["steps"] > 0


@pytest.mark.parametrize(("lasts", "is_finished"), [(0.05, True), (5, False)])
def test_a_stop_waits_a_moment_for_a_call_to_the_game_and_no_longer(lasts, is_finished):
    interrupts, finished = Interrupts(), False
    with interrupts.installed(), pytest.raises(KeyboardInterrupt):  # noqa: PT012
        with interrupts.after(0.5):
            interrupts.request()
            for _ in range(round(lasts * 100)):
                time.sleep(0.01)
            finished = True
        interrupts.check()
    assert finished == is_finished
