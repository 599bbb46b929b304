import json
from functools import partial
from itertools import count

import numpy as np
import pytest
from PIL import Image, ImageSequence

import tiltyard
from benchmarks.harness.signs import Signs
from tests.playback.test_evaluation import use_game
from tests.training.synthetic import Synthetic
from tiltyard.cli.main import main
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec


def colours(video):
    with Image.open(video) as image:
        return [each.convert("RGB").getpixel((0, 0)) for each in ImageSequence.Iterator(image)]


class Unseeded(Signs):
    seeds = count()

    def reset(self, seed=None, options=None):
        return super().reset(seed=next(self.seeds))


@pytest.mark.parametrize("kind", [Signs, Unseeded])
def test_the_worst_episodes_of_any_copy_are_saved_and_filmed_to_their_ends(tmp_path, capsys, kind):
    game = {"env": partial(kind, luck=20, render_mode="rgb_array"), "num_envs": 3, "seed": 0}
    worst = tiltyard.evaluate("random", **game, episodes=12, worst=3, output=tmp_path).worst
    assert len(worst) == 3
    assert ("does not repeat itself" in capsys.readouterr().out) == (kind is Unseeded)
    for each in worst:
        with np.load(each.file) as saved:
            rewards, seen, chosen = saved["rewards"], saved["obs_0"], saved["discrete"][:, 0]
        is_right = (seen[:-1, 0] > 0) == chosen
        assert (rewards.sum(), len(rewards)) == pytest.approx((each.reward, each.length))
        assert each.ending == ("truncated" if is_right.all() else "terminated")
        luck = 128 + int(each.reward - is_right.sum())
        assert colours(each.video) == [(50 * step, luck, 0) for step in range(each.length + 1)]


def test_they_are_the_lowest_of_those_that_were_scored(tmp_path):
    game = {"env": partial(Signs, luck=20), "num_envs": 3, "seed": 0, "episodes": 8}
    everything, few = (
        tiltyard.evaluate("random", **game, worst=n, output=tmp_path) for n in (99, 2)
    )
    rewards = [each.reward for each in everything.worst]
    assert (len(rewards), np.mean(rewards)) == pytest.approx((8, few.mean_reward))
    assert [(x.reward, x.video) for x in few.worst] == [(x, None) for x in sorted(rewards)[:2]]


@pytest.mark.parametrize("game", ["game:ball", "pettingzoo:tests.playback.rival_games:Fold"])
def test_the_command_keeps_earlier_episodes(tmp_path, monkeypatch, capfd, game):
    monkeypatch.chdir(tmp_path)
    command = [
        "evaluate",
        "random",
        "--env",
        game,
        "--worst=1",
        "--episodes=4",
        "--max-decisions=3",
    ]
    assert main(command) == 0
    assert "worst-episodes" in capfd.readouterr().out
    assert main([*command, "--json"]) == 0
    (worst,) = json.loads(capfd.readouterr().out)["worst"]
    assert worst["file"].startswith("worst-episodes-2")
    assert (worst["ending"] == "cut") == bool(worst["video"]) == (game == "game:ball")


def test_a_unity_game_is_filmed_through_its_camera(tmp_path, monkeypatch):
    spec = BehaviorSpec((SensorSpec("Camera", (3, 20, 20), "uint8"),), ActionSpec(1))
    use_game(Synthetic({"Test": spec}), monkeypatch)
    (worst,) = tiltyard.evaluate("random", episodes=4, worst=1, output=tmp_path).worst
    with np.load(worst.file) as saved:
        assert len(colours(worst.video)) == len(saved["obs_0"]) == worst.length + 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"worst": 0}, "1 or more"),
        ({"output": "a"}, "Add --worst"),
        ({"worst": 1, "output": __file__}, "Cannot write"),
    ],
)
def test_mistakes_are_found_before_the_game_starts(options, cause):
    with pytest.raises(tiltyard.TiltyardError, match=cause):
        tiltyard.evaluate("random", env="NoSuchBuild", **options)
