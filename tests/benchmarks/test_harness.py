import math
import sys
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import torch

from benchmarks.harness.ceiling import answer
from benchmarks.harness.clock import Clock
from benchmarks.harness.footprint import wait_for_peak
from benchmarks.harness.player import Refereed
from benchmarks.harness.ranks import chance_of_ranking_so_high, find_faults
from benchmarks.harness.returns import RecentReturns
from benchmarks.harness.runs import TILTYARD, train
from benchmarks.harness.stand_ins import STAND_INS, open_stand_in
from benchmarks.harness.work import Work, counting_adam, disagreement, read_counted
from benchmarks.harness.workload import Workload, load_workloads
from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import GameClosed, Steps
from tiltyard.envs.local import open_local

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


@pytest.mark.parametrize(
    ("sample", "others", "chance"),
    [
        ([6, 7, 8, 9, 10], [1, 2, 3, 4, 5], 1 / 252),
        ([1, 2, 3, 4, 5], [6, 7, 8, 9, 10], 1),
        # U = 4, the critical value for five and five: 1 + 1 + 2 + 3 + 5 partitions of 0 to 4.
        ([2, 7, 8, 9, 10], [1, 3, 4, 5, 6], 12 / 252),
        ([math.inf, math.inf], [1, math.inf], 3 / 6),
    ],
)
def test_rank_test_gives_known_chances(sample, others, chance):
    assert chance_of_ranking_so_high(sample, others) == pytest.approx(chance)


@pytest.mark.parametrize(
    ("ours", "theirs", "faults"),
    [
        ([2, 7, 8, 9, 10], [1, 3, 4, 5, 6], ["worse"]),
        ([1, 7, 8, 9, 10], [2, 3, 4, 5, 6], []),
        ([1, 2, *[math.inf] * 3], [math.inf] * 5, ["goal not reached"]),
        ([4, 5, 6], [1, 2, 3], ["too few seeds to tell"]),
    ],
)
def test_learning_passes_only_where_it_could_have_failed(ours, theirs, faults):
    assert find_faults(ours, theirs) == faults


def report(ended, agents, rewards, group_rewards=None):
    steps = Steps(ended, np.array(agents), (), np.float32(rewards), np.zeros(len(agents), bool))
    steps.group_reward = None if group_rewards is None else np.float32(group_rewards)
    return steps


def test_every_agent_has_an_equal_share_in_the_mean_return():
    returns = RecentReturns(agents=2, episodes=2)
    returns.add(report(0, [0, 1], [1, 10]))
    returns.add(report(1, [0, 0, 1], [2, 0, 10]))
    assert math.isnan(returns.mean)
    returns.add(report(1, [0, 0, 1], [4, 0, 10]))
    returns.add(report(1, [1, 0, 1], [10, 0, 0], group_rewards=[2, 0, 0]))
    assert returns.mean == (4 + 42) / 2


@pytest.mark.parametrize(("goal", "is_reached"), [(-1, True), (1.5, False)])
def test_the_game_ends_at_its_goal_or_after_its_steps(goal, is_reached):
    clock, corridor = Clock(), open_local("game:corridor", ["agents=4", "length=5"])
    with pytest.raises(GameClosed):
        answer(Refereed(corridor, clock, steps=100, goal=goal, episodes=8), max_steps=1000)
    # Two episodes for each agent, less the answer that starts the clock.
    assert (clock.reached_goal, clock.steps) == (is_reached, 4 * 9 if is_reached else 100)


def test_the_warm_up_is_off_the_clock_but_not_part_of_the_start_up(monkeypatch):
    times = [10, 30, 50, 51, 52]
    monkeypatch.setattr("benchmarks.harness.clock.time", Mock(monotonic=iter(times).__next__))
    clock = Clock(warm_up=7)
    for _ in times:
        clock.count(4)
    assert (clock.first_answer, clock.start, clock.steps, clock.speed) == (10, 50, 8, 4)


@pytest.mark.parametrize("name", STAND_INS)
def test_stand_ins_send_what_they_declare(name):
    with closing(open_stand_in(name, copies=1, seed=1)) as game:
        answer(game, max_steps=2000)
        ((behavior, steps),) = game.receive().steps.items()
    (sensor,), (seen,) = game.specs[behavior].sensors, steps.observations
    assert (seen.shape, seen.dtype) == ((len(steps), *sensor.shape), sensor.dtype)


@pytest.mark.parametrize("kind", ["speed", "overheads", "learning"])
def test_workloads_outlast_their_runs(kind):
    workloads = load_workloads(kind)
    assert workloads
    for workload in workloads.values():
        (behavior,) = load_settings(workload.config).behaviors.values()
        assert behavior.max_steps >= workload.steps, workload.name


def test_only_parameters_that_learn_are_counted(tmp_path):
    used, unused = torch.nn.Linear(3, 2), torch.nn.Linear(5, 5)
    with counting_adam(tmp_path / "work.json"):
        optimizer = torch.optim.Adam([*used.parameters(), *unused.parameters()])
        for _ in range(7):
            used(torch.ones(3)).sum().backward()
            optimizer.step()
    assert read_counted(tmp_path / "work.json") == Work(gradient_steps=7, parameters=8)


@pytest.mark.parametrize(
    ("ours", "peer_has_value_network", "fault"),
    [
        (Work(104, 50, 10), True, None),
        (Work(100, 60, 10), False, None),
        (Work(100, 60, 10), True, "unequal parameters"),
        (Work(94, 50), True, "unequal gradient steps"),
        (Work(106, 50), True, "unequal gradient steps"),
        (Work(0, 50), True, "no updates"),
    ],
)
def test_unequal_work_is_found(ours, peer_has_value_network, fault):
    assert disagreement(ours, Work(100, 50), peer_has_value_network=peer_has_value_network) == fault


FAMILY = """
import os, subprocess, sys, time
shared = b"x" * 100 * 2**20
player = "held = b'x' * 200 * 2**20; print(flush=True); input()"
with subprocess.Popen([sys.executable, "-c", player, "player"], stdin=-1, stdout=-1) as game:
    game.stdout.readline()
    if not os.fork():
        own = b"x" * 50 * 2**20
        time.sleep(3.5)
        os._exit(0)
    os.wait()
    game.communicate(b"\\n")
"""


@linux_only
def test_memory_has_workers_but_not_players_and_shared_pages_once():
    family = psutil.Popen([sys.executable, "-c", FAMILY])
    assert 150 < wait_for_peak(family, leaving_out="player") / 2**20 < 200


@linux_only
def test_a_run_is_counted_by_its_player_and_its_optimiser():
    behavior = {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": 20, "buffer_size": 50, "num_epoch": 2},
        "network_settings": {"num_layers": 1, "hidden_units": 8},
    }
    game = ["game:corridor", "agents=4", "length=5"]
    run = train(TILTYARD, Workload("", "", game, 200, {"behaviors": {"Corridor": behavior}}), 1)
    # Updates at 60, 120 and 180 steps, of 2 epochs and 3 batches. The networks are 4-8-2 and 4-8-1.
    assert (run.steps, run.work) == (200, Work(3 * 2 * 3, (40 + 18) + (40 + 9)))
