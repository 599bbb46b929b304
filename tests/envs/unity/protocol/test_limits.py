"""A game may send anything, for as long as it likes."""

import gc
import itertools
import struct
import tracemalloc
import zlib
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.envs.unity.fake_players import fake_unity, memory_cap, play_a_step
from tests.envs.unity.scripted import READY, agent, floats, hello, step
from tests.envs.unity.test_records import PICTURE, png
from tiltyard.envs.environment import GameClosed, Stat
from tiltyard.envs.unity.player.channels import read_parameters, write_stats
from tiltyard.envs.unity.protocol import channel_messages, limits, wire
from tiltyard.envs.unity.side_channels import FloatPropertiesChannel, IncomingMessage
from tiltyard.errors import GameError

START = (hello(), READY)
PROPERTIES = FloatPropertiesChannel().channel_id.bytes_le
UNITY_FILES = str(Path(limits.__file__).parents[1] / "*")
INT32 = st.sampled_from([-(2**31), -1, 0, 1, 2, 3, 4, 5, 6, 300, 2**31 - 1])


def chunk(kind, data=b""):
    return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))


def header(height, width):
    return chunk(b"IHDR", struct.pack(">II5B", width, height, 8, 2, 0, 0, 0))


def picture(shape, *chunks, **fields):
    data = b"\x89PNG\r\n\x1a\n" + b"".join(chunks) + chunk(b"IEND")
    return {"shape": shape, "compression_type": 1, "compressed_data": data} | fields


def actions(continuous=0, branches=()):
    sizes = {"num_continuous_actions": continuous, "discrete_branch_sizes": branches}
    return {"action_spec": sizes}


def bare_agents(count):
    entry = wire.field(1, b"B?team=0") + wire.field(2, b"\n\0" * count)
    return step([]) + wire.field(2, wire.field(1, wire.field(2, entry)))


BLACK = chunk(b"IDAT", zlib.compress(bytes(2000 * 6001)))
EXCESSES = {
    "limit is 67,108,864 values": lambda: step([agent(0, floats([0], shape=(2**31 - 1,) * 3))]),
    "not supported": lambda: step([agent(0, picture((0, 4, 5), header(4, 5)))]),
    "60,000,000 channels": lambda: step([agent(0, picture((60_000_000, 1, 1), header(1, 1)))]),
    "in 9,000 planes": lambda: step(
        [agent(0, picture((1, 2000, 2000), compressed_channel_mapping=[0] * 9000))]
    ),
    "declares 4x5 but sent 2000x2000": lambda: step(
        [agent(0, picture((3, 4, 5), header(2000, 2000), BLACK))]
    ),
    "is damaged": lambda: step(
        [agent(0, picture((3, 4, 5), header(4, 5), header(2000, 2000), BLACK))]
    ),
    "one step needs 11.2 GiB": lambda: step(
        [agent(0, picture((3, 2000, 2000), header(2000, 2000), BLACK))] * 500
    ),
    "one step needs 3.7 GiB": lambda: step([agent(0)] * 1000, brain=actions(10**6)),
    "limit is 1,048,576": lambda: step([agent(0)], brain=actions(1, [2**31 - 1] * 2)),
    "-1 continuous": lambda: step([agent(0)], brain=actions(-1)),
    "5,000 sensors": lambda: step([agent(0, *[floats([])] * 5000)]),
    "2,000,000 agents": lambda: bare_agents(2_000_000),
    "4,096 behaviors": lambda: step({f"B?team={team}": [] for team in range(5000)}),
}


@pytest.mark.parametrize("complaint", EXCESSES)
def test_excess_is_refused_before_it_takes_memory(complaint):
    with (
        fake_unity([*START, EXCESSES[complaint]()]) as (env, _),
        memory_cap(10 << 20),
        pytest.raises(GameError, match=complaint),
    ):
        env.receive()


@pytest.mark.parametrize(
    ("limit", "value", "call"),
    [
        ("DECODED_BYTES", 20, step({"A": [agent(0)], "B": [agent(1)]})),
        ("SIDE_CHANNEL_MESSAGES", 2, step([agent(0)], side_channel=bytes(60))),
    ],
)
def test_limits_on_a_whole_call(monkeypatch, limit, value, call):
    with fake_unity([*START, call, call]) as (env, _):
        play_a_step(env)
        monkeypatch.setattr(limits, limit, value)
        with pytest.raises(GameError, match=r"one step needs|over 2 side-channel"):
            env.receive()


