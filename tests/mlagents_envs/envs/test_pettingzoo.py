import numpy as np
import pytest
from gymnasium.error import Error, ResetNeeded
from pettingzoo.test import api_test, parallel_api_test

from mlagents_envs.envs.unity_aec_env import UnityAECEnv
from mlagents_envs.envs.unity_parallel_env import UnityParallelEnv
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel
from tests.envs.unity.scripted import actions_in, agent, floats, step

B = "B?team=0"
FIRST, SECOND, THIRD = (f"{B}?agent_id={each}" for each in (1, 2, 3))
BOTH = step([agent(1), agent(2)])


def brain(continuous, *branches):
    return {
        "action_spec": {"num_continuous_actions": continuous, "discrete_branch_sizes": branches}
    }


def restless_game(actions):
    """Three agents that decide and end at their own paces, and start again at once."""
    choices = sum(actions["action_spec"]["discrete_branch_sizes"])
    for tick in range(150):
        ends = [agent(i, done=True, reward=i) for i in (1, 2, 3) if tick % (i + 4) == 0]
        mask = [choice == tick % 2 for choice in range(choices)]
        decisions = [agent(i, action_mask=mask, reward=1) for i in (1, 2, 3) if tick % i == 0]
        yield step(ends + decisions, brain=actions)


@pytest.mark.filterwarnings("ignore::UserWarning")  # its advice on names and bounds
@pytest.mark.parametrize("actions", [brain(2), brain(0, 3), brain(0, 2, 3), brain(1, 2)])
def test_both_pass_pettingzoos_checks(connect, actions):
    calls = list(restless_game(actions))
    api_test(UnityAECEnv(connect(*calls)[0]), num_cycles=20)
    parallel_api_test(UnityParallelEnv(connect(*calls)[0]), num_cycles=20)


def test_each_agent_plays_one_episode_at_its_own_pace(connect):
    end = agent(1, floats([8]), done=True, reward=3, group_id=1, group_reward=4)
    env, game = connect(
        *(BOTH, BOTH, step([end, agent(1)]), step([agent(1)]), step([agent(2), agent(3)])),
        step([agent(each, done=True, max_step_reached=True) for each in (2, 3)]),
        side_channels=[stats := StatsSideChannel()],
    )
    wrapped = UnityParallelEnv(env)
    assert wrapped.side_channel == {"StatsSideChannel": stats}
    assert list(wrapped.reset()[0]) == wrapped.agents == [FIRST, SECOND]

    seen, rewards, terminations, _, infos = wrapped.step({FIRST: [0.5, -1], SECOND: [1, 0]})
    assert actions_in(game.reply(-1)) == {B: [([0.5, -1], []), ([1, 0], [])]}
    assert (seen[FIRST].tolist(), rewards) == ([8], {FIRST: 3, SECOND: 0})
    assert (terminations, wrapped.agents) == ({FIRST: True, SECOND: False}, [SECOND])
    assert (infos[FIRST]["group_reward"], infos[SECOND]["deciding"]) == (4, False)

    wrapped.step({SECOND: [1, 1]})  # which passes over the step in which only the first decides
    assert actions_in(game.reply(-1)) == {B: [([0, 0], [])]}
    assert (wrapped.agents, wrapped.possible_agents) == ([SECOND, THIRD], [FIRST, SECOND, THIRD])
    assert wrapped.step({})[3] == wrapped.dones == {SECOND: True, THIRD: True}
    with pytest.raises(ResetNeeded):
        wrapped.step({})


def test_turns_go_to_agents_that_have_ended_and_then_to_those_that_decide(connect):
    calls = step([agent(2, reward=1), agent(1, done=True, reward=5)]), step([agent(2, reward=2)])
    wrapped = UnityAECEnv(connect(BOTH, BOTH, *calls, BOTH)[0])
    wrapped.reset()
    turns = []
    for name in wrapped.agent_iter(5):
        _, reward, terminated, *_ = wrapped.last()
        turns.append((name, reward, terminated))
        wrapped.step(None if terminated else [0, 0])
    assert turns == [
        *((FIRST, 0, False), (SECOND, 0, False)),
        *((FIRST, 5, True), (SECOND, 1, False), (SECOND, 2, False)),
    ]


def test_masks_suit_sample_and_are_obeyed_for_agents_without_an_action(connect):
    masked = [agent(each, action_mask=[True, False, True, True, False]) for each in (1, 2)]
    env, game = connect(*[step(masked, brain=brain(1, 2, 3))] * 3)
    wrapped = UnityParallelEnv(env, seed=1)
    _, infos = wrapped.reset()
    action = wrapped.action_space(FIRST).sample(infos[FIRST]["action_mask"])
    for wrong in ({FIRST: ([0], [0, 3])}, {FIRST: ([np.nan], [0, 0])}, {FIRST: None}, {"X": 0}):
        with pytest.raises(Error, match=r"needs a value of Tuple|no agent 'X'"):
            wrapped.step(wrong)
    wrapped.step({FIRST: action})
    assert actions_in(game.reply(-1)) == {B: [(action[0].tolist(), [1, 2]), ([0], [1, 2])]}


@pytest.mark.parametrize("wrapper", [UnityParallelEnv, UnityAECEnv])
def test_an_agent_that_returns_with_a_new_id_keeps_its_name(connect, wrapper):
    later = step([agent(7, floats([7])), agent(2, floats([2]))])
    env, game = connect(BOTH, later, later, step([agent(2)]))
    wrapped = wrapper(env)
    wrapped.reset()
    assert sorted(wrapped.agents) == wrapped.possible_agents == [FIRST, SECOND]
    moves = {FIRST: [1, 1], SECOND: [0, 0]}
    if wrapper is UnityParallelEnv:
        assert wrapped.step(moves)[0][FIRST].tolist() == [7]
    else:
        for _ in moves:
            wrapped.step(moves[wrapped.agent_selection])
    assert actions_in(game.reply(-1)) == {B: [([1, 1], []), ([0, 0], [])]}
    wrapped.reset()
    assert (wrapped.agents, wrapped.possible_agents) == ([SECOND], [FIRST, SECOND])
