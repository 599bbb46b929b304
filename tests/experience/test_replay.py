from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.experience.world import FRAMES, LAYOUT, SPEC, World, scripts
from tiltyard.config.sections.hyperparameters import SACHyperparameters
from tiltyard.envs.environment import Steps
from tiltyard.errors import RunError
from tiltyard.experience import columns, replay
from tiltyard.experience.columns import DeviceColumn, HostColumn, Placement
from tiltyard.experience.replay import Replay, rows_for
from tiltyard.experience.store import Experience, Layout
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

ALL_ACT = ["act"] * 4


def make(size=100, length=1, placement=None, layout=LAYOUT, **settings):
    settings = SACHyperparameters(**{"buffer_size": size, "batch_size": 8} | settings)
    return Replay(layout, settings, length, placement or Placement(), np.random.default_rng(0))


def sampled(world, buffer, count):
    batch = buffer.sample(count).to(columns.CPU)
    now = batch.valid.nonzero()[:, 0]
    valid = batch.valid.view(-1, count)
    assert valid[0].all()
    assert (valid[1:] <= valid[:-1]).all()  # padding comes last
    return world.check(batch.rows[now], batch.rows[now + count])


class OnTorch(Placement):
    """An accelerator's columns, on the CPU so that their contents can be checked."""

    def column(self, capacity, shape, dtype):
        return DeviceColumn(capacity, shape, dtype, self.device)


@given(scripts, st.integers(1, 5), st.integers(6, 30), st.booleans(), st.booleans())
def test_no_sample_crosses_an_episode_or_an_agent(script, length, size, cramped, on_torch):
    with pytest.MonkeyPatch.context() as patch:
        if cramped:  # so that rows run out, and are reused, all the time
            patch.setattr(replay, "rows_for", lambda size, open_rows: size)
        buffer = make(size, length, OnTorch() if on_torch else None)
    world = World(buffer)
    for events in script:
        world.tick(events)
        assert buffer.steps <= size
        if buffer.steps:
            assert set(sampled(world, buffer, 4)) <= world.taken


@pytest.mark.parametrize("on_disk", [False, True])
def test_the_newest_steps_are_drawn_evenly(tmp_path, on_disk):
    buffer = make(40, placement=Placement(folder=tmp_path if on_disk else None))
    world = World(buffer)
    for _ in range(301):
        world.tick(ALL_ACT)
    counts = Counter(sampled(world, buffer, 4000))
    assert set(counts) == {(agent, 0, time) for agent in range(4) for time in range(290, 300)}
    assert 60 < min(counts.values()) <= max(counts.values()) < 140


def test_a_waiting_row_outlives_any_number_of_evictions():
    buffer = make(10)
    world = World(buffer)
    world.tick(ALL_ACT)
    for _ in range(400):
        world.tick(["wait", "act", "act", "act"])
    world.tick(["truncate", "wait", "wait", "wait"])
    assert (0, 0, 0) in sampled(world, buffer, 200)


def test_frames_are_stored_once():
    buffer = make(1000)
    world = World(buffer)
    for _ in range(50):
        world.tick(ALL_ACT)
    frames = buffer.experience._stacks[0].table
    assert frames.capacity - 1 - frames.free == 4 * (50 + 1)  # and one blank for each episode


def test_a_wrong_stack_hint_costs_room_but_not_correctness():
    layout = Layout(BehaviorSpec((FRAMES,), ActionSpec()))
    store, rows = Experience(layout, 1, 4, Placement()), [np.zeros(1, int)]
    noise = np.random.default_rng(0).integers(256, size=(20, 1, *FRAMES.shape), dtype=np.uint8)
    for image in noise:
        steps = Steps(0, np.zeros(1, int), (image,), np.zeros(1, "f4"), np.zeros(1, bool))
        rows.append(store.append(rows[-1], steps, np.zeros((1, 0), "f4"), None)[0])
    assert store.read(np.concatenate(rows[1:])).observations[0].numpy().tobytes() == noise.tobytes()


def test_the_announced_need_is_what_is_allocated():
    stacked = SensorSpec("frames", (4, 84, 84), "uint8", stack=4)
    layout = Layout(BehaviorSpec((stacked, SensorSpec("joints", (7,))), ActionSpec(2, (3,))))
    store = make(100_000, layout=layout).experience
    arrays = [c.array for table in store._tables().values() for c in table._columns.values()]
    arrays += [table._freed.array for table in store._tables().values()]
    need = layout.bytes_for(rows_for(100_000))
    assert need == pytest.approx(sum(array.nbytes for array in arrays), rel=0.002)
    assert 100_000 * 84 * 84 < need < 0.85e9


