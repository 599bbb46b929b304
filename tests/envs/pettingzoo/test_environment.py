import json
import sys

import numpy as np
import pytest

from tests.envs.playing import discrete, play
from tiltyard.config.game_names import is_local
from tiltyard.config.sections.parameters import Uniform
from tiltyard.envs.environment import Actions
from tiltyard.envs.local import open_local
from tiltyard.errors import TiltyardError

GAMES = "pettingzoo:tests.envs.pettingzoo.games"
SPREAD = "pettingzoo:mpe2.simple_spread_v4"


def echo(spans=None, *options, copies=1):
    return open_local(GAMES, ["game=echo", f"spans={json.dumps(spans)}", *options], copies=copies)


def rows(steps):
    """(agent, what became of it, its first observed value, reward)"""
    fates = ["terminated" if each else "truncated" for each in steps.terminated[: steps.ended]]
    fates += ["waits"] * (len(steps) - steps.ended)
    seen = steps.observations[0][:, 0].tolist()
    return list(zip(steps.agent_id.tolist(), fates, seen, steps.reward.tolist(), strict=True))


def test_agents_join_die_and_run_out_of_time():
    env = echo({"red_0": [0, 2, True], "red_1": [1, 3, False]})
    assert [rows(steps) for steps in list(play(env, 4))] == [
        [(0, "waits", 0, 0)],
        [(0, "waits", 1, 10), (1, "waits", 1, 11)],
        [(0, "terminated", 2, 20), (1, "waits", 2, 21)],
        [(1, "truncated", 3, 31), (0, "waits", 0, 0)],
    ]


def test_a_last_observation_survives_the_reset_that_reuses_its_array():
    *_, steps = play(echo({"red_0": [0, 1, True]}), 2)
    assert rows(steps) == [(0, "terminated", 1, 10), (0, "waits", 0, 0)]


def test_each_agent_gets_exactly_its_own_action():
    env = echo({name: [0, 9, True] for name in ("red_0", "blue_0", "red_1")}, copies=2)

    def action_of(ids):
        return np.stack([ids / 8, -ids / 16, ids % 3, (ids + 1) % 4], axis=1)

    env.reset()
    wanted = {name: action_of(steps.agent_id) for name, steps in env.receive().steps.items()}
    env.send({k: Actions(np.float32(v[:, :2]), np.int64(v[:, 2:])) for k, v in wanted.items()})
    red, blue = env.receive().steps.values()
    assert (red.agent_id.tolist(), blue.agent_id.tolist()) == ([0, 2, 3, 5], [1, 4])
    assert (red.team.tolist(), blue.team.tolist()) == ([0] * 4, [1] * 2)
    assert (red.group_id.tolist(), blue.group_id.tolist()) == ([1, 1, 3, 3], [2, 4])
    for steps in (red, blue):
        np.testing.assert_array_equal(steps.observations[1], action_of(steps.agent_id))


def test_masks_come_from_the_info():
    masks = [steps.action_mask[0].tolist() for steps in play(echo(), 2)]
    assert masks == [[0, 1, 1, 1, 1, 1, 1], [1, 0, 1, 1, 1, 1, 1]]


def test_a_shared_reward_can_be_reported_as_the_groups():
    *_, steps = play(echo(None, "reward.red_1=group"), 2)
    assert (steps.reward.tolist(), steps.group_reward.tolist()) == ([10, 0], [0, 11])


def test_parameters_are_drawn_for_each_episode():
    env = echo({"red_0": [0, 1, True]})
    env.set_parameters({"level": Uniform(min_value=5, max_value=6)})
    levels = {float(steps.observations[0][-1, 2]) for steps in play(env, 4)}
    assert len(levels) == 4
    assert all(5 <= level <= 6 for level in levels)


def test_turn_based_rewards_gather_between_an_agents_own_turns():
    assert [rows(steps) for steps in play(open_local(GAMES, ["game=ring"]), 6)] == [
        [(0, "waits", 0, 0)],
        [(1, "waits", 1, 2)],
        [(2, "waits", 2, 2 + 4)],
        [(1, "terminated", 3, 4 + 8), (0, "waits", 3, 2 + 4 + 8)],
        [(2, "waits", 4, 8 + 16)],
        [(0, "truncated", 5, 16 + 32), (2, "truncated", 5, 32), (0, "waits", 0, 0)],
    ]


def test_the_loser_hears_of_it_and_the_mask_is_no_sensor():
    env = open_local(GAMES, ["game=nim", "piles=[5]"])
    assert [sensor.name for sensor in env.specs["player"].sensors] == ["pile"]
    _, _, third, last = play(env, 4, lambda seen, mask: discrete([1 if mask[0, 1] else 0]))
    assert third.action_mask.tolist() == [[True, False, False]]
    assert (last.ended, last.team.tolist(), last.reward.tolist()) == (2, [0, 1, 0], [1, -1, 0])


def test_the_seed_decides_everything_and_copies_differ():
    def trace(seed):
        return [each.observations[0] for each in play(open_local(SPREAD, copies=2, seed=seed), 30)]

    assert is_local(SPREAD)
    first = trace(1)
    np.testing.assert_equal(first, trace(1))
    assert not np.array_equal(first[0], trace(2)[0])
    assert not np.array_equal(first[0][:3], first[0][3:])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pettingzoo:mpe2.simple_spread_v3", [], "Did you mean 'mpe2.simple_spread_v4'"),
        ("pettingzoo:no_such.game", [], "Install what is missing"),
        ("pettingzoo:./game.py", [], "not a module name"),
        ("pettingzoo:mpe2", [], "has no parallel_env"),
        (SPREAD, ["n=2"], "unexpected keyword argument 'n'"),
        (GAMES, ["game=dict"], "ParallelEnv or AECEnv"),
        (GAMES, ["game=echo", 'spans={"late": [1, 2, true]}'], "no live agent"),
    ],
)
def test_mistakes_are_explained(name, options, message):
    with pytest.raises(TiltyardError, match=message):
        open_local(name, options).reset()


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    with pytest.raises(TiltyardError, match="pip install pettingzoo"):
        open_local(SPREAD)
