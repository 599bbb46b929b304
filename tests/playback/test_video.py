import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence

import tiltyard
from tiltyard.envs.environment import Steps, Tick
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.playback.video import LONGEST_SIDE, MOST_FRAMES, Video
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

CONFIG = {"default_settings": {"max_steps": 1, "network_settings": {"hidden_units": 8}}}


def frames(path):
    with Image.open(path) as gif:
        return [np.asarray(each.convert("RGB")) for each in ImageSequence.Iterator(gif)]


class Unity:
    """Only its specs are looked at."""

    def __init__(self, *sensors):
        self.specs = {"Test": BehaviorSpec(sensors, ActionSpec(1))}


def tick(agents, *sensors, ended=0):
    nothing = np.zeros(len(agents), "f4")
    return Tick({"Test": Steps(ended, np.array(agents), sensors, nothing, nothing > 0)})


@pytest.mark.parametrize("env", ["game:grid", "gym:CartPole-v1", "pettingzoo:mpe2.simple_v3"])
def test_an_evaluation_is_filmed_and_scores_the_same(tmp_path, env):
    run = tiltyard.train(CONFIG, env=env, results_dir=tmp_path, seed=0, quiet=True).folder
    filmed, plain = (
        tiltyard.evaluate(run, episodes=1, seed=1, video=video)
        for video in (tmp_path / "new/a.gif", None)
    )
    assert filmed == plain
    first, *_, last = frames(tmp_path / "new/a.gif")
    assert (first != last).any()
    assert max(first.shape) <= LONGEST_SIDE


def test_a_game_that_cannot_render_is_refused_before_it_is_played(tmp_path):
    class Blind(gymnasium.Env):
        observation_space, action_space = (
            gymnasium.spaces.Box(0, 1, (4,)),
            gymnasium.spaces.Discrete(2),
        )

        def __init__(self):
            """Takes no render_mode."""

        def reset(self, *, seed=None, options=None):
            return np.zeros(4, "f4"), {}

    run = tiltyard.train(
        CONFIG, env="game:corridor", results_dir=tmp_path, seed=0, quiet=True
    ).folder
    (video := tmp_path / "a.gif").write_bytes(b"old")
    gymnasium.register("Blind-v0", lambda: Blind())
    try:
        for env in (Blind, "gym:Blind-v0"):
            with pytest.raises(tiltyard.TiltyardError, match=r"render_mode.*--video"):
                tiltyard.evaluate(run, env=env, video=video)
    finally:
        del gymnasium.registry["Blind-v0"]
    assert video.read_bytes() == b"old"


def test_a_vector_environment_shows_its_first():
    game = GymnasiumEnvironment(
        gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="sync", render_mode="rgb_array")
    )
    game.reset()
    ((pixels, seconds),) = game.render()
    game.close()
    assert (pixels.shape, seconds) == ((400, 600, 3), 1 / 50)


def test_a_camera_follows_one_agent_and_shows_its_newest_picture(tmp_path):
    grid = SensorSpec("GridSensor", (3, 4, 6))
    game = Unity(grid, SensorSpec("StackingSensor_size2_Camera", (2, 4, 6), stack=2))
    video = Video(tmp_path / "a.gif")
    for time, (agents, ended) in enumerate([([1, 2], 0), ([2, 1], 0), ([2], 0), ([1, 2], 1)]):
        pictures = np.zeros((len(agents), 2, 4, 6), "f4")
        pictures[:, 1] = np.reshape([100 * agent + time for agent in agents], (-1, 1, 1)) / 255
        video.add_frames(game, tick(agents, pictures[:, :0], pictures, ended=ended))
    video.save()
    shown = frames(tmp_path / "a.gif")
    assert [each[0, 0].tolist() for each in shown] == [[grey] * 3 for grey in (100, 101, 103, 203)]
    assert shown[0].shape == (160, 240, 3)


def test_a_unity_game_needs_a_camera(tmp_path):
    with pytest.raises(tiltyard.GameError, match="camera sensor"):
        Video(tmp_path / "a.gif").add_frames(Unity(SensorSpec("rays", (8,))), Tick({}))


def test_the_length_is_bounded(tmp_path):
    game, video = Unity(SensorSpec("Camera", (3, 1, 240), "uint8")), Video(tmp_path / "a.gif")
    for time in range(MOST_FRAMES + 20):
        video.add_frames(game, tick([0], np.full((1, 3, 1, 240), time % 256, np.uint8)))
    video.save()
    assert len(frames(tmp_path / "a.gif")) == MOST_FRAMES


@pytest.mark.parametrize(
    ("name", "cause"), [("a.mp4", r"ends in \.gif"), ("file/a.gif", "Cannot write")]
)
def test_a_bad_name_is_refused_at_once(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(tiltyard.TiltyardError, match=cause):
        Video(tmp_path / name)
