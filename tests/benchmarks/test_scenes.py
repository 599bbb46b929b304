import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.harness.suite.judges import in_scene
from benchmarks.harness.suite.scenes import SCENES
from benchmarks.harness.suite.scenes.geometry import Rays, cast, slide
from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import GameEnvironment

UNITY_HALLWAY = Path(__file__).parents[3] / "shared/real-files/models/Hallway.onnx"


def started(name, arenas=2, **options):
    scene = SCENES[name](arenas * len(SCENES[name].teams), np.random.default_rng(0), **options)
    game = GameEnvironment(scene, seed=0)
    game.reset()
    return scene, game


def step(scene, game, choices):
    game.send({scene.behavior: Actions(np.empty((scene.agents, 0), np.float32), choices)})
    return game.receive().steps[scene.behavior]


@pytest.mark.parametrize(
    ("name", "sizes", "branches", "decisions"),
    [
        ("pushblock", [105, 105], (7,), 1000),
        ("hallway", [105, 3], (5,), 500),
        ("pyramids", [56, 56, 56, 4], (5,), 1000),
        ("soccer", [264, 72], (3, 3, 3), 1000),
        ("soccer1v1", [264, 72], (3, 3, 3), 1000),
    ],
)
def test_a_scene_has_unitys_shapes(name, sizes, branches, decisions):
    scene, game = started(name)
    seen = step(scene, game, scene.script()).observations
    assert [(x.shape, x.dtype) for x in seen] == [((scene.agents, n), np.float32) for n in sizes]
    assert [sensor.shape for sensor in scene.spec.sensors] == [(n,) for n in sizes]
    assert (scene.spec.actions.branches, scene.time_limit) == (branches, decisions)


@pytest.mark.parametrize(
    ("name", "reward"), [("pushblock", 4.8), ("hallway", 0.92), ("pyramids", 1.85)]
)
def test_the_script_masters_a_scene_and_random_play_does_not(name, reward):
    scripted = in_scene(SCENES[name], None, episodes=40, scripted=True)
    assert scripted["won"] >= 0.97
    assert scripted["reward"] > reward
    assert in_scene(SCENES[name], None, episodes=20)["won"] < 0.4


@pytest.mark.parametrize("name", ["soccer", "soccer1v1"])
def test_the_soccer_script_beats_random_play_and_is_level_with_itself(name):
    assert in_scene(SCENES[name], None, episodes=20)["reward"] < -0.75
    assert 0.3 < in_scene(SCENES[name], None, episodes=40, scripted=True)["won"] < 0.7


def test_a_goal_pays_the_groups_of_both_teams():
    scene, game = started("soccer", arenas=4)
    decisions = 1
    while not (steps := step(scene, game, scene.script())).ended:
        decisions += 1
    assert steps.team[:4].tolist() == [0, 0, 1, 1]
    assert steps.group_id[0] == steps.group_id[1] != steps.group_id[2] == steps.group_id[3]
    assert sorted(steps.group_reward[:4]) == pytest.approx([-1, -1, *[1 - decisions / 1000] * 2])
    assert not steps.reward.any()


@pytest.mark.skipif(not UNITY_HALLWAY.exists(), reason="needs Unity's model in ../shared")
def test_unitys_own_model_masters_hallway():
    assert in_scene(SCENES["hallway"], UNITY_HALLWAY, episodes=100)["won"] >= 0.98


def test_frames_stack_oldest_first_and_start_empty():
    scene, game = started("hallway")
    first = game.receive().steps["Hallway"].observations[0].reshape(2, 3, -1)
    second = step(scene, game, np.full((2, 1), 3)).observations[0].reshape(2, 3, -1)
    assert not first[:, :2].any()
    assert first[:, 2].any()
    np.testing.assert_array_equal(second[:, :2], first[:, 1:])


def test_rays_report_the_nearest_box_ahead_then_right_then_left():
    rays = Rays(per_side=1, degrees=90, length=10, tags=2)
    boxes, halves = np.array([[8], [5], [-3j], [20j]]), np.full((4, 1), 1 + 1j)
    seen = rays.read(cast(boxes, halves, rays.directions()), np.array([0, 1, 0, 1]))
    np.testing.assert_allclose(
        seen.reshape(3, 4), [[0, 1, 0, 0.4], [1, 0, 0, 0.2], [0, 0, 1, 1]], 1e-6
    )


def test_a_fast_body_slides_along_a_thin_wall():
    move = slide(np.array([[2 + 0j]]), np.array([[0.1 + 9j]]), np.array([5 + 1j]))
    assert move[0] == pytest.approx(1.9 + 1j, abs=0.02)


def test_a_scene_can_be_slowed():
    scene, game = started("pushblock", arenas=20, rate=1000)
    start = time.perf_counter()
    step(scene, game, scene.script())
    assert time.perf_counter() - start >= 0.02
