import sys

import pytest
from pettingzoo.test import parallel_api_test

from tiltyard import wrappers
from tiltyard.errors import TiltyardError
from tiltyard.wrappers import UnityParallelEnv

GAMES = "pettingzoo:tests.envs.pettingzoo.games"


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("game", [["game:grid"], [GAMES, "game=echo"]])
def test_it_passes_pettingzoos_check(launch, game):
    parallel_api_test(launch(UnityParallelEnv, *game, seed=0), num_cycles=40)


def test_agents_join_and_end_and_get_their_own_actions(launch, echo):
    game = echo(red_0=[0, 2, True], red_1=[1, 3, False], blue_0=[0, 3, True])
    env = launch(UnityParallelEnv, *game, "reward.blue=group")
    names = ["red_0", "blue_team1_0", "red_1"]
    actions = {
        name: {"continuous": [n / 4, -n / 8], "discrete": [n, n + 1]}
        for n, name in enumerate(names)
    }
    _, infos = env.reset()
    assert env.agents == names[:2]
    assert [(info["team"], info["group"]) for info in infos.values()] == [(0, 1), (1, 2)]
    with pytest.raises(TiltyardError, match="red_0 is deciding"):
        env.step({})

    assert env.step(actions)[1] == {"red_0": 10, "blue_team1_0": 12, "red_1": 0}
    assert env.agents == env.possible_agents == names
    seen, _, terminations, _, _ = env.step(actions)
    assert [seen[name]["echo"].tolist() for name in names] == [
        [0, 0, 0, 1],
        [0.25, -0.125, 1, 2],
        [0.5, -0.25, 2, 3],
    ]
    assert (terminations["red_0"], env.agents) == (True, names[1:])
    _, _, terminations, truncations, _ = env.step(actions)
    assert terminations == {"red_1": False, "blue_team1_0": True}
    assert truncations == {"red_1": True, "blue_team1_0": False}
    assert env.agents == []


def test_agents_that_take_turns_are_told_when(launch):
    env = launch(UnityParallelEnv, GAMES, "game=ring")
    env.reset()
    turns, totals = [], dict.fromkeys(["player_0", "player_team1_0", "player_team2_0"], 0)
    while env.agents:
        _, rewards, _, _, infos = env.step(dict.fromkeys(env.agents, 0))
        turns.append([info["team"] for info in infos.values() if info["deciding"]])
        for name, reward in rewards.items():
            totals[name] += reward
    assert turns == [[1], [2], [0], [2], []]
    assert list(totals.values()) == [2 + 4 + 8 + 16 + 32, 4 + 8, 8 + 16 + 32]


def test_an_agent_that_returns_under_a_new_id_sits_out(launch, echo):
    env = launch(
        UnityParallelEnv, *echo(red_0=[0, 1, True], red_1=[0, 3, True], red_2=[2, 9, True])
    )
    env.reset()
    for _ in range(3):
        env.step({agent: env.action_space(agent).sample() for agent in env.agents})
    assert (env.agents, env.possible_agents) == ([], ["red_0", "red_1"])


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    with pytest.raises(TiltyardError, match="pip install pettingzoo"):
        _ = wrappers.UnityParallelEnv
