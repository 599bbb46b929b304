"""From wins, draws and losses to intervals, ratings and cycles.

It simulates from a fixed seed, so the same games get the same answer.
"""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from tiltyard.playback.matches.results import Pairing, Rating

_DRAWS, _RATING_DRAWS = 20_000, 1_000
_MEAN_RATING, _POINTS_PER_LOGIT = 1200, 400 / math.log(10)


def score_interval(wins: int, losses: int, draws: int) -> tuple[float, float]:
    """95%, for the share of the points. Without draws it is Clopper and Pearson's exact interval.

    This is the Bayesian bootstrap, with a loss added for the lower end and a win for the upper.
    """
    counts = np.array([wins, losses, draws, 1])
    won, lost, drawn, added = np.random.default_rng(0).standard_gamma(counts, (_DRAWS, 4)).T
    points, total = won + drawn / 2, won + lost + drawn + added
    low, high = np.quantile(points / total, 0.025), np.quantile((points + added) / total, 0.975)
    return float(low), float(high)


def rate(players: Sequence[str], pairings: Sequence[Pairing]) -> tuple[Rating, ...]:
    """Bradley and Terry's model, which does not depend on the order of the games as ELO does.

    Each pair is given half a win and half a loss more, so that a clean sweep has a finite rating.
    """
    random, count = np.random.default_rng(0), len(players)
    points = np.full((1 + _RATING_DRAWS, count, count), 0.5)  # the games, then their bootstraps
    for each in pairings:
        counts = np.array([each.wins + 0.5, each.losses + 0.5, each.draws])
        drawn = random.standard_gamma(counts, (_RATING_DRAWS, 3))
        won, lost, level = np.vstack([counts, drawn * counts.sum() / drawn.sum(1)[:, None]]).T
        first, second = players.index(each.player), players.index(each.opponent)
        points[:, first, second], points[:, second, first] = won + level / 2, lost + level / 2
    found, *others = _MEAN_RATING + _POINTS_PER_LOGIT * _strengths(points)
    lows, highs = np.quantile(others, [0.025, 0.975], axis=0).tolist()
    ratings = [
        Rating(player=name, rating=float(rating), interval=(low, high))
        for name, rating, low, high in zip(players, found, lows, highs, strict=True)
    ]
    return tuple(sorted(ratings, key=lambda each: -each.rating))


def find_cycles(
    players: Sequence[str], pairings: Sequence[Pairing]
) -> tuple[tuple[str, str, str], ...]:
    beats = {(each.player, each.opponent) for each in pairings if each.interval[0] > 0.5}
    beats |= {(each.opponent, each.player) for each in pairings if each.interval[1] < 0.5}
    return tuple(
        (a, b, c)
        for a, b, c in permutations(players, 3)
        if a == min(a, b, c, key=players.index) and {(a, b), (b, c), (c, a)} <= beats
    )


def _strengths(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """[tables, players] in logits with a mean of 0, by Newton's method with limited steps."""
    games, strengths = points + points.swapaxes(1, 2), np.zeros(points.shape[:2])
    for _ in range(50):
        expected = 1 / (1 + np.exp(strengths[:, None, :] - strengths[:, :, None]))
        gradient = (points - games * expected).sum(axis=2, keepdims=True)
        spread = games * expected * (1 - expected)
        curvature = np.eye(points.shape[1]) * spread.sum(axis=2, keepdims=True) - spread
        step = np.linalg.solve(curvature + 1, gradient)[..., 0]  # the 1 holds the mean still
        strengths += step / np.abs(step).max(axis=1, keepdims=True).clip(min=1)
        if np.abs(step).max() < 1e-9:
            break
    return strengths
