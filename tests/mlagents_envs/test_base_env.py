import logging

import numpy as np

from mlagents_envs import logging_util
from mlagents_envs.base_env import ActionSpec, ActionTuple


def test_an_action_tuple_fills_in_the_missing_kind():
    action = ActionTuple()
    assert action.continuous is action.discrete is None
    action.add_discrete(np.array([[1.0], [2.0]]))
    assert (action.continuous.shape, action.continuous.dtype) == ((2, 0), np.float32)
    assert (action.discrete.tolist(), action.discrete.dtype) == ([[1], [2]], np.int32)
    action.add_continuous(np.ones((2, 3)))
    assert (action.continuous.dtype, action.discrete.shape) == (np.float32, (2, 1))


def test_a_hybrid_spec_is_of_neither_kind():
    specs = [ActionSpec.create_continuous(1), ActionSpec.create_discrete((2,))]
    specs.append(ActionSpec.create_hybrid(1, (2, 3)))
    kinds = [(each.is_continuous(), each.is_discrete()) for each in specs]
    assert kinds == [(True, False), (False, True), (False, False)]
    assert str(specs[2]) == "Continuous: 1, Discrete: (2, 3)"


def test_random_actions_are_upstreams_for_the_same_seed():
    np.random.seed(0)  # noqa: NPY002
    action = ActionSpec(1, (3, 50)).random_action(2)
    assert action.continuous.tolist() == [[0.09762700647115707], [0.4303787350654602]]
    assert action.discrete.tolist() == [[1, 36], [1, 23]]


def test_one_level_applies_to_loggers_made_before_and_after(monkeypatch):
    monkeypatch.setattr(logging_util, "_handler", logging.NullHandler())
    before = logging_util.get_logger("a script")
    try:
        logging_util.set_log_level(logging_util.ERROR)
        loggers = before, logging_util.get_logger("later"), logging.getLogger("mlagents_envs.envs")
        assert [each.getEffectiveLevel() for each in loggers] == [logging.ERROR] * 3
    finally:
        logging_util.set_log_level(logging_util.NOTSET)
