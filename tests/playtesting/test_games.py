import os
from contextlib import closing
from pathlib import Path

import pytest

from tests.envs.unity.processes import python_program
from tests.playtesting.rooms import CORNER, RIGHT, UP, Room
from tiltyard.config.loading import load_settings
from tiltyard.playtesting.games.player_log import PlayerLog, errors_in
from tiltyard.playtesting.games.python_game import PythonGame
from tiltyard.playtesting.games.unity_game import UnityGame

UNITY_LOG = """\
ERROR: Shader Sprites/Default shader is not supported on this GPU
Fallback handler could not load library /Game_Data/MonoBleedingEdge/libgrpc.so
NullReferenceException: Object reference not set to an instance of an object
  at Door.Open () [0x00000] in <4f2a>:0
  at Unity.MLAgents.Agent.AgentStep () [0x00021] in <91be>:0

IOException: the high scores were not found, so there are none
UnityEngine.Debug:LogWarning (object)
Scores:Load () (at Assets/Scores.cs:12)

Room 12 has no exit
UnityEngine.StackTraceUtility:ExtractStackTrace ()
UnityEngine.Debug:LogError (object)
Level:Build (int) (at Assets/Level.cs:40)

(Filename: Assets/Level.cs Line: 40)

ArgumentException: NaN increment passed to AddReward.
  at Unity.MLAgents.Utilities.DebugCheckNanAndInfinity (System.Single value) [0x0001f] in <91be>:0
  at Runner.OnActionReceived (Unity.MLAgents.Actuators.ActionBuffers actions) [0x0] in <4f2a>:0
"""


def test_errors_are_told_from_the_rest_of_a_unity_log():
    assert [(each.kind, each.message) for each in errors_in(UNITY_LOG)] == [
        (
            "game_error",
            "NullReferenceException: Object reference not set to an instance of an object "
            "(in Door.Open).",
        ),
        ("game_error", "Room 12 has no exit (in Level:Build)."),
        (
            "not_finite",
            "ArgumentException: NaN increment passed to AddReward (in Runner.OnActionReceived).",
        ),
    ]


def test_a_log_gives_each_whole_line_once(tmp_path):
    log = PlayerLog(path := tmp_path / "Player.log")
    assert log.new_errors() == []
    path.write_bytes(b"[Error] Room 1 is dark\n[Error] Room 2 is")
    (first,) = log.new_errors()
    path.write_bytes(b"[Error] Room 1 is dark\n[Error] Room 2 is dark\n")
    (second,) = log.new_errors()
    assert (first.message, second.message) == ("Room 1 is dark", "Room 2 is dark")
    assert first.key == second.key


def walk(game, behavior, actions, *, hangs):
    game.start(1)
    for action in actions[:-1]:
        assert not game.step({behavior: [action]}).faults
    game.patience = 0.6 if hangs else 60
    return game.step({behavior: [actions[-1]]})


@pytest.mark.parametrize(
    ("quirk", "words", "place"),
    [("exits", "crashed: it exited with code 7", ""), ("hangs", "hung", "in enter_corner")],
)
def test_a_python_game_starts_again_after_a_crash_or_a_hang(quirk, words, place, tmp_path):
    settings = load_settings(env="python:")
    with closing(PythonGame(settings, lambda: Room(quirk), {}, tmp_path)) as game:
        steps, (fault,) = walk(
            game, "Agent", [[RIGHT]] * CORNER[0] + [[UP]] * CORNER[1], hangs=quirk == "hangs"
        )
        assert steps is None
        assert words in fault.message
        assert place in fault.details
        assert game.start(2).steps["Agent"].observations[0].tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("event", "words"),
    [("error", "NullReferenceException"), ("crash", "exited with code 9"), ("hang", "hung")],
)
def test_what_befalls_a_build_is_a_fault(event, words, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    build = python_program(tmp_path / "game", "-m tests.playtesting.build")
    settings = load_settings(env=str(build), env_args=["--event", event])
    with closing(UnityGame(settings, {}, tmp_path)) as game:
        steps, (fault,) = walk(game, "B", [[1.0, 0.0]] * 2, hangs=event == "hang")
    assert words in fault.message
    assert (steps is not None) == (event == "error")
