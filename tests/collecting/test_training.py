import os
import subprocess
import sys
from collections import Counter
from itertools import count
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
import torch

import tiltyard
from tests.collecting.games import LENGTH
from tests.envs.test_workers import alive
from tests.live.conftest import eventually
from tiltyard.acting.weights import Publisher
from tiltyard.collecting import link
from tiltyard.collecting.pool import CollectorPool
from tiltyard.envs.unity.side_channels import RawBytesChannel
from tiltyard.errors import ConfigError, GameError
from tiltyard.experience.messages import PlayedSteps
from tiltyard.learners.learner import Learner
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training.updater import Updater

GAME = "gym:tests.collecting.games:Counting-v0"
PLAYER = Path(sys.executable).with_name("tiltyard-player")
ON_POLICY = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}}


def train(folder, behavior=ON_POLICY, sections=(), **flags):
    game = {"env": GAME, "env_args": [f"folder={folder}"], "num_envs": 4, "collectors": 2}
    flags = game | {"seed": 1, "max_steps": 3_000, "results_dir": folder / "results"} | flags
    return tiltyard.train({"default_settings": behavior, **dict(sections)}, quiet=True, **flags)


@pytest.fixture(autouse=True)
def time_for_a_play_off(monkeypatch):
    monkeypatch.setattr("tiltyard.training.loop.play_off_seconds", lambda _: 30)


@pytest.fixture
def received(monkeypatch):
    """The steps that learners are sent."""
    messages, receive = [], Learner.receive

    def spy(learner, message):
        messages.extend([message] if isinstance(message, PlayedSteps) else [])
        receive(learner, message)

    monkeypatch.setattr(Learner, "receive", spy)
    return messages


def checkpoint(result):
    (behavior,) = result.behaviors.values()
    return read_checkpoint(result.folder / behavior.name / "checkpoint.pt")


def test_each_step_arrives_once_and_in_order_although_collectors_fail(
    tmp_path, received, log, monkeypatch
):
    faults = ["hang", "exit"]

    def fail_in_turn(summary):
        if faults and log.text.count("Restarting it") == 2 - len(faults):
            (tmp_path / f"{faults.pop()}.fault").touch()
        has_all_back = len(set(received[-1].steps.agent_id >> 32)) == 2
        return not (log.text.count("Restarting it") == 2 and has_all_back)

    monkeypatch.setattr(link, "_patience", lambda share: 2)
    options = {"callback": fail_in_turn, "max_steps": 10**6, "restarts_rate_limit_n": -1}
    level = {"environment_parameters": {"level": 5}}
    result = train(tmp_path, ON_POLICY | {"summary_freq": 200}, level, **options)
    assert "exited with code 200" in log.text
    assert "timed out" in log.text
    assert not alive(tmp_path)

    latest, taken = {}, Counter()
    for steps, slots, acted, _, actions, _ in received:
        for row, (episode, time, action, level) in enumerate(steps.observations[0].tolist()):
            assert level == 5
            if acted[row]:
                assert latest[slots[row]] == (episode, time - 1, action)
                assert (time == LENGTH) == (row < steps.ended)
                taken[episode, time] += 1
            if row >= steps.ended:
                latest[slots[row]] = episode, time, actions.discrete[row - steps.ended, 0]
    assert taken.total() == result.behaviors["Counting-v0"].steps
    assert len(taken) > 0.99 * taken.total()  # two episodes may draw the same number


