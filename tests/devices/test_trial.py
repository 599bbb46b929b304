"""Choosing between the CPU and an accelerator, and what changes on one, with stand-ins for it."""

import os
import re
import subprocess
import sys

import pytest
import torch

from tests.learners.harness import make_trainer, play, poison_next_step
from tests.networks.shapes import CAMERA, ENTITIES, HYBRID, MEMORY, VECTOR, make_actor
from tests.training.synthetic import Synthetic, run, small
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.threads import multiply_adds, threads_for
from tiltyard.learners import device_trial
from tiltyard.learners.device_trial import Trial, better_device, run_trial
from tiltyard.specs import BehaviorSpec, SensorSpec
from tiltyard.training import setup, updater

CPU, GPU = torch.device("cpu"), torch.device("cuda:0")
SPEC = BehaviorSpec((VECTOR, CAMERA, ENTITIES), HYBRID)
SETTINGS = BehaviorSettings(
    hyperparameters={"batch_size": 64}, network_settings={"hidden_units": 8}
)


@pytest.mark.parametrize(
    ("gradient", "seconds", "device", "reason"),
    [
        (1.01, 0.25, GPU, "4.0 times as fast as the CPU"),
        (1.0, 0.8, CPU, "gains too little"),
        (1.0, 4.0, CPU, "gains too little"),
        (1.2, 0.5, CPU, "another result"),
        (torch.nan, 0.5, CPU, "another result"),
    ],
)
def test_the_faster_device_that_is_right_wins(monkeypatch, gradient, seconds, device, reason):
    trials = {CPU: Trial(torch.ones(3), 1.0), GPU: Trial(torch.full([3], gradient), seconds)}
    monkeypatch.setattr(device_trial, "run_trial", lambda device, *_: trials[device])
    chosen, why = better_device(GPU, SPEC, SETTINGS, 4)
    assert chosen == device
    assert reason in why


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a CUDA device that is missing")
def test_a_device_that_does_not_work_leaves_the_cpu():
    chosen, why = better_device(GPU, SPEC, SETTINGS, 4)
    assert (chosen, "failed to make an update" in why) == (CPU, True)


@pytest.mark.parametrize("kind", ["ppo", "sac", "auto"])
@pytest.mark.parametrize("network", [{}, {"memory": MEMORY}])
def test_a_trial_repeats_and_leaves_the_runs_random_numbers_alone(kind, network):
    own = {"trainer_type": kind, "hyperparameters": {"batch_size": 64}}
    settings = BehaviorSettings(**own, network_settings={"hidden_units": 8} | network)
    state = torch.get_rng_state()
    first, second = (run_trial(CPU, SPEC, settings, 3) for _ in range(2))
    assert first.gradient.equal(second.gradient)
    assert first.gradient.norm() > 0
    assert torch.get_rng_state().equal(state)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu():
    assert re.search("times as fast|gains too little", better_device(GPU, SPEC, SETTINGS, 4)[1])


def test_a_resumed_run_keeps_its_device(tmp_path, monkeypatch, log):
    monkeypatch.setattr(setup, "choose_device", lambda *_: GPU)
    monkeypatch.setattr(setup, "better_device", lambda *_: (CPU, "since it won"))
    run(Synthetic(), tmp_path, {"default_settings": small()})
    monkeypatch.setattr(setup, "better_device", lambda *_: pytest.fail("it was tried again"))
    run(Synthetic(), tmp_path, {"default_settings": small()}, resume=True)
    assert "cpu, since it won" in log.text
    assert "cpu, as before" in log.text


@pytest.mark.parametrize(("kind", "network"), [("ppo", {"memory": MEMORY}), ("sac", {})])
def test_checking_an_update_later_changes_nothing(kind, network, monkeypatch):
    def weights():
        trainer = make_trainer(kind, network=network)
        for tick in range(40):
            if tick == 25:
                poison_next_step(monkeypatch)
            play(trainer, 1, tick)
            trainer.learn_if_due()
        trainer.stop_learning()
        return trainer.actor.state_dict(), trainer.updates

    at_once = weights()
    monkeypatch.setattr(updater, "CPU", GPU)
    later = weights()
    assert later[1] > 0
    torch.testing.assert_close(later, at_once, rtol=0, atol=0)


def test_threads_follow_the_work():
    image = make_actor([SensorSpec("x", (3, 20, 20))])
    assert multiply_adds(image) == 256 * 3 * 64 + 32 * 16 * 16 + 32 * 16 + 2 * 16 * 16
    large = make_actor([SensorSpec("x", (100,))], hidden_units=512, num_layers=3)
    assert [threads_for(rows * multiply_adds(large), 8) for rows in (64, 512, 2048)] == [1, 2, 8]


@pytest.mark.parametrize(
    ("given", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")]
)
@pytest.mark.skipif(sys.platform != "linux", reason="reads what GNU OpenMP prints")
def test_torchs_threads_sleep_unless_told_otherwise(tmp_path, given, expected):
    words = "train", "--env=game:ball", "--max-steps=20", f"--results-dir={tmp_path}"
    variables = os.environ | {"OMP_DISPLAY_ENV": "verbose"} | given
    done = subprocess.run(
        [sys.executable, "-m", "tiltyard", *words], env=variables, capture_output=True, text=True
    )
    assert ("GOMP_SPINCOUNT = '0'" in done.stderr) == (expected == "PASSIVE")
    assert f"OMP_WAIT_POLICY = '{expected}'" in done.stderr
