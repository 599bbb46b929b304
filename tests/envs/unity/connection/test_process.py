"""Launching, restarting and stopping builds, with a small program in the place of one."""

import socket
import struct
import time
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest

from tests.envs.unity.processes import read_log, wait_for_end
from tiltyard.config.sections.parameters import Uniform
from tiltyard.config.sections.settings import EngineSettings, EnvSettings
from tiltyard.envs.environment import Actions, GameClosed
from tiltyard.envs.unity.connection.process import find_executable
from tiltyard.envs.unity.environment import UnityEnvironment
from tiltyard.envs.unity.protocol import channel_messages, limits
from tiltyard.errors import GameError

SECOND_PLAYER = 1 << 32


@pytest.fixture
def launch(tmp_path, build):
    with ExitStack() as stack:

        def start(*plans, engine=None, **settings):
            settings = EnvSettings(
                env_path=str(build), env_args=["--plan", *plans], num_envs=len(plans), **settings
            )
            env = UnityEnvironment(
                settings, engine or EngineSettings(), seed=10, log_folder=tmp_path
            )
            stack.enter_context(closing(env))
            env.set_parameters({"p": Uniform(seed=3)})
            env.reset()
            return env

        yield start
    wait_for_end(pid for log in tmp_path.glob("*.log") for pid in read_log(log).get("pids", ()))


def play(env, until=lambda tick: False):
    """The ticks up to the one that satisfies `until`."""
    ticks = []
    while not ticks or not until(ticks[-1]):
        ticks.append(env.receive())
        rows = len(ticks[-1].steps["B"])
        env.send({"B": Actions(np.zeros((rows, 2), np.float32), np.zeros((rows, 0), np.int64))})
        time.sleep(0.005)  # lets calls gather, as a policy would
    return ticks


def test_players_differ_in_ids_seeds_and_graphics(launch, tmp_path):
    env = launch("play", "play", engine=EngineSettings(no_graphics_monitor=True))
    tick = play(env, lambda tick: len(tick.steps["B"]) == 4)[-1]
    steps = tick.steps["B"]
    assert dict(zip(steps.agent_id.tolist(), steps.group_id.tolist(), strict=True)) == {
        0: 1,
        1: 0,
        SECOND_PLAYER: SECOND_PLAYER + 1,
        SECOND_PLAYER + 1: 0,
    }
    assert sorted(stat.name for stat in tick.stats) == ["a", "a", "r"]
    env.close()
    logs = [read_log(tmp_path / f"Player-{index}.log") for index in (0, 1)]
    assert [log["seed"] for log in logs] == [10, 11]
    assert ["-nographics" in log["arguments"] for log in logs] == [False, True]
    assert all(log["dismissed"] for log in logs)
    payloads = [
        list(channel_messages.split_frames(bytes.fromhex(log["side"])))[-1][1] for log in logs
    ]
    seeds = [struct.unpack_from("<icii", payload)[-1] for payload in payloads]
    assert seeds[0] == 3
    assert abs(seeds[1] - 3) > 1000


@pytest.mark.parametrize(
    ("plan", "event"),
    [("crash", "exited with code 9"), ("garbage", "cannot be used"), ("quit", "Player 0 quit")],
)
def test_a_lost_player_is_restarted_with_its_settings(launch, tmp_path, caplog, plan, event):
    env = launch(f"{plan},play")
    ticks = play(env, lambda tick: tick.lost_players)
    assert [list(tick.lost_players) for tick in ticks] == [[], [0]]
    assert event in caplog.text
    before, after = (read_log(tmp_path / name) for name in ("Player-0-prev.log", "Player-0.log"))
    assert before["pids"] != after["pids"]
    assert before["side"] == after["side"] != ""


def test_a_slow_player_holds_nobody_up_and_still_times_out(launch, caplog):
    env = launch("play", "hang,play", timeout_wait=6)
    play(env, lambda tick: SECOND_PLAYER in tick.steps["B"].agent_id)
    ticks = play(env, lambda tick: tick.lost_players)
    assert len(ticks) > 5
    assert all(tick.steps["B"].agent_id.tolist() == [0, 1] for tick in ticks)
    assert list(ticks[-1].lost_players) == [1]
    assert "Player 1 failed at a step: it timed out after 6 s" in caplog.text


@pytest.mark.parametrize(
    ("plans", "settings", "error", "message"),
    [
        (["die"], {}, GameError, r"(?s)at launch: it exited with code 7.*no-graphics.*No display"),
        (["absent"], {"timeout_wait": 1}, GameError, "at launch: it timed out.*--timeout-wait"),
        (
            ["idle"],
            {"timeout_wait": 4},
            GameError,
            r"(?s)decision: it timed.*Requester.*0.log.*seed",
        ),
        (["crash"], {}, GameError, r"(?s)at a step: it exited with code 9.*restarts.*0.log.*seed"),
        (["quit"], {"max_lifetime_restarts": 0}, GameClosed, "quit"),
        (["play", "odd"], {}, GameError, "share one policy"),
    ],
)
def test_how_a_run_ends(launch, plans, settings, error, message):
    with pytest.raises(error, match=message):
        play(launch(*plans, **settings))


def test_an_oversized_message_is_named_and_is_no_clean_exit(launch, monkeypatch, caplog):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 10_000)
    with pytest.raises(GameError, match="code 0 after a message that was lost"):
        play(launch("oversized", max_lifetime_restarts=0))
    assert "above the limit" in caplog.text


def test_a_restarted_player_takes_its_fixed_port_again(launch, tmp_path, free_port):
    play(launch("crash,play", base_port=free_port), lambda tick: tick.lost_players)
    assert str(free_port) in read_log(tmp_path / "Player-0.log")["arguments"]


def test_a_build_that_cannot_run_leaves_no_port_and_no_process(launch, build, free_port):
    build.write_bytes(b"\0")
    before = set(psutil.Process().children())
    with pytest.raises(GameError, match=r"Cannot launch|at launch"):
        launch("play", base_port=free_port).receive()
    socket.create_server(("127.0.0.1", free_port)).close()
    assert set(psutil.Process().children()) <= before


def test_a_failed_start_stops_the_players_already_launched(launch, free_port):
    before = set(psutil.Process().children())
    first = launch("absent", base_port=free_port)
    with pytest.raises(GameError, match="Cannot listen"):
        launch("absent", "absent", base_port=free_port - 1)
    first.close()
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("platform", "given", "files"),
    [
        ("linux", "v1.2", ["v1.2.x86_64", "v1.2.x86"]),
        ("linux", "my.app.d/Game.exe", ["my.app.d/Game"]),
        ("darwin", "Game.app", ["Game.app/Contents/MacOS/Game", "Game.app/Contents/MacOS/A"]),
        ("darwin", "Game", ["Game.app/Contents/MacOS/Product"]),
        ("darwin", "New", [f"New.app/Contents/MacOS/{x}" for x in ("Old", ".DS_Store", "._Old")]),
        ("darwin", "New", [f"New.app/Contents/MacOS/{x}" for x in ("game", "Burst.dylib")]),
        ("win32", "Game", ["Game/Zoo.exe", "Game/._Zoo.exe"]),
        ("win32", "Game", ["Game.exe", "Game/Other.exe"]),
        ("win32", "Game", ["Game/Zoo.exe", "Game/UnityCrashHandler64.exe"]),
    ],
)
def test_the_executable_is_found(tmp_path, platform, given, files):
    with pytest.raises(GameError, match="no Unity build"):
        find_executable(tmp_path / given, platform)
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    assert find_executable(tmp_path / given, platform) == tmp_path / files[0]