def count_updates(buffer, ticks):
    world, counts = World(buffer), []
    for _ in range(ticks):
        world.tick(ALL_ACT)
        counts.append(len(list(buffer.due())))
    return counts


def test_updates_follow_steps_per_update_after_the_warm_up():
    # After tick t there are 4t steps. Update u is owed once 4t - 10 > 3u.
    counts = count_updates(make(buffer_init_steps=10, steps_per_update=3), 8)
    assert counts == [0, 0, 0, 0, 1, 2, 1, 1]
    # The first 4 steps are less than a batch, and their updates are let go.
    assert count_updates(make(steps_per_update=0.5), 5) == [0, 0, 8, 8, 8]


def test_waiting_for_the_first_sequences_brings_no_burst():
    assert count_updates(make(length=8, steps_per_update=2), 11) == [0] * 8 + [2, 2, 2]


def test_outgrowing_the_plan_is_reported(monkeypatch, caplog):
    monkeypatch.setattr(replay, "rows_for", lambda size, open_rows: 10)
    count_updates(make(length=8), 6)
    assert "times its planned size" in caplog.text


@pytest.mark.parametrize("length", [1, 3])
def test_a_saved_buffer_comes_back_whole_and_owes_no_updates(tmp_path, length):
    settings = {"size": 60, "length": length, "buffer_init_steps": 60, "steps_per_update": 2}
    buffer = make(**settings)
    world = World(buffer)
    for tick in range(40):
        world.tick(["end and restart" if tick % 7 == agent else "act" for agent in range(4)])
    with (tmp_path / "replay.npz").open("wb") as file:
        buffer.save(file)
    loaded = make(**settings, placement=OnTorch())
    loaded.load(tmp_path / "replay.npz")

    world.tick(["vanish"] * 4)
    assert set(sampled(world, loaded, 1000)) == set(sampled(world, buffer, 1000))
    assert list(loaded.due()) == []
    assert count_updates(loaded, 4) == [0, 1, 2, 2]

    smaller = make(**settings | {"size": 12})
    smaller.load(tmp_path / "replay.npz")
    assert 9 <= len(set(sampled(world, smaller, 300))) <= 12


@pytest.mark.parametrize("fault", ["cut off", "flipped", "missing", "other actions"])
def test_a_file_that_cannot_be_used_leaves_the_buffer_empty_and_working(tmp_path, fault):
    buffer, path = make(), tmp_path / "replay.npz"
    count_updates(buffer, 20)
    with path.open("wb") as file:
        buffer.save(file)
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 0xFF * (fault == "flipped")
    path.write_bytes(content[: len(content) // 2] if fault == "cut off" else content)
    if fault == "missing":
        path.unlink()
    bounded = replace(LAYOUT, spec=replace(SPEC, actions=ActionSpec(1, bounds=((0, 1),))))
    loaded = make(layout=bounded if fault == "other actions" else LAYOUT)

    with pytest.raises(RunError, match=r"Cannot use .*replay\.npz"):
        loaded.load(path)
    assert (loaded.steps, loaded.experience.rows_in_use) == (0, 0)
    assert count_updates(loaded, 4) == [0, 0, 4, 4]


def test_every_column_of_a_batch_lives_on_the_buffers_device():
    meta = torch.device("meta")
    layout = Layout(BehaviorSpec((replace(FRAMES, stack=1),), ActionSpec(1, (2,))), 0, 2, 6)
    buffer, previous = make(placement=Placement(meta), layout=layout), np.zeros(2, int)
    for _ in range(3):
        image = np.zeros((2, *FRAMES.shape), np.uint8)
        steps = Steps(0, np.arange(2), (image,), np.ones(2, "f4"), np.zeros(2, bool))
        previous, closed = buffer.experience.append(previous, steps, np.zeros((2, 2), "f4"), None)
        buffer.add(closed, 2)
    rows = buffer.sample(5).rows
    tensors = [*rows.observations, *(getattr(rows, name) for name in layout.columns())]
    assert {tensor.device for tensor in tensors} == {meta}
    assert rows.observations[0].dtype == torch.uint8


def test_a_column_on_disk_is_a_mapping_that_leaves_no_file(tmp_path):
    column = HostColumn(10, (3,), "uint8", tmp_path)
    column.write(np.array([9]), 7)
    column.grow(20)
    assert isinstance(column.array.base, np.memmap)
    assert column.read(np.array([9, 19])).tolist() == [[7] * 3, [0] * 3]
    del column
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_samples_from_a_cuda_buffer_are_what_went_in():
    buffer = make(40, 3, Placement(torch.device("cuda")))
    world = World(buffer)
    for _ in range(50):
        world.tick(ALL_ACT)
    assert buffer.sample(2).rows.reward.is_cuda
    assert set(sampled(world, buffer, 50)) <= world.taken
