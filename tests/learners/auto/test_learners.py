from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal

import tiltyard
from tests.learners.harness import disturb, make_trainer, play
from tests.networks.shapes import (
    CAMERA,
    CONTINUOUS,
    DISCRETE,
    ENTITIES,
    GOAL,
    HYBRID,
    MEMORY,
    VECTOR,
    observations,
)
from tests.training.experts import record_at_random
from tests.training.synthetic import plain
from tiltyard.acting.export import export, verify
from tiltyard.config.sections.auto import AutoHyperparameters
from tiltyard.learners.auto import distributional as bins
from tiltyard.learners.auto import rules
from tiltyard.learners.auto.actor_critic import States
from tiltyard.learners.auto.joint_loss import joint_loss
from tiltyard.learners.on_policy import PolicyBatch
from tiltyard.learners.rewards.rnd import RND
from tiltyard.learners.rewards.signals import Transitions
from tiltyard.learners.synthetic import SyntheticBatch
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.policies import actor_of
from tiltyard.specs import BehaviorSpec
from tiltyard.training.loop import Loop

ON = {"method": "on_policy", "num_epoch": 2}
GROUP = ON | {"group_credit": True}
OFF = {"method": "off_policy", "buffer_size": 200, "buffer_init_steps": 40, "critic_units": 8}


def auto(own, sensors=(VECTOR,), actions=HYBRID, network=(), **other):
    network = {"normalize": True, "layer_norm": True} | dict(network)
    return make_trainer("auto", sensors, actions, network, hyperparameters=own, **other)


def train(trainer, ticks=40):
    for tick in range(ticks):
        play(trainer, 1, tick)
        trainer.learn_if_due()
    trainer.stop_learning()


@pytest.mark.parametrize(("actions", "gamma"), [(CONTINUOUS, 0.999), (HYBRID, 0.995)])
def test_an_agent_with_many_actions_looks_less_far(actions, gamma):
    """Episodes are taken to last 1,000 steps until one has ended."""
    trainer = auto(ON | {"buffer_size": 8}, actions=actions)
    train(trainer, ticks=4)
    assert trainer.stats.statistics.values()["Policy/Discount"] == pytest.approx(gamma)


def test_the_ratio_is_that_of_the_whole_action():
    trainer = auto(ON)
    disturb(trainer.learner.optimizer)
    made, none = SyntheticBatch(trainer.actor.spec, 32, "cpu"), torch.zeros(32, 0)
    actions, _ = trainer.actor.distribution(made.inputs, made.mask, none)
    old = actions.log_prob(made.continuous, made.discrete).detach() + 0.3 * made.normal(4)
    acted = made.mask, made.continuous, made.discrete
    batch = PolicyBatch(made.inputs, none, *acted, old, made.normal(1), None, beta=0, clip=0.2)
    new = Normal(actions.mean, actions.log_std.exp()).log_prob(batch.continuous).sum(1)
    for branch, choice in zip(actions.branches, batch.discrete.T, strict=True):
        new = new + Categorical(logits=branch).log_prob(choice)
    ratio, advantage = (new - batch.old_log_prob.sum(1)).exp(), batch.advantage[:, 0]
    expected = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
    torch.testing.assert_close(joint_loss(actions, batch)[0], expected)


@pytest.mark.parametrize("lags", [False, True])
def test_steps_of_older_weights_count_by_how_much_likelier_they_now_are(lags, monkeypatch):
    trainer = auto(ON | {"buffer_size": 64}, actions=CONTINUOUS, network={"normalize": False})
    learner, seen = trainer.learner, []
    learner.resources = replace(learner.resources, weights_lag=lags)
    play(trainer, 40, 0)
    acted = Normal(0, trainer.actor.log_std.exp().detach())
    for each in (trainer.actor.mean.bias, trainer.actor.log_std):  # an update since they acted
        each.detach().add_(0.2)
    now = Normal(0.2, trainer.actor.log_std.exp().detach())
    monkeypatch.setattr(learner, "_combined", lambda advantages, _: advantages[:, :1] * 0 + 1)
    monkeypatch.setattr(learner, "learn_from", lambda *given: seen.append(given) or {})
    trainer.learn_if_due()

    rollout, _, _, targets, *_ = seen[0]
    rows = rollout.rows[: rollout.steps]
    noise = rows.continuous - rows.distribution[:, :2]
    start = (now if lags else acted).log_prob(noise)
    torch.testing.assert_close(targets.old_log_prob, start)
    weights = (start - acted.log_prob(noise)).sum(1, keepdim=True).exp()
    torch.testing.assert_close(targets.advantage, weights.clamp(max=2))


