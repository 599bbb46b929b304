import numpy as np
import pytest

from tiltyard.diagnosis.recall import Recall

AGENTS, EPISODES, LENGTH = 8, 80, 10


def share_for(pay):
    """`pay` is given [agents, time, values] of observations, and as many actions."""
    random, recall = np.random.default_rng(0), Recall()
    for _ in range(EPISODES):
        seen = random.normal(size=(AGENTS, LENGTH + 1, 5)).astype("f4")
        seen[:, :, 0] = 0
        seen[:, 0, 0] = random.choice([-1, 1], AGENTS)  # a cue
        actions = random.choice(np.float32([-1, 1]), (AGENTS, LENGTH + 1))
        for time in range(LENGTH + 1):
            flags = np.full(AGENTS, time > 0), np.full(AGENTS, time == LENGTH)
            paid = pay(seen[:, : time + 1], actions[:, :time]) if time else np.zeros(AGENTS)
            recall.add(np.arange(AGENTS), *flags, paid, seen[:, time], actions[:, time, None])
    return recall.share()


def test_a_first_cue_that_decides_the_last_reward_explains_all_of_it():
    def pay(seen, actions):
        return seen[:, 0, 0] * actions[:, -1] * (actions.shape[1] == LENGTH)

    assert share_for(pay) > 0.95


def test_the_share_leaves_out_what_the_present_explains():
    def pay(seen, actions):
        earlier = seen[:, -4, 1] if seen.shape[1] >= 4 else 0
        return (earlier + 3**0.5 * seen[:, -2, 2]) * actions[:, -1]

    assert share_for(pay) == pytest.approx(1 / 4, abs=0.06)


@pytest.mark.parametrize(
    "pay",
    [
        lambda seen, actions: seen[:, -2, 1] * actions[:, -1],
        lambda seen, actions: np.sin(5 * seen[:, -1, 1]) * seen[:, -2, 2],  # no product fits it
        lambda seen, actions: np.ones(AGENTS),
    ],
)
def test_rewards_that_follow_from_the_present_owe_nothing_to_the_past(pay):
    assert share_for(pay) < 0.05
