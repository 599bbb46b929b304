import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from tests.envs.playing import discrete, play
from tiltyard.envs.gymnasium.opening import open_source
from tiltyard.envs.local import open_local
from tiltyard.errors import ConfigError, GameError

SEEN, MOVE = spaces.Box(0, 9, (2,)), spaces.Discrete(3)
FORMS = {
    "tuple": (spaces.Tuple([SEEN] * 2), spaces.Tuple([MOVE] * 2), tuple),
    "list": ([SEEN] * 2, [MOVE] * 2, list),
    "counted": (SEEN, MOVE, list),
    "rows": (spaces.Box(0, 9, (2, 2)), spaces.MultiDiscrete([3, 3]), np.array),
    "dict": (
        spaces.Dict(a_0=SEEN, a_1=SEEN),
        spaces.Dict(a_0=MOVE, a_1=MOVE),
        lambda values: {f"a_{index}": value for index, value in enumerate(values)},
    ),
}


class Pair(gymnasium.Env):
    """Agent i sees (i, step), earns its move, and ends at step i + 1."""

    n_agents = 2

    def __init__(self, form="tuple"):
        self.observation_space, self.action_space, self.pack = FORMS[form]

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.seen(), {}

    def step(self, moves):
        self.t += 1
        moves = [moves.get(x, 0) for x in ("a_0", "a_1")] if isinstance(moves, dict) else moves
        assert len(moves) == 2
        ended = self.pack([self.t == 1, self.t == 2])
        return self.seen(), self.pack(moves), ended, False, {"laps": self.pack([5, 7]), "t": self.t}

    def seen(self):
        return self.pack(np.array([[0, self.t], [1, self.t]], np.float32))


gymnasium.register("PairOfAgents-v0", Pair)


def own_number(seen, _):
    return discrete(seen[0][:, 0] + 1)


@pytest.mark.parametrize("form", FORMS)
def test_each_agent_has_its_own_observation_reward_and_ending(form):
    game = open_local("gym:PairOfAgents-v0", [f"form={form}"])
    assert game.specs["PairOfAgents-v0"].actions.branches == (3,)
    first, second, third = play(game, 3, own_number)
    assert first.observations[0].tolist() == [[0, 0], [1, 0]]
    assert (second.ended, second.agent_id.tolist(), second.reward.tolist()) == (1, [0, 1], [1, 2])
    assert (third.ended, third.agent_id.tolist(), third.reward.tolist()) == (
        1,
        [1, 0, 1],
        [2, 0, 0],
    )
    assert third.terminated.tolist() == [True, False, False]
    assert third.observations[0].tolist() == [[1, 2], [0, 0], [1, 0]]
    assert {each.name: each.value for each in game.receive().stats} == {"laps": 5, "t": 1}


def answering(reward, ended):
    class Game(Pair):
        def step(self, moves):
            return super().step(moves)[0], reward, ended, False, {}

    return Game


def test_one_reward_and_one_ending_mean_one_agent():
    game = open_source(answering(1.0, False), {})
    assert game.specs["Agent"].actions.branches == (3, 3)
    with pytest.raises(ConfigError, match=r"one agent, so leave out team\.agent"):
        open_source(answering(1.0, False), {"team.agent": 1})


@pytest.mark.parametrize(("reward", "ended"), [(4.0, [True, True]), ([4.0, 4.0], True)])
def test_one_value_stands_for_all_agents(reward, ended):
    _, steps = play(open_source(answering(reward, ended), {}), 2)
    assert (steps.ended, steps.reward.tolist()) == (2, [4, 4, 0, 0])


def test_rewards_that_fit_no_agents_are_explained():
    with pytest.raises(GameError, match="several agents"):
        list(play(open_source(answering([1, 2, 3], False), {}), 2))


def test_roles_are_set_as_for_pettingzoo():
    game = open_local("gym:PairOfAgents-v0", ["behavior.agent_1=Other", "team.agent_1=1"], copies=2)
    game.reset()
    teams = {name: steps.team.tolist() for name, steps in game.receive().steps.items()}
    assert teams == {"PairOfAgents-v0": [0, 0], "Other": [1, 1]}


def test_each_agent_gets_its_own_mask_and_joint_moves_are_none(caplog):
    class Masked(Pair):
        def get_valid_actions(self):
            return [(0, 0), (0, 1), (1, 1)]

        def get_avail_actions(self):
            return [[1, 0, 1], [0, 1, 1]]

    (steps,) = play(open_source(Masked, {}), 1)
    assert steps.action_mask.tolist() == [[True, False, True], [False, True, True]]
    assert not caplog.records
