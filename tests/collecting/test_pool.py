import json
import logging
import threading
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace
from uuid import UUID

import pytest
import torch

from tests.envs.unity.conftest import build  # noqa: F401
from tiltyard.acting.weights import Weights
from tiltyard.collecting.batches import TickBatch
from tiltyard.collecting.opening import open_collectors
from tiltyard.collecting.orders import Report
from tiltyard.collecting.pool import CollectorPool
from tiltyard.collecting.server import Reply
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.parameters import Constant
from tiltyard.envs.environment import PLAYER_SHIFT, Stat, Tick
from tiltyard.envs.random_play import RandomPlay
from tiltyard.envs.unity.protocol.channel_messages import STATS
from tiltyard.envs.unity.side_channels import RawBytesChannel
from tiltyard.envs.workers.process import WorkerLost
from tiltyard.training.start.survey import Survey


class Fake:
    """A collector that reports only once it may, and logs the same line with its first two."""

    def __init__(self):
        self.orders, self.reported, self.may_report, self.step_seconds = [], 0, True, 1e-3
        self.delay = 0  # of the network, as it claims

    def ask(self, orders):
        self.orders += orders
        start = time.perf_counter()
        time.sleep(0.001)
        waited = time.perf_counter() - start - self.delay
        if not self.may_report:
            return Reply([], [], 0, waited)
        steps = self.orders[self.reported].steps
        played = TickBatch({}, [], [Stat("order", self.reported)], {}) if steps else Tick({})
        report = Report(played, None, [], steps, max(steps, 1) * self.step_seconds)
        self.reported += 1
        log = [(logging.WARNING, "It crashed.")] * (self.reported <= 2)
        return Reply([report], log, self.reported, waited)

    def close(self):
        pass


@pytest.fixture
def fakes():
    return [Fake(), Fake()]


@pytest.fixture
def pool(fakes):
    settings = load_settings(env="Build", num_envs=3)
    with closing(CollectorPool(settings, 2, lambda share, _: fakes[share.number], None)) as pool:
        pool.repeats = True
        yield pool


def delegate(pool):
    weights = Weights(0, torch.ones(9), ())
    source = SimpleNamespace(assignment=0, weights=weights, lineup=None, agents=30, lag=1500)
    pool.delegate({"A": source})
    return source


def next_round(pool):
    return next(tick for _ in range(100) if (tick := pool.receive()).stats)


def test_every_player_is_asked_for_as_many_steps(pool, fakes):
    delegate(pool)
    next_round(pool)
    assert [each.orders[0].steps for each in fakes] == [200, 100]  # two players, and one


def test_a_run_that_repeats_waits_for_a_slow_collector_but_holds_up_no_request(pool, fakes):
    fakes[1].may_report = False
    delegate(pool)
    assert not pool.receive().stats
    fakes[1].may_report = True
    assert len(next_round(pool).stats) == 2


def test_on_ray_the_first_tick_waits_for_all_that_have_a_node_and_for_no_others(fakes):
    def start(share, cancelled):
        if share.number == 2:
            cancelled.wait()
            raise WorkerLost("found no room")
        return fakes[share.number]

    fakes[1].may_report = False
    settings = load_settings(env="Build", num_envs=3, ray="auto")
    with closing(CollectorPool(settings, 3, start, None)) as pool:
        pool.reset()
        while not fakes[1].orders:
            time.sleep(0.001)
        threading.Timer(0.1, setattr, [fakes[1], "may_report", True]).start()
        pool.receive()
        assert [each.reported for each in fakes] == [1, 1]


def test_the_survey_is_no_longer_for_more_collectors(pool, fakes):
    pool.reset()
    Survey(load_settings(env="Build")).play(pool, players=2)
    assert 16 <= fakes[0].reported <= 17


def test_the_others_play_on_beside_a_collector_that_is_silent(pool, fakes):
    pool.repeats, fakes[1].may_report = False, False
    delegate(pool)
    assert [next_round(pool).stats for _ in range(20)] == [[Stat("order", n)] for n in range(20)]
    fakes[1].may_report = True
    assert any(Stat("order", 0) in next_round(pool).stats for _ in range(1000))


def test_a_slow_collector_is_asked_for_fewer_steps_so_that_its_weights_are_no_older(pool, fakes):
    pool.repeats, fakes[0].step_seconds = False, 9e-3
    delegate(pool)
    while min(each.reported for each in fakes) < 20:
        next_round(pool)
    assert [each.orders[-1].steps for each in fakes] == [20, 270]  # of 1,500 / 5, in whole ticks


@pytest.mark.parametrize("repeats", [True, False])
def test_a_distant_collector_plays_further_ahead_unless_the_run_must_repeat(pool, fakes, repeats):
    pool.repeats, fakes[1].delay = repeats, 1
    delegate(pool)
    while fakes[1].reported < 20:
        next_round(pool)
    assert (fakes[1].orders[-1].steps > 300) != repeats


@pytest.mark.parametrize("repeats", [True, False])
def test_a_reset_waits_for_open_orders_only_if_the_run_must_repeat(pool, fakes, repeats):
    pool.repeats, fakes[0].may_report = repeats, False
    delegate(pool)
    (timer := threading.Timer(0.3, setattr, (fakes[0], "may_report", True))).start()
    delegate(pool)
    assert fakes[0].reported == 4 * repeats
    timer.cancel()


def test_parameters_are_sent_once_for_each_version(pool, fakes):
    source = delegate(pool)
    for version in 0, 1, 1:
        source.weights = source.weights._replace(version=version)
        next_round(pool)
    pool.play_out()
    sent = [each.weights["A"] for each in fakes[0].orders if each.weights]
    assert [(x.version, len(x.parameters)) for x in sent] == [(0, 9), (0, 0), (1, 9), (1, 0)]


def test_the_games_speed_is_what_the_collectors_measure(pool, fakes):
    fakes[1].step_seconds = 5.0
    pool.reset()
    pool.receive()
    assert pool.clock() == 5


def test_a_message_is_shown_again_when_it_happens_again(pool, log):
    delegate(pool)
    for _ in range(2):
        next_round(pool)
    assert log.text.count("It crashed.") == 2


def test_it_is_behind_until_the_steps_were_played_with_the_new_parameters(pool, fakes):
    delegate(pool)
    next_round(pool)
    pool.set_parameters({"level": Constant(value=1)})
    rounds = 1
    while pool.is_behind:
        next_round(pool)
        rounds += 1
    assert [bool(each.parameters) for each in fakes[0].orders].index(True) == rounds - 1


def test_every_player_has_its_own_seed_and_talks_on_side_channels(build, tmp_path):  # noqa: F811
    plans = ["--plan", "play", "play"]
    settings = load_settings(env=build, env_args=plans, num_envs=2, collectors=2, seed=5)
    (channel := RawBytesChannel(UUID(bytes_le=STATS))).send_raw_data(b"for everyone")
    with ExitStack() as stack:
        game = open_collectors(settings, tmp_path, [channel], stack)
        game.reset()
        (steps,) = next(iter(RandomPlay(game))).steps.values()
    assert (steps.agent_id >> PLAYER_SHIFT).tolist() == [0, 0, 1, 1]
    assert len(channel.get_and_clear_received_messages()) == 4  # two from each
    for player in (0, 1):
        told = json.loads((tmp_path / f"Player-{player}.log").read_text().splitlines()[1])
        assert told["seed"] == 5 + player
        assert b"for everyone" in bytes.fromhex(told["side"])