@pytest.mark.parametrize(
    ("own", "actions", "passes", "expected"),
    [
        (
            GROUP,
            DISCRETE,
            4,
            [[0, 0, 0, 0], [0, 1, 0, 1], [2, 0, 1, 2], [0, 1, 2, 3], [1, 2, 3, 4]],
        ),
        (GROUP, DISCRETE, 2, [[0, 0], [0, 1], [1, 2]]),
        (
            GROUP,
            DISCRETE,
            6,
            [[0] * 6, [0, 1] * 3, [0, 1, 2] * 2, [2, 3, 0, 1, 2, 3], [3, 4, 1, 2, 3, 4]],
        ),
        (GROUP, HYBRID, 4, [[0] * 4, [1] * 4]),
        (ON, DISCRETE, 4, [[0] * 4, [1] * 4]),
    ],
)
def test_passes_go_over_the_latest_rollouts_in_turn(own, actions, passes, expected, monkeypatch):
    trainer = auto(own | {"num_epoch": passes}, actions=actions)
    play(trainer, 1)
    numbers, passed = {}, []  # the second keeps each rollout alive, and so its id unique
    monkeypatch.setattr(trainer.learner, "learn_from", lambda raw, *_: passed.append(raw) or {})
    for update, rollouts in enumerate(expected):
        play(trainer, 10, 1 + 10 * update)
        trainer.learn_if_due()
        numbers[id(passed[-1])] = update
        assert [numbers[id(each)] for each in passed[-passes:]] == rollouts
    assert len(trainer.learner.recent) == len(set(expected[-1])) - 1, "the oldest is of no more use"


@pytest.mark.parametrize(("size", "kept"), [(512, 4), (4_096, 4), (8_192, 2), (100_000, 1)])
def test_fewer_rollouts_are_kept_as_they_grow(size, kept):
    given = AutoHyperparameters(num_epoch=4)
    assert rules.rollouts_kept(size, BehaviorSpec((CAMERA,), DISCRETE), given) == kept


def test_steps_of_an_older_rollout_count_by_how_much_likelier_they_now_are(monkeypatch):
    trainer = auto(GROUP, actions=DISCRETE, network={"normalize": False})
    learner, seen = trainer.learner, []
    monkeypatch.setattr(learner, "_combined", lambda advantages, _: advantages[:, :1] * 0 + 1)
    monkeypatch.setattr(learner, "learn_from", lambda *given: seen.append(given) or {})
    play(trainer, 11)
    trainer.learn_if_due()
    rows = seen[0][0].rows[: seen[0][0].steps]

    def probabilities():
        branches = trainer.actor(rows.observations, rows.mask, rows.memory)[0].branches
        chosen = [x.gather(1, y[:, None]) for x, y in zip(branches, rows.discrete.T, strict=True)]
        return sum(chosen).exp().detach()

    acted = probabilities()
    disturb(learner.optimizer, 0.5)
    trainer._publish()
    play(trainer, 10, 11)
    trainer.learn_if_due()
    older, newest = (given[3].advantage for given in seen[-2:])
    assert older.min() < 0.8 < 1.2 < older.max()
    torch.testing.assert_close(older, (probabilities() / acted).clamp(max=2))
    assert (newest == 1).all()


def test_each_rollout_has_its_advantages_centred_but_all_share_one_scale(monkeypatch):
    trainer = auto(GROUP | {"exploration": 0}, actions=DISCRETE)
    learner, seen, paid = trainer.learner, [], trainer.learner._paid
    monkeypatch.setattr(learner, "learn_from", lambda *given: seen.append(given) or {})

    def paying_more(*given):
        rollout = paid(*given)
        return rollout._replace(reward=100 * rollout.reward + 100)

    play(trainer, 11)
    trainer.learn_if_due()
    monkeypatch.setattr(learner, "_paid", paying_more)
    play(trainer, 10, 11)
    trainer.learn_if_due()
    older, newest = (given[3].advantage for given in seen[-2:])
    assert [float(older.mean()), float(newest.mean())] == pytest.approx([0, 0], abs=1e-4)
    assert older.std() < newest.std() / 10


def test_a_rollout_that_gave_nan_is_not_learned_from_again(monkeypatch, log):
    trainer = auto(GROUP, actions=DISCRETE, reward_signals={"extrinsic": {}, "rnd": {}})
    train(trainer, 11)
    with monkeypatch.context() as patch:
        patch.setattr(RND, "reward", lambda _, steps: torch.full([len(steps.now)], torch.nan))
        play(trainer, 10, 11)
        trainer.learn_if_due()
    play(trainer, 10, 21)
    trainer.learn_if_due()
    assert (log.text.count("was undone"), trainer.updates) == (1, 2)


