"""Every config that Unity ships trains, on random observations of its game's kind."""

from pathlib import Path

import pytest

from tests.training.synthetic import Synthetic, plain, prepare
from tiltyard.config.loading import load_settings
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec


def spec(*shapes, continuous=0, branches=()):
    sensors = tuple(SensorSpec(f"sensor {index}", shape) for index, shape in enumerate(shapes))
    return BehaviorSpec(sensors, ActionSpec(continuous, branches))


BALL = spec((8,), continuous=2)
PYRAMIDS = spec((56,), (56,), (56,), (4,), branches=(5,))
HALLWAY = spec((105,), (3,), branches=(5,))
SOCCER = spec((264,), (72,), branches=(3, 3, 3))
# The shape of each game and, for imitation, a real recording of that shape.
GAMES = {
    "imitation/Crawler": (BALL, "Expert3DBall"),
    "imitation/PushBlock": (PYRAMIDS, "ExpertPyramid"),
    "poca/DungeonEscape": (spec((120,), (1,), branches=(7,)), None),
    "poca/SoccerTwos": (SOCCER, None),
    "poca/StrikersVsGoalie": (SOCCER, None),
    "ppo/3DBall": (BALL, None),
    "ppo/3DBall_randomize": (BALL, None),
    "ppo/Hallway": (HALLWAY, None),
    "ppo/Match3": (spec((5, 8, 9), branches=(127,)), None),
    "ppo/PyramidsRND": (PYRAMIDS, None),
    "ppo/Sorter_curriculum": (spec((20, 23), (10,), (8,), branches=(3, 3, 3)), None),
    "ppo/Visual3DBall": (spec((12, 84, 84), continuous=2), None),
    "ppo/WallJump_curriculum": (spec((210,), (210,), (24,), branches=(3, 3, 3, 2)), None),
    "sac/3DBall": (BALL, None),
    "sac/Hallway": (HALLWAY, None),
    "sac/Pyramids": (PYRAMIDS, "ExpertPyramid"),
}
TEAMS = {"SoccerTwos": [0, 0, 1, 1], "Striker": [0, 0], "Goalie": [1]}


def shorten(behavior, demo):
    """Leaves the networks and features as they are."""
    hyperparameters = behavior["hyperparameters"]
    hyperparameters |= {"batch_size": 64, "buffer_size": 64}
    if "buffer_init_steps" in hyperparameters:
        hyperparameters["buffer_init_steps"] = 0
    behavior["max_steps"] = 150
    if behavior["self_play"]:
        behavior["self_play"] |= {"team_change": 100, "save_steps": 50, "swap_steps": 20}
    for imitation in (behavior["behavioral_cloning"], behavior["reward_signals"].get("gail")):
        if imitation:
            imitation["demo_path"] = str(demo)
    if behavior["behavioral_cloning"]:
        behavior["behavioral_cloning"]["samples_per_update"] = 64


def test_none_is_left_out(shared):
    folder = shared / "real-files" / "configs" / "unity"
    assert {f"{path.parent.name}/{path.stem}" for path in folder.rglob("*.yaml")} == GAMES.keys()


@pytest.mark.parametrize("name", GAMES)
def test_trains(shared, tmp_path, name):
    shape, demo = GAMES[name]
    config = load_settings(shared / "real-files" / "configs" / "unity" / f"{name}.yaml").to_dict()
    for behavior in config["behaviors"].values():
        shorten(behavior, shared / "real-files" / "demos" / f"{demo}.demo")
    environment = Synthetic(dict.fromkeys(config["behaviors"], shape), TEAMS, length=10)
    untrained = prepare(environment, tmp_path, config).setup
    loop = prepare(environment, tmp_path, config)

    assert loop.run().finished
    for behavior, each in loop.trainers.items():
        before = untrained.build_trainer(behavior, environment.specs).actor
        assert each.learner.gradient_steps >= 3
        assert plain(each.actor.body.layers[0].bias) != plain(before.body.layers[0].bias)
        assert (tmp_path / "ppo" / f"{behavior}.onnx").is_file()


@pytest.mark.parametrize(("ours", "theirs"), [("ball", "ppo"), ("ball_sac", "sac")])
def test_the_ball_examples_have_unitys_settings_but_for_their_length(shared, ours, theirs):
    example = Path(__file__).resolve().parents[2] / "examples" / f"{ours}.yaml"
    real = shared / "real-files" / "configs" / "unity" / theirs / "3DBall.yaml"
    first, second = (load_settings(path).behavior("3DBall") for path in (example, real))
    assert first.model_dump(exclude={"max_steps"}) == second.model_dump(exclude={"max_steps"})
