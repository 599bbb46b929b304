import numpy as np
import pytest

from tests.envs.playing import discrete, first_returns, play
from tiltyard.envs.local import open_local

MOVES = [(-1, 0), (1, 0), (0, -1), (0, 1)]


def cell(channel):
    return tuple(np.argwhere(channel)[0] // 5)


def first_move(start, target, obstacle):
    frontier, seen = [(start, None)], {start, obstacle}
    for (row, column), first in frontier:
        if (row, column) == target:
            return first
        for move, (down, right) in enumerate(MOVES):
            place = row + down, column + right
            if place not in seen and all(0 <= index < 4 for index in place):
                seen.add(place)
                frontier.append((place, move if first is None else first))
    raise AssertionError("the target is walled in")


def walk(images, goals):
    pairs = zip(images, goals, strict=True)
    return discrete([first_move(cell(i[2]), cell(i[goal]), cell(i[1 - goal])) for i, goal in pairs])


@pytest.mark.parametrize(
    ("policy", "mean", "tolerance"),
    [
        (lambda seen, _: walk(seen[0], seen[1].argmax(1)), 0.98, 0.005),
        (lambda seen, _: walk(seen[0], [0] * len(seen[0])), -0.02, 0.08),
        (None, -0.1, 0.08),
    ],
    ids=["expert", "blind to the goal", "random"],
)
def test_returns(policy, mean, tolerance):
    returns = first_returns(open_local("game:grid", ["agents=1000"]), policy)
    assert returns.mean() == pytest.approx(mean, abs=tolerance)


def test_exactly_the_moves_into_walls_are_masked():
    for steps in play(open_local("game:grid"), 30):
        for image, mask in zip(steps.observations[0], steps.action_mask, strict=True):
            row, column = cell(image[2])
            assert mask.tolist() == [row > 0, row < 3, column > 0, column < 3]