def test_off_policy_the_games_costs_count_for_little_while_it_explores(monkeypatch):
    monkeypatch.setattr("tiltyard.learners.auto.off_policy.rarity", lambda _, x: 0 * x[0][:, 0])
    play(trainer := auto(OFF), 20, 0)
    batch, plan = trainer.learner.buffer.sample(8), trainer.learner.planner.plan(0)
    full, cut = (
        trainer.learner._rewards(batch, Transitions.of(batch), plan._replace(exploration=each))[0]
        for each in (0, 1)
    )
    assert full.any()
    torch.testing.assert_close(cut, full / 10)


def test_the_target_leans_to_the_critic_that_expects_less():
    networks = auto(OFF, actions=CONTINUOUS).learner.networks
    for critic, sure_of in zip(networks.targets, (35, 30), strict=True):  # returns of 2 and 1
        critic.heads.bias[sure_of] = 99
    states = States(
        [torch.zeros(1, 5)], torch.ones(1, 0).bool(), torch.ones(1, 2), torch.ones(1, 0)
    )
    target = networks.target(states, torch.tensor([0.3]), torch.tensor([0.5]))
    assert (target @ bins.bin_values("cpu")).item() == pytest.approx(0.3 + 0.5 * 1.25)


@pytest.mark.parametrize(
    ("own", "sensors", "network", "other"),
    [
        (ON, (VECTOR, GOAL), {"memory": MEMORY}, {}),
        (ON | {"shared_critic": True}, (CAMERA, ENTITIES), {}, {"threaded": True}),
        (ON | {"group_credit": True}, (VECTOR,), {"memory": MEMORY}, {}),
        (ON, (VECTOR,), {"memory": MEMORY | {"cell": "min_gru"}}, {}),
        (ON | {"group_credit": True}, (VECTOR,), {"memory": MEMORY | {"cell": "min_gru"}}, {}),
        (OFF, (VECTOR, CAMERA, ENTITIES, GOAL), {}, {"threaded": True}),
    ],
)
@pytest.mark.parametrize("actions", [HYBRID, DISCRETE], ids=["hybrid", "discrete"])
def test_any_network_learns_and_exports(own, sensors, network, other, actions):
    trainer = auto(own, sensors, actions, network, **other)
    before = [each.clone() for each in trainer.actor.parameters()]
    train(trainer, 30)
    assert all((x != y).any() for x, y in zip(before, trainer.actor.parameters(), strict=True))
    verify(export(trainer.actor), trainer.actor)


@pytest.mark.parametrize("own", [ON, OFF], ids=["on", "off"])
def test_reward_signals_and_cloning_learn_beside_it_and_all_is_resumed(own, tmp_path):
    demo = {
        "demo_path": str(record_at_random(tmp_path / "a.demo", BehaviorSpec((VECTOR,), HYBRID)))
    }
    small = {"network_settings": {"hidden_units": 8}}
    signals = {"extrinsic": {}, "curiosity": small, "rnd": small, "gail": small | demo}
    first, second = (auto(own, reward_signals=signals, behavioral_cloning=demo) for _ in range(2))
    train(first)
    saved = first.checkpoint()
    optimizers = [part for name, part in saved.parts.items() if name.endswith("optimizer")]
    assert len(optimizers) >= 5
    assert all(each["steps"] > 0 for each in optimizers)
    second.resume(saved)
    assert plain(second.checkpoint().parts) == plain(saved.parts)


@pytest.mark.parametrize("own", [ON, OFF], ids=["on", "off"])
@pytest.mark.parametrize(("seen", "paid"), [(2**-12, 1), (2**14, 1), (1, 2**-16), (1, 2**16)])
def test_the_scale_of_observations_and_rewards_changes_nothing(own, seen, paid):
    def weights(seen, paid):
        trainer = auto(own | {"learning_rate": 1e-4}, actions=DISCRETE)
        act, start = trainer.act, torch.cat([*map(torch.flatten, trainer.actor.parameters())])
        with torch.no_grad():  # so that it acts alike before its normaliser has started
            trainer.actor.logits.weight.zero_()

        def scaled(steps):
            steps.observations = tuple(each * np.float32(seen) for each in steps.observations)
            steps.reward, steps.group_reward = steps.reward * paid, steps.group_reward * paid
            return act(steps)

        trainer.act = scaled
        train(trainer)
        return (torch.cat([*map(torch.flatten, trainer.actor.parameters())]) - start)[:64]

    plain_run = weights(1, 1)
    assert 0 <= (weights(seen, paid) - plain_run).norm() < 0.02 * plain_run.norm()


