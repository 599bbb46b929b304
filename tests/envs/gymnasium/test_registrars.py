import sys

import gymnasium
import pytest

from tiltyard.envs.local import open_local
from tiltyard.errors import TiltyardError

GAMES = """
from gymnasium import register
from gymnasium.envs.classic_control import CartPoleEnv

def register_envs():
    register("Arcade/Pole-v0", CartPoleEnv)

def plain():
    register("Pole-v0", CartPoleEnv)

def register_level(number):
    raise AssertionError

def picky(token, level):
    raise ValueError(f"{token} is not valid for {level}")

register("Picky-v0", picky)
"""


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    (tmp_path / "arcade_games.py").write_text(GAMES)
    monkeypatch.syspath_prepend(tmp_path)
    before = set(gymnasium.registry)
    yield
    sys.modules.pop("arcade_games", None)
    for env_id in set(gymnasium.registry) - before:
        del gymnasium.registry[env_id]


def install(folder, *lines, group="gymnasium.envs"):
    (info := folder / "arcade-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: arcade\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines]))


@pytest.mark.parametrize(
    ("group", "line", "env_id"),
    [
        ("gymnasium.envs", "Arcade = arcade_games:register_envs", "Arcade/Pole-v0"),
        ("gymnasium.envs", "Arcade = arcade_games:plain", "Arcade/Pole-v0"),
        ("gymnasium.envs", "__root__ = arcade_games:plain", "Pole-v0"),
        ("gymnasium.envs", "Pole-v3 = arcade_games:CartPoleEnv", "Pole-v3"),
        ("gymnasium.envs.__root__", "arcade = arcade_games:plain", "Pole-v0"),
    ],
)
def test_an_entry_point_registers_the_game_though_another_is_broken(tmp_path, group, line, env_id):
    install(tmp_path, "Broken = no_such_module:register", line, group=group)
    assert list(open_local(f"gym:{env_id}").specs) == [env_id.replace("/", "_")]


def test_a_known_game_loads_no_entry_point(tmp_path):
    install(tmp_path, "Arcade = arcade_games:register_envs")
    open_local("gym:CartPole-v1")
    assert "arcade_games" not in sys.modules


def test_a_modules_function_registers_the_game():
    assert list(open_local("gym:arcade_games:Arcade/Pole-v0").specs) == ["Arcade_Pole-v0"]


def test_a_misspelt_id_is_compared_with_those_that_a_function_registers():
    with pytest.raises(TiltyardError, match=r"Did you mean .?Arcade/Pole-v0"):
        open_local("gym:arcade_games:Arcade/Pol-v0")


@pytest.mark.parametrize("name", ["gym:arcade_games:Picky-v0", "pettingzoo:arcade_games:picky"])
@pytest.mark.parametrize("others", [["level=hard"], []])
def test_errors_name_the_options_without_their_values(name, others):
    pytest.importorskip("pettingzoo")
    with pytest.raises(TiltyardError, match="with the options token") as caught:
        open_local(name, ["token=hunter2", *others])
    assert "hunter2" not in str(caught.value)
