import numpy as np
import pytest

from tests.envs.playing import discrete, first_returns, play
from tiltyard.envs.local import open_local
from tiltyard.errors import ConfigError

STAY, TO_WINCH, TO_BOAT = range(3)


def expert(observations, mask):
    is_nearest_to_winch = observations[0][:, 1] > 0
    return discrete(np.where(is_nearest_to_winch, TO_WINCH, TO_BOAT))


def everyone(move):
    return lambda seen, _: discrete([move] * len(seen[0]))


def first_returns_with_group(policy):
    totals, playing = np.zeros(3000), np.ones(3000, bool)
    for steps in play(open_local("game:rescue", ["agents=3000"]), 21, policy):
        np.add.at(
            totals, steps.agent_id, (steps.reward + steps.group_reward) * playing[steps.agent_id]
        )
        playing[steps.agent_id[: steps.ended]] = False
    assert not playing.any()
    return totals


def test_one_volunteer_saves_the_other_two():
    crews = np.sort(first_returns_with_group(expert).reshape(-1, 3))
    assert crews == pytest.approx(np.tile([-0.1, 1, 1], (1000, 1)))


@pytest.mark.parametrize(
    ("policy", "mean", "tolerance"),
    [(None, 0.05, 0.02), (everyone(TO_BOAT), 0, 0), (everyone(TO_WINCH), -0.1, 1e-6)],
    ids=["random", "nobody volunteers", "everybody volunteers"],
)
def test_other_crews_fail(policy, mean, tolerance):
    assert first_returns_with_group(policy).mean() == pytest.approx(mean, abs=tolerance)


def test_the_prize_goes_to_the_group_and_the_cost_to_the_volunteer():
    returns = first_returns(open_local("game:rescue", ["agents=3"]), expert)
    assert sorted(returns) == pytest.approx([-0.1, 0, 0])


def test_the_volunteer_is_silent_until_the_next_episode():
    history = list(play(open_local("game:rescue", ["agents=3"]), 10, expert))
    left = next(tick for tick, steps in enumerate(history) if steps.ended)
    leaving, *between, last = history[left : left + 5]
    volunteer = leaving.agent_id[0]
    assert leaving.terminated.tolist() == [True, False, False]
    assert not leaving.group_reward.any()
    assert all(len(steps) == 2 and volunteer not in steps.agent_id for steps in between)
    assert last.agent_id.tolist() == [*sorted({0, 1, 2} - {volunteer}), 0, 1, 2]
    assert last.terminated.tolist() == [True, True, False, False, False]
    assert last.group_reward.tolist() == [1, 1, 0, 0, 0]


def test_each_crew_is_a_group_and_waiting_truncates():
    *_, steps = play(open_local("game:rescue", ["agents=6"]), 21, everyone(STAY))
    assert (steps.ended, steps.terminated.any()) == (6, False)
    first, second = steps.group_id[[0, 3]]
    assert len({0, first, second}) == 3
    assert steps.group_id.tolist() == ([first] * 3 + [second] * 3) * 2


def test_crews_must_be_whole():
    with pytest.raises(ConfigError, match=r"multiple of 3\. Use agents=33"):
        open_local("game:rescue", ["agents=32"])
