import pytest
from gymnasium.spaces import Discrete

from tiltyard.envs.pettingzoo.roles import assign_roles
from tiltyard.errors import ConfigError


def roles(names, overrides=None, *, turn_based=False, odd=None):
    spaces = {name: (Discrete(3 if name == odd else 2), Discrete(2)) for name in names}
    found = assign_roles(spaces, overrides or {}, turn_based=turn_based)
    return [(role.behavior, role.team, role.group) for role in found.values()]


@pytest.mark.parametrize(
    ("names", "turn_based", "expected"),
    [
        (["agent_0", "agent_1"], False, [("agent", 0, 1), ("agent", 0, 1)]),
        (["cat_0", "cat_1", "rat_0"], False, [("cat", 0, 1), ("cat", 0, 1), ("rat", 1, 2)]),
        (["player_0", "player_1"], False, [("player", 0, 1), ("player", 1, 2)]),
        (["seat_1", "seat_2"], True, [("seat", 0, 1), ("seat", 1, 2)]),
        (["black_0", "white_0"], True, [("player", 0, 1), ("player", 1, 2)]),
        ([0, 1], False, [("agent", 0, 1), ("agent", 0, 1)]),
        (["../up_0"], False, [("___up", 0, 1)]),
    ],
)
def test_defaults(names, turn_based, expected):
    assert roles(names, turn_based=turn_based) == expected


def test_namesakes_with_different_spaces_get_a_behavior_each():
    assert roles(["bot_0", "bot_1"], odd="bot_1") == [("bot_0", 0, 1), ("bot_1", 0, 1)]


def test_an_agents_own_override_beats_that_of_its_kind():
    overrides = {"team.bot_1": 4, "team.bot": 2, "behavior.bot": "Bot", "group.bot_2": 0}
    found = roles(["bot_0", "bot_1", "bot_2"], overrides)
    assert found == [("Bot", 2, 3), ("Bot", 4, 5), ("Bot", 2, 0)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"teem.cat": 1}, "Did you mean 'team'"),
        ({"team.dog": 1}, "Choose from cat, rat, cat_0, rat_0"),
        ({"team.cat": -1}, "whole number"),
        ({"group.cat": True}, "whole number"),
        ({"behavior.cat": "../x"}, "letters"),
        ({"reward.cat": "team"}, "'own' or 'group'"),
        ({"reward.cat": "group", "group.cat": 0}, "no group to pay"),
        ({"behavior.cat": "rat"}, "different spaces"),
    ],
)
def test_mistakes_are_explained(overrides, message):
    with pytest.raises(ConfigError, match=message):
        roles(["cat_0", "rat_0"], overrides, odd="rat_0")