def test_nothing_grows_with_new_agents_groups_pictures_stats_and_channels(monkeypatch, caplog):
    monkeypatch.setattr(limits, "STAT_NAMES", 20)

    def calls():
        yield from START
        for n in itertools.count(1):
            camera = png(np.resize(np.frombuffer(n.to_bytes(4), "u1"), (3, 2, 2)), (3, 2, 2))
            agents = [agent(n, camera, group_id=n), agent(n - 1, camera, done=True)]
            side = write_stats([Stat("steady", 1), Stat(f"agent {n}", 1)])
            yield step(
                agents, side_channel=side + channel_messages.frame(UUID(int=n).bytes_le, b"")
            )

    def memory_after(steps):
        for _ in range(steps):
            tick = play_a_step(env)
        assert [stat.name for stat in tick.stats] == ["steady"]
        gc.collect()
        ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, UNITY_FILES)])
        return sum(trace.size for trace in ours.traces)

    with fake_unity(calls()) as (env, _), memory_cap(10 << 20):
        before, after = memory_after(50), memory_after(2000)
    # Less than half a pointer for each step, over enough steps to outweigh what caches hold.
    assert 0 < after < before + 4 * 2000
    assert caplog.text.count("Ignoring the statistic") == 1
    assert caplog.text.count("unknown side channel") == 10


def damaged(whole):
    def apply(edits):
        data = bytearray(whole)
        for at, removed, inserted in edits:
            data[at : at + (len(inserted) if removed is None else removed)] = inserted
        return bytes(data)

    edit = st.tuples(
        st.integers(0, len(whole)), st.sampled_from([None, None, 0, 1, 999]), st.binary(max_size=4)
    )
    return st.lists(edit, min_size=1, max_size=3).map(apply)


def play_out(*calls):
    """Whatever is accepted has the shapes that its spec promises."""
    channels = [FloatPropertiesChannel()]
    with fake_unity(calls, side_channels=channels) as (env, _), suppress(GameError, GameClosed):
        while tick := play_a_step(env):
            for name, steps in tick.steps.items():
                shapes = [(len(steps), *sensor.shape) for sensor in env.specs[name].sensors]
                assert [each.shape for each in steps.observations] == shapes


SIDE = write_stats([Stat("a", 1)]) + channel_messages.frame(
    PROPERTIES, struct.pack("<icf", 1, b"k", 1)
)
SEEN = floats([1, 2], name="v"), png(PICTURE[:3, :1, :2], (3, 1, 2))
AGENTS = {
    "B?team=0": [agent(1, *SEEN, done=True), agent(1, *SEEN, action_mask=[True, False])],
    "B?team=1": [agent(2, *SEEN, group_id=1, reward=1)],
}
CALLS = (*START, *[step(AGENTS, brain=actions(1, [2]), side_channel=SIDE)] * 2)


@pytest.mark.parametrize("which", range(len(CALLS)))
@settings(max_examples=150)
@given(data=st.data())
def test_a_damaged_call_is_read_or_refused(which, data):
    play_out(*CALLS[:which], data.draw(damaged(CALLS[which])), *CALLS[which + 1 :])


@settings(max_examples=150)
@given(
    shape=st.lists(INT32, max_size=4) | st.permutations([3, 4, 5]),
    numbers=st.fixed_dictionaries(
        {
            name: st.lists(INT32, max_size=4)
            for name in ("compressed_channel_mapping", "dimension_properties")
        }
    ),
    is_png=st.booleans(),
    brain=st.just(actions(1)) | st.builds(actions, INT32, st.lists(INT32, max_size=2)),
    mask=st.lists(st.booleans(), max_size=3),
)
def test_any_declaration_is_read_or_refused(shape, numbers, is_png, brain, mask):
    seen = png(PICTURE[:3], shape) if is_png else floats(PICTURE[:3], shape=shape)
    play_out(*START, step([agent(0, seen | numbers, action_mask=mask)], brain=brain))


PIXELS = chunk(b"IDAT", zlib.compress(bytes(4 * 16)))
KINDS = b"IHDR IDAT PLTE tRNS zTXt iTXt iCCP gAMA cHRM sRGB pHYs eXIf acTL fcTL fdAT".split()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@settings(max_examples=150)
@given(st.builds(chunk, st.sampled_from(KINDS), st.binary(max_size=30)), st.integers(0, 2))
def test_a_png_with_right_checksums_and_wrong_contents_is_read_or_refused(odd, place):
    chunks = [header(4, 5), PIXELS]
    chunks.insert(place, odd)
    play_out(*START, step([agent(0, picture((3, 4, 5), *chunks))]))


@settings(max_examples=150)
@given(
    damaged(
        SIDE
        + channel_messages.frame(
            channel_messages.PARAMETERS, struct.pack("<ic4i2f", 1, b"p", 1, 1, 2, 2, 0, 1)
        )
    )
)
def test_damaged_side_channels_are_read_or_refused_at_both_ends(data):
    play_out(*START, step([agent(0)], side_channel=data))
    with suppress(GameError):
        assert all(isinstance(name, str) for name in read_parameters(data))


@pytest.mark.parametrize("length", [-1, 5, 2**31 - 1])
@pytest.mark.parametrize("read", [IncomingMessage.read_string, IncomingMessage.read_float32_list])
def test_a_length_that_a_message_cannot_hold(read, length):
    with memory_cap(1 << 20), pytest.raises(GameError, match="middle of a value"):
        read(IncomingMessage(struct.pack("<if", length, 0)))
