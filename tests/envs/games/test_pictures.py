import numpy as np
import pytest
from PIL import ImageColor

from tests.envs.playing import play
from tiltyard.envs.games import pictures
from tiltyard.envs.games.catalog import GAMES
from tiltyard.envs.local import open_local


def centre(pixels, colour):
    """Of the pixels of this colour, as x and y from 0 to 1."""
    return np.argwhere((pixels == ImageColor.getrgb(colour)).all(axis=2)).mean(axis=0)[::-1] / len(
        pixels
    )


@pytest.mark.parametrize("name", GAMES)
def test_every_game_is_drawn_as_it_moves(name):
    game = open_local(f"game:{name}")
    shown = [frame.pixels for _ in play(game, 10) for frame in game.render()]
    assert {each.shape for each in shown} == {(pictures.SIZE, pictures.SIZE, 3)}
    assert len({each.tobytes() for each in shown}) > 1


def test_the_maze_starts_where_its_plan_says():
    (game := open_local("game:maze")).reset()
    ((pixels, _),) = game.render()
    assert centre(pixels, pictures.BLUE) == pytest.approx([1.5 / 11, 1.5 / 11], abs=0.01)
    assert centre(pixels, pictures.GREEN) == pytest.approx([9.5 / 11, 9.5 / 11], abs=0.01)


def test_an_ending_is_shown_before_the_next_start_with_its_outcome():
    game = open_local("game:corridor", ["agents=1", "length=2"])
    borders = {}
    for steps in play(game, 21):
        frames = game.render()
        assert len(frames) == 1 + steps.ended
        borders[float(steps.reward[0])] = tuple(frames[0].pixels[0, 0])
    colours = {1: pictures.GREEN, -1: pictures.RED, 0: pictures.PAPER}
    assert borders == {reward: ImageColor.getrgb(each) for reward, each in colours.items()}
