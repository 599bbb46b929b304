import json
import os
import socket
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest

from benchmarks.harness.auto import games, judge, races, returns, stopwatch, store
from benchmarks.harness.variants import load_config
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.config.loading import load_settings
from tiltyard.envs.games.catalog import GAMES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


def test_a_run_of_other_code_is_taken_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FOLDER", tmp_path)
    for time, version in enumerate("bca"):
        store.save("run", version, {"made by": version})
        os.utime(tmp_path / "run" / f"{version}.json", (time, time))
    assert store.load("run", "d") is None
    assert store.load("run", "d", any_version=True) == {"made by": "a"}
    assert store.load("run", "b", any_version=True) == {"made by": "b"}
    assert store.load("another", "b", any_version=True) is None


def test_one_poor_seed_fails_only_a_target_for_every_seed():
    assert returns.TARGETS["acrobot-on"].faults([-80, -90, -500]) == ["a seed too low"]
    assert returns.TARGETS["pendulum-on"].faults([-80, -90, -500]) == []
    assert returns.TARGETS["pendulum-on"].faults([-80, -201, -500]) == ["too low"]


def test_every_game_and_scene_is_played_with_no_tuning():
    scenes = {path.stem for path in games.INTEROP.glob("configs/*.yaml")}
    assert games.GAMES.keys() == GAMES.keys() | scenes
    for game in games.GAMES.values():
        example = load_config(game.example)
        assert games.budget(example) > 0
        config = games.without_tuning(example)
        (behavior,) = load_settings(config).every_behavior
        assert behavior.is_open("hyperparameters", "method")
        assert behavior.reward_signals.enabled().keys() == {"extrinsic"}
        assert "network_settings" not in config["default_settings"]


def test_the_stopwatch_stands_still_while_a_model_is_exported_and_judged(monkeypatch):
    clock = Mock(return_value=100)
    monkeypatch.setattr(stopwatch, "time", Mock(monotonic=clock))

    def wait(seconds):
        clock.return_value += seconds

    ours, theirs = socket.socketpair()
    watch = stopwatch.Stopwatch(theirs.detach(), first=20, most_steps=9)
    with ours, ours.makefile() as handed_in:
        ours.sendall(stopwatch.GO_ON.encode())
        assert not watch.is_due(0)
        wait(20)
        assert watch.is_due(1)
        watch.hand_in(1, lambda path: wait(500))
        wait(0.5)
        assert not watch.is_over
        assert not watch.is_due(2)
        assert watch.is_due(9)
        ours.sendall(stopwatch.GO_ON.encode())
        watch.hand_in(9, lambda path: wait(500))
        assert watch.is_over
        assert [json.loads(handed_in.readline())[1:] for _ in range(2)] == [[1, 120], [9, 120.5]]


def test_the_better_rival_counts_and_a_side_that_was_stopped_gives_no_ratio():
    def runs(*seconds):
        return [judge.Finish(each > 0, 0, 0, abs(each), 0) for each in seconds]

    clock = races.CLOCKS["first decision"]
    assert races.times_sooner(runs(2, 4, -1), [runs(90, 80, 70), runs(9, 40, -50)], clock) == 10
    assert races.times_sooner(runs(2, 4, 6), [runs(90), runs(9, -40, -50)], clock) is None
    assert races.times_sooner(runs(2, -1, -1), [runs(90)], clock) is None


def test_a_race_ends_at_the_first_model_that_scores_the_goal(monkeypatch):
    scores = iter([0, 0, 95])
    monkeypatch.setattr(judge, "_score", lambda *_: next(scores))
    workload = replace(races.RACES["ball-race"].workload, steps=100_000)
    finish = judge.run(judge.Entrant("auto", races.AUTO, workload, FrozenPolicy), 1, first=0.05)
    assert (finish.reached_goal, finish.score) == (True, 95)
    assert 0 < finish.steps < 100_000
    assert finish.seconds >= 0.05 * (1 + stopwatch.GROWTH) ** 2


def test_a_runner_gives_up_when_its_time_is_spent(monkeypatch):
    monkeypatch.setattr(judge, "_score", lambda *_: 0)
    workload = replace(races.RACES["ball-race"].workload, steps=100_000)
    entrant = judge.Entrant("auto", races.AUTO, workload, FrozenPolicy)
    finish = judge.run(entrant, 1, first=0.05, most=0)
    assert not finish.reached_goal
    assert finish.steps < 100_000
