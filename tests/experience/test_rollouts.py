import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.experience.world import LAYOUT, World, scripts
from tiltyard.experience.rollouts import Rollouts


@given(scripts, st.integers(1, 9), st.integers(1, 12))
def test_every_step_is_used_once_beside_its_own_successor(script, horizon, size):
    rollouts = Rollouts(LAYOUT, size, horizon)
    world, used = World(rollouts), []

    def learn():
        for batch in rollouts.due():
            identities = world.check(batch.rows[: batch.steps], batch.rows[batch.successor])
            used.extend(identities)
            for segment in np.split(np.array(identities), np.cumsum(batch.lengths)[:-1]):
                assert 1 <= len(segment) <= horizon
                assert segment[0, 2] % horizon == 0
                assert (np.diff(segment, axis=0) == [0, 0, 1]).all()

    for events in script:
        world.tick(events)
        learn()
    world.tick(["vanish"] * 4)
    rollouts.steps_per_update = 0
    learn()
    assert sorted(used) == sorted(world.taken)
    assert rollouts.experience.rows_in_use == 0
    frames = rollouts.experience._stacks[0].table
    assert frames.free == frames.capacity - 1


def updates(rollouts, ticks):
    world, sizes = World(rollouts), {}
    for tick in range(ticks):
        world.tick(["act", "act", "wait", "wait"])
        for batch in rollouts.due():
            sizes[tick] = batch.steps
    return sizes


def test_an_update_waits_for_whole_segments_that_exceed_the_size():
    # Two agents close 10 steps every 5 ticks. Exactly 20 is not yet more than 20.
    assert updates(Rollouts(LAYOUT, size=20, horizon=5), 32) == {15: 30, 30: 30}


def test_padding_counts_towards_the_size():
    # Each segment of 5 fills two sequences of 4.
    assert updates(Rollouts(LAYOUT, size=20, horizon=5, sequence_length=4), 21) == {10: 20, 20: 20}


def test_the_store_grows_for_open_segments_far_beyond_the_size():
    assert updates(Rollouts(LAYOUT, size=4, horizon=200), 201) == {200: 400}


def test_rows_can_be_sliced_and_indexed():
    rollouts = Rollouts(LAYOUT, size=3, horizon=4)
    world = World(rollouts)
    for _ in range(5):
        world.tick(["act", "wait", "wait", "wait"])
    rows = next(rollouts.due()).rows
    assert rows[1:3].observations[0][:, 2].tolist() == [1, 2]
    assert rows[torch.tensor([4, 0])].reward.tolist() == [4096, 0]
