from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import (
    FlattenObservation,
    FrameStackObservation,
    TimeLimit,
    TransformObservation,
)
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from tests.envs.playing import play
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.envs.gymnasium.masks import MaskReader
from tiltyard.envs.local import open_local

FORMS = {
    "flags": lambda door: np.arange(4) == door,
    "list": lambda door: [door],
    "logits": lambda door: np.where(np.arange(4) == door, 0, -np.inf),
}


class Doors(gymnasium.Env):
    """Only one door is open, and any other is an error. `where` says how it tells which."""

    action_space = spaces.Discrete(4)

    def __init__(self, where="info", name="action_mask", form="flags", view=(1,)):
        self.where, self.name, self.form = where, name, FORMS[form]
        parts = {"view": spaces.Box(0, 1, view)}
        if where == "observation":
            parts[name] = spaces.Box(-np.inf, 1, (4,))
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.see()

    def step(self, action):
        assert action == self.door
        seen, info = self.see()
        return seen, 0.0, bool(self.np_random.random() < 0.3), False, info

    def see(self):
        self.door = int(self.np_random.integers(4))
        seen, info = {"view": np.zeros(self.observation_space["view"].shape, "f4")}, {}
        holders = {"observation": seen, "info": info, "attribute": vars(self), "method": {}}
        holders[self.where][self.name] = self.form(self.door)
        return seen, info


def doors(where, name, form="flags"):
    members = {name: lambda self: self.form(self.door)} if where == "method" else {}
    return TimeLimit(type("Doors", (Doors,), members)(where, name, form), 5)


def sync(make, mode=AutoresetMode.NEXT_STEP):
    return SyncVectorEnv([make] * 3, autoreset_mode=mode)


HOLDERS = {
    "copies": lambda make: make,
    **{mode.value: partial(sync, mode=mode) for mode in AutoresetMode},
    "listed": lambda make: DictInfoToList(RecordEpisodeStatistics(sync(make))),
    "listed, same step": lambda make: DictInfoToList(sync(make, AutoresetMode.SAME_STEP)),
}


def assert_obeys(source):
    with closing(GymnasiumEnvironment(source)) as env:
        history = list(play(env, 20))
    assert sum(steps.ended for steps in history) > 2
    for steps in history:
        assert len(steps) == steps.ended or (steps.action_mask[steps.ended :].sum(1) == 1).all()


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "way",
    [
        ("info", "action_mask"),
        ("info", "action_masks"),
        ("info", "mask"),
        ("info", "legal_actions", "list"),
        ("info", "avail_actions"),
        ("observation", "action_mask"),
        ("observation", "mask"),
        ("observation", "legal_moves", "logits"),
        ("method", "action_masks"),
        ("method", "valid_action_mask"),
        ("method", "get_legal_actions", "list"),
        ("method", "get_mask"),
        ("attribute", "action_mask"),
        ("attribute", "legal_actions", "list"),
        ("info", "possibleActions", "list"),
    ],
    ids=" ".join,
)
def test_every_usual_mask_is_obeyed(way, holder, caplog):
    assert_obeys(HOLDERS[holder](partial(doors, *way)))
    assert not caplog.messages


@pytest.mark.parametrize("way", [("action_masks",), ("legal_actions", "list")], ids=" ".join)
def test_a_method_is_asked_in_another_process(way):
    assert_obeys(AsyncVectorEnv([partial(doors, "method", *way)], context="spawn"))


def test_a_mask_is_found_inside_a_tuple():
    def make():
        env = doors("observation", "action_mask")
        return TransformObservation(
            env, lambda seen: (seen,), spaces.Tuple([env.observation_space])
        )

    assert_obeys(make)


def test_a_vector_wrapper_may_have_the_method():
    class Masked(gymnasium.vector.VectorWrapper):
        def action_masks(self):
            return np.eye(4)[list(self.env.get_attr("door"))]

    assert_obeys(Masked(sync(partial(doors, "attribute", "unrelated"))))


def test_the_newest_of_stacked_masks_counts():
    assert_obeys(lambda: FrameStackObservation(doors("observation", "action_mask"), 3))


def test_the_search_for_stacked_frames_obeys_masks_too():
    assert_obeys(partial(Doors, view=(6, 7, 2)))


def test_taxi_is_masked_by_its_info_and_its_method_is_left_alone(caplog):
    name = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
    assert not any(steps.action_mask.all() for steps in play(open_local(f"gym:{name}"), 5))
    assert not caplog.messages