def test_it_learns_with_memory_and_a_seeded_run_repeats(tmp_path, received):
    memory = {"memory": {"cell": "min_gru", "memory_size": 8, "sequence_length": 8}}
    until = {"behavior": "Counting-v0", "measure": "progress", "threshold": 0.3}
    reset = {"name": "A", "value": 0, "completion_criteria": until | {"require_reset": True}}
    lessons = {"level": {"curriculum": [reset, {"name": "B", "value": 1}]}}
    behavior = ON_POLICY | {"network_settings": memory}
    sections = {"environment_parameters": lessons}
    first, second = (train(tmp_path, behavior, sections, run_id=name) for name in "ab")
    assert first.behaviors["Counting-v0"].mean_reward > 0.8 * LENGTH  # a third, at random
    for ours, theirs in zip(received, received[len(received) // 2 :], strict=False):
        np.testing.assert_array_equal(ours.steps.observations, theirs.steps.observations)
        np.testing.assert_array_equal(ours.memory, theirs.memory)
        assert (np.abs(ours.memory).sum(axis=1) > 0).tolist() == ours.acted.tolist()
    weights = (checkpoint(each).parts["optimizer"]["square"] for each in (first, second))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_steps_played_ahead_pass_no_later_lesson_and_weights_go_out_at_once(
    tmp_path, received, monkeypatch
):
    updated, published = [], []  # as on a GPU, where an update is left to finish by itself
    monkeypatch.setattr(Updater, "_after_updates", lambda _: updated.append(len(received)))
    monkeypatch.setattr(Publisher, "on_new_parameters", lambda _: published.append(len(received)))
    until = {"behavior": "Counting-v0", "threshold": -1, "min_lesson_length": 10}
    lessons = [{"name": f"L{n}", "value": n, "completion_criteria": until} for n in range(3)]
    sections = {
        "environment_parameters": {"level": {"curriculum": [*lessons, {"name": "End", "value": 3}]}}
    }
    ppo = {"trainer_type": "ppo", "hyperparameters": {"batch_size": 256, "buffer_size": 512}}
    train(tmp_path, ppo, sections, collectors=1)

    levels = Counter(
        x for each in received for x in each.steps.observations[0][: each.steps.ended, 3]
    )
    assert min(levels[level] for level in range(4)) > 512 / LENGTH / 2
    assert len(updated) > 3
    assert published == updated


def test_the_best_weights_are_those_that_played_and_collectors_hold_the_play_off(
    tmp_path, received, monkeypatch
):
    def update(learner, batch, step):
        """Each version has its number for a bias. Only the fifth takes the action that pays."""
        result, version = learn(learner, batch, step), next(versions)
        learner.actor.logits.weight.detach().zero_()
        learner.actor.logits.bias.detach()[:] = torch.tensor([version, 30, 60 * (version == 5)])
        return result

    learn, send, versions, answers = Learner.update, CollectorPool.send, count(1), []
    monkeypatch.setattr(Learner, "update", update)
    monkeypatch.setattr(CollectorPool, "send", lambda *x: answers.append(send(*x)))
    ppo = {"trainer_type": "ppo", "hyperparameters": {"batch_size": 256, "buffer_size": 256}}
    ppo |= {"summary_freq": 100, "objective": {"episodes": 20}}
    ppo |= {"network_settings": {"normalize": True}}  # so that it starts at random
    result = train(tmp_path, ppo, collectors=1)

    for each in received:
        if each.actions and each.version:
            logits = each.actions.distribution
            np.testing.assert_allclose(logits[:, 1] - logits[:, 0], 30 - each.version, atol=1e-3)
    best = read_checkpoint(result.folder / "Counting-v0" / "Counting-v0-best.pt")
    assert best.parts["actor"]["logits.bias"][0] == 5
    assert result.behaviors["Counting-v0"].score == LENGTH
    assert len(answers) == 1  # the run's first tick


def test_a_build_plays_itself_through_lessons_and_a_resume(tmp_path, received, log):
    until = {"behavior": "Duel", "measure": "progress", "threshold": 0.5, "require_reset": True}
    lessons = [{"name": "A", "value": 0, "completion_criteria": until}, {"name": "B", "value": 1}]
    sections = {"environment_parameters": {"stage": {"curriculum": lessons}}}
    build = {"env": PLAYER, "env_args": ["game:duel", "agents=32"], "num_envs": 3}
    result = train(tmp_path, sections=sections, max_steps=20_000, send_analytics=True, **build)
    progress = checkpoint(result).progress
    assert progress["run"]["curriculum"]["lessons"] == {"stage": 1}
    assert progress["unity_package"]
    assert progress["judge"]["verdict"]
    assert progress["self_play"]["rating"]["elo"] != 1_200
    assert {each for x in received for each in x.steps.agent_id >> 32} == {0, 1, 2}

    flags = {"results_dir": tmp_path / "results", "max_steps": 22_000, "quiet": True}
    assert checkpoint(tiltyard.train(resume=True, **flags)).step > 22_000
    assert "Restarting" not in log.text


def test_without_restarts_a_fault_ends_the_run_with_its_traceback(tmp_path, capfd):
    (tmp_path / "raise.fault").touch()
    with pytest.raises(GameError, match="--collectors 0"):
        train(tmp_path, max_lifetime_restarts=0, collectors=1)
    assert "IndexError" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"env_workers": 2}, "only one of the two"),
        ({"env": None, "num_envs": 1}, "only one Editor"),
        ({"side_channels": [RawBytesChannel(uuid4())]}, "Only Unity games have side channels"),
        ({"env": lambda: None}, "a Python object"),
        ({"behavior": {"trainer_type": "ppo", "self_play": {}}}, "self_play under ppo"),
        ({"env": "gym:CartPol-v1", "env_args": [], "collectors": 1}, "Did you mean 'CartPole-v1'"),
    ],
)
def test_what_cannot_be_collected_is_explained(tmp_path, changes, reason):
    with pytest.raises(ConfigError, match=reason):
        train(tmp_path, **changes)


def test_not_even_a_hung_collector_outlives_a_killed_trainer(tmp_path, pytestconfig):
    (fault := tmp_path / "hang.fault").touch()
    words = "train", f"--env={GAME}", f"--results-dir={tmp_path}", "--collectors=1"
    command = [sys.executable, "-m", "tiltyard", *words, "--env-args", f"folder={tmp_path}"]
    options = {"cwd": pytestconfig.rootpath, "env": os.environ, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **options) as trainer:
        try:
            eventually(lambda: not fault.exists() and alive(tmp_path), seconds=60)
        finally:
            trainer.kill()
    eventually(lambda: not alive(tmp_path), seconds=30)
