import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import OrderEnforcingWrapper

from tests.envs.pettingzoo.games import Ring
from tests.envs.playing import discrete, play
from tiltyard.envs.pettingzoo.environment import PettingZooEnvironment
from tiltyard.errors import GameError

SEEN = {"bot_0": 0, "bot_1": 1}
MASKS = {"bot_0": [1, 0], "bot_1": [0, 1]}
CLEAN = SEEN, dict.fromkeys(SEEN, 0.5), dict.fromkeys(SEEN, True), {}, {}


def scripted(step=CLEAN, reset=(SEEN, {}), **members):
    members = {
        "possible_agents": list(SEEN),
        "agents": list(SEEN),
        "observation_space": lambda self, agent: spaces.Discrete(2),
        "action_space": lambda self, agent: spaces.Discrete(2),
        "reset": lambda self, seed=None, options=None: reset,
        "step": lambda self, actions: step,
    } | members
    return type("Scripted", (ParallelEnv,), members)


def history(game, ticks=2):
    return list(play(PettingZooEnvironment(game), ticks))


@pytest.mark.parametrize(
    "loose",
    [
        {"step": (SEEN, {"bot_0": np.array([0.5]), "bot_1": 0.5}, True, False, None)},
        {"step": [{}, CLEAN[1], {"__all__": True}, None, {"bot_0": None}]},
        {"step": (dict.fromkeys(SEEN), CLEAN[1], {"bot_0": [1], "bot_1": 1}, {}, {})},
        {"reset": ({"bot_0": [0], "bot_1": 1}, None)},
        {"action_space": spaces.Discrete(2)},
        {"observation_space": dict.fromkeys(SEEN, spaces.Discrete(2))},
    ],
)
def test_what_has_one_meaning_is_accepted(loose):
    _, steps = history(scripted(**loose))
    assert steps.observations[0].argmax(1).tolist() == [0, 1, 0, 1]
    assert (steps.reward.tolist(), steps.terminated.tolist()) == ([0.5, 0.5, 0, 0], [1, 1, 0, 0])


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (scripted(reset=SEEN), r"reset\(\) returned \{'bot_0': 0.*must return 2 values"),
        (scripted(reset=({"bot_0": 0}, {})), r"reset\(\) returned.*live agent 'bot_1'"),
        (scripted(step=CLEAN[:4]), r"step\(\) returned.*must return 5 values"),
        (scripted(step=(SEEN, [1, 1], *CLEAN[2:])), r"\[1, 1\] as the rewards"),
        (scripted(step=(SEEN, {0: 1, 1: 1}, *CLEAN[2:])), "under each agent's name"),
        (scripted(step=(SEEN, {"bot_0": None}, *CLEAN[2:])), "None as the reward"),
        (scripted(step=(*CLEAN[:2], [True, False], {}, {})), r"\[True, False\] as terminated"),
        (scripted(agents=None), "no `agents` after reset"),
        (type("Old", (Ring,), {"reset": lambda self: None}), r"reset\(\) failed.*'seed'"),
        (type("Odd", (Ring,), {"deal": lambda self, _: self.infos.clear(), "moves": 0}), "last"),
    ],
)
def test_the_rest_is_named_with_its_method(game, message):
    with pytest.raises(GameError, match=message):
        history(game)


@pytest.mark.parametrize(
    "way",
    [
        {"action_masks": lambda self: MASKS},
        {"action_mask": lambda self, agent: MASKS[agent]},
        {"action_masks": MASKS},
        {"reset": (SEEN, {"action_mask": MASKS})},
        {"reset": (SEEN, {agent: {"legal_moves": [SEEN[agent]]} for agent in SEEN})},
        {
            "reset": ({agent: {"obs": 0, "mask": MASKS[agent]} for agent in SEEN}, {}),
            "observation_space": spaces.Dict(obs=spaces.Discrete(1), mask=spaces.MultiBinary(2)),
        },
    ],
)
def test_each_agent_gets_its_own_mask(way):
    env = PettingZooEnvironment(scripted(**way))
    env.reset()
    assert env.receive().steps["bot"].action_mask.tolist() == [[1, 0], [0, 1]]


def test_a_turn_based_games_method_answers_for_the_one_to_move():
    game = type("Masked", (Ring,), {"action_mask": lambda self: np.arange(2) == self.moves % 2})
    masks = [each.action_mask.tolist() for each in history(lambda: OrderEnforcingWrapper(game()))]
    assert masks == [[[1, 0]], [[0, 1]]]


def test_infos_become_statistics_for_all_and_for_each_behavior():
    game = scripted(step=(*CLEAN[:4], {"bot_0": {"goals": 2}, "bot_1": {"goals": 3}, "time": 9}))
    env = PettingZooEnvironment(game, {"behavior.bot_1": "keeper"})
    env.reset()
    env.send(dict.fromkeys(env.specs, discrete([0])))
    assert sorted(each[:2] for each in env.receive().stats) == [
        *[("bot/goals", 2), ("bot/time", 9), ("goals", 2), ("goals", 3)],
        *[("keeper/goals", 3), ("keeper/time", 9), ("time", 9), ("time", 9)],
    ]


def test_a_board_of_codes_is_scaled():
    boards = dict.fromkeys(SEEN, np.ones((5, 5, 3)))
    space = spaces.Box(0, 255, (5, 5, 3), np.uint8)
    env = PettingZooEnvironment(
        scripted((boards, *CLEAN[1:]), (boards, {}), observation_space=space)
    )
    env.reset()
    assert (env.specs["bot"].sensors[0].scale, env.receive().steps["bot"].ended) == (255, 0)