def test_new_statistics_alone_do_not_change_the_policy():
    network = {"goal_conditioning_type": "none"}
    trainer = auto(ON | {"num_epoch": 0}, (CAMERA, VECTOR, GOAL), CONTINUOUS, network)
    actor = trainer.actor
    for _, normalizer in actor.normalizers.active:  # wider than the game, and off its centre
        normalizer.set(np.full(len(normalizer.mean), 3.0), np.full(len(normalizer.mean), 9.0), 50)
    seen = [torch.from_numpy(x) for x in observations(actor.spec, 8)]
    empty = torch.zeros(8, 0)
    before = actor(seen, empty.bool(), empty)[0].mean
    train(trainer)
    assert (actor.normalizers[1].mean < 2).all()
    torch.testing.assert_close(
        actor(seen, empty.bool(), empty)[0].mean, before, atol=1e-7, rtol=1e-3
    )


def test_a_policy_does_not_follow_its_critics_errors_where_every_step_pays_alike():
    def moved(reward):
        trainer = auto(ON | {"exploration": 0}, actions=CONTINUOUS)
        act, before = trainer.act, trainer.actor.mean.weight.clone()

        def paying(steps):
            steps.reward[:], steps.group_reward[:], steps.terminated[:] = reward(steps), 0, False
            return act(steps)

        trainer.act = paying
        trainer.learner.critic.network.heads.weight.detach().normal_()
        train(trainer)
        return not trainer.actor.mean.weight.equal(before)

    assert moved(lambda steps: steps.reward)
    assert not moved(lambda steps: 0.1)


def test_each_step_is_in_one_rollout_which_is_that_of_the_next_update():
    trainer, learned = auto(ON), 0
    for tick in range(60):
        play(trainer, 1, tick)
        for batch in trainer.learner.buffer.due():
            learned += batch.steps
            assert learned == trainer.step
    assert learned == 200
    assert trainer.learner.buffer.experience.rows_in_use <= 4 + 2 * (trainer.step - learned)


def test_replayed_steps_follow_one_another_and_end_with_their_episode():
    trainer, follows = auto(OFF | {"buffer_size": 60}), {}
    act, last = trainer.act, {}

    def noting(steps):
        for row, agent in enumerate(steps.agent_id.tolist()):
            here = steps.observations[0][row].tobytes()
            if agent in last:
                follows[last.pop(agent)] = here
            if row >= steps.ended:
                last[agent] = here
        return act(steps)

    trainer.act = noting
    play(trainer, 200)  # so that rows are reused many times
    batch = trainer.learner.buffer.sample(500)
    seen, valid = batch.rows.observations[0].view(4, 500, -1).numpy(), batch.valid.view(3, 500)
    assert 0.5 < valid[2].mean() < valid[0].mean() == 1
    for time, sample in np.ndindex(3, 500):
        now, then = seen[time, sample].tobytes(), seen[time + 1, sample].tobytes()
        assert then == follows.get(now, now)
        assert valid[time, sample] == (now in follows)


def test_a_learned_reward_that_was_once_nan_does_not_spoil_later_updates(monkeypatch, log):
    trainer = auto(OFF, reward_signals={"extrinsic": {}, "rnd": {}})
    train(trainer, 20)
    with monkeypatch.context() as patch:
        patch.setattr(RND, "reward", lambda _, steps: torch.full([len(steps.now)], torch.nan))
        play(trainer, 2, 20)
        trainer.learn_if_due()
    before = trainer.updates
    play(trainer, 2, 22)
    trainer.learn_if_due()
    assert log.text.count("was undone") == 1
    assert trainer.updates > before


class ShortCorridor(gymnasium.Env):
    """Sutton and Barto's example 13.1. All places look alike, and the second swaps the actions."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self._place = 0
        return np.zeros(1, "f4"), {}

    def step(self, action):
        self._place = max(self._place + (1 if bool(action) != (self._place == 1) else -1), 0)
        return np.zeros(1, "f4"), -1.0, self._place == 3, False, {}


def test_a_mix_of_choices_survives_where_it_is_best(tmp_path, monkeypatch):
    """The best takes 11.7 steps, by going right 59% of the time. Its logits tripled take 13.3."""
    monkeypatch.setattr(
        Loop, "_play_off", lambda self, finished: None
    )  # so that these weights are the last
    config = {"default_settings": {"trainer_type": "auto", "hyperparameters": {"num_epoch": 4}}}
    flags = {"num_envs": 16, "max_steps": 20_000, "seed": 1, "results_dir": tmp_path, "quiet": True}
    tiltyard.train(config, env=ShortCorridor, **flags)
    checkpoint = read_checkpoint(next(tmp_path.glob("*/*/checkpoint.pt")))
    actions, _ = actor_of(checkpoint)(
        [torch.zeros(1, 1)], torch.ones(1, 2).bool(), torch.zeros(1, 0)
    )
    assert checkpoint.parts["sharpness"]["factor"] > 2.5
    right = actions.branches[0][0, 1].exp()
    assert (4 - 2 * right) / (right * (1 - right)) < 12.8
