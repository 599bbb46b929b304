"""Judges PettingZoo's Connect Four against a player that looks one move ahead."""

from contextlib import closing
from functools import partial

import numpy as np

from tiltyard.acting.policy import PolicyRunner
from tiltyard.envs.environment import Steps
from tiltyard.envs.local import open_local

from ...scoring import SEED
from ..judges import Player, Scores, first_episodes, policy_of, summarize

ENV = "pettingzoo:classic/connect_four-v3"
ROWS, COLUMNS = 6, 7
_CELLS = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)
_LINES = np.array(
    [
        np.isin(_CELLS, [_CELLS[row + n * down, column + n * right] for n in range(4)]).ravel()
        for row, column in np.ndindex(ROWS, COLUMNS)
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        if row + 3 * down < ROWS and 0 <= column + 3 * right < COLUMNS
    ],
    np.float32,
)


def win_or_block(boards: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A column that wins, or else one that blocks a win, or else any that is open.

    `boards` is [games, 2, rows, columns], with the mover's pieces first and the top row first.
    """
    pieces = boards > 0
    row = ROWS - 1 - pieces.sum(axis=(1, 2))  # where a piece would land
    has_three = pieces.reshape(len(boards), 2, ROWS * COLUMNS) @ _LINES.T == 3
    completes = np.take_along_axis(has_three @ _LINES > 0, (row * COLUMNS + _CELLS[0])[:, None], 2)
    worth = 4 * completes[:, 0] + 2 * completes[:, 1] + random.random(row.shape)
    return np.where(row >= 0, worth, -1).argmax(axis=1)


def judge(model: Player, games: int = 200) -> Scores:
    """Half of the games are from each side."""
    episodes = []
    for side in (0, 1):
        with closing(open_local(ENV, copies=games // 2, seed=SEED)) as game:
            (spec,) = game.specs.values()
            script = partial(_script, np.random.default_rng([SEED, side]))
            runner = PolicyRunner(policy_of(model, spec))
            episodes += first_episodes(game, runner, script, side, games // 2)
    return summarize(episodes)


def _script(random: np.random.Generator, steps: Steps) -> np.ndarray:
    return win_or_block(steps.observations[0][steps.ended :], random)[:, None]