@pytest.mark.parametrize("holder", ["copies", "NextStep"])
def test_a_flattened_mask_is_warned_of(holder, caplog):
    source = HOLDERS[holder](lambda: FlattenObservation(doors("observation", "action_mask")))
    GymnasiumEnvironment(source).reset()
    (warning,) = caplog.messages
    assert "flattened or removed the action mask" in warning


def read(space, *infos, methods=None):
    reader = MaskReader(spaces.Discrete(1), space)
    allowed = reader.read([0] * len(infos), infos, [methods or {}] * len(infos))
    return None if allowed is None else ["".join(map(str, row)) for row in allowed.astype(int)]


TWO_AND_THREE = spaces.MultiDiscrete([2, 3])


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        (spaces.Discrete(4), np.int8([[1, 0], [0, 1]]), "1001"),
        (spaces.Discrete(3), [0.0, -1e9, 0.0], "101"),
        (spaces.Discrete(3), [0, -(10**9), 0], "101"),
        (TWO_AND_THREE, [1, 1, 0, 1, 0], "11010"),
        (TWO_AND_THREE, (np.int8([1, 0]), np.int8([0, 1, 0])), "10010"),
        (TWO_AND_THREE, (None, [0, 1, 0]), "11010"),
        (spaces.MultiDiscrete([3, 2, 2]), np.int8([[0, 1, 1], [1, 0, 0], [0, 1, 0]]), "0111001"),
        (spaces.MultiDiscrete([[2], [2]]), (([1, 0],), ([0, 1],)), "1001"),
        (spaces.MultiBinary(2), [True, False, False, True], "1001"),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), "100111"),
        (spaces.MultiBinary(2), [False, True], "1011"),
        (spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(3)]), (None, [0, 1, 0]), "010"),
        (spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(3)]), ([0, 1, 0],), "010"),
        (spaces.Dict(a=spaces.Discrete(2), c=TWO_AND_THREE), {"c": ([0, 1], [1, 0, 0])}, "1101100"),
    ],
)
def test_each_form_of_mask(space, mask, expected):
    assert read(space, {}, {"action_mask": mask}) == ["1" * len(expected), expected]


@pytest.mark.parametrize(
    ("space", "actions", "expected"),
    [
        (spaces.Discrete(2), [0, 1], "11"),
        (spaces.Discrete(2), [False, True], "01"),
        (spaces.Discrete(3), [0, 1, 1], "011"),
        (spaces.Discrete(3), range(3), "111"),
        (spaces.Discrete(3, start=-1), {1, -1}, "101"),
    ],
)
def test_a_list_of_actions_is_told_from_flags(space, actions, expected):
    assert read(space, {"legal_actions": actions}) == [expected]


@pytest.mark.parametrize(
    ("space", "info", "message"),
    [
        (spaces.Discrete(3), {"action_mask": [1, 0]}, "has 2 entries, but Discrete(3) has 3"),
        (spaces.Discrete(2), {"action_mask": ["up", "down"]}, "not numbers"),
        (spaces.Discrete(2), {"legal_moves": [2]}, "not an action of Discrete(2)"),
        (spaces.Discrete(2), {"invalid_action_mask": [1, 0]}, "leaves its meaning open"),
        (spaces.Box(0, 1), {"action_mask": [1]}, "only discrete actions"),
        (TWO_AND_THREE, {"action_mask": np.ones((2, 3))}, "one Discrete(6)"),
        (spaces.Dict(a=spaces.Discrete(2)), {"action_mask": {"b": [1, 0]}}, "its keys, ['b']"),
    ],
)
def test_a_mask_that_cannot_be_used_is_warned_of_once(space, info, message, caplog):
    assert read(space, info, info) is None
    (warning,) = caplog.messages
    assert warning.startswith(f"info[{next(iter(info))!r}] cannot be used as an action mask")
    assert message in warning


def test_a_method_that_fails_gives_way_to_the_next_mask(caplog):
    methods = {"action_mask": lambda state: state}
    assert read(spaces.Discrete(2), {"mask": [1, 0]}, methods=methods) == ["10"]
    assert "env.action_mask cannot be used" in caplog.text


def test_a_count_of_moves_is_no_mask(caplog):
    assert read(spaces.Discrete(9), {"legal_moves": 3}) is None
    assert not caplog.messages


def test_a_branch_with_no_choice_allows_all(caplog):
    assert read(TWO_AND_THREE, {"action_mask": [0, 0, 1, 0, 0]}) == ["11100"]
    assert "forbids every choice" in caplog.text
