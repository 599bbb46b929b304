"""How often the intervals of `evaluate` and `match` hold, and how the time-scale test does.

Run it with `python benchmarks/evaluation.py [TABLE ...]`. It prints the tables of
docs/evaluation.md.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness.signs import Signs, linear

import tiltyard
from tiltyard.playback.matches.ratings import score_interval
from tiltyard.playback.uncertainty import chance_of_difference, difference_interval, mean_interval

INTERVALS, TESTS = 1000, 400  # for each cell of a table
EVALUATIONS = 100  # that are really played, each with its own seed

random = np.random.default_rng(0)

# For each kind of reward: its mean, its standard deviation, and how to draw so many clusters.
REWARDS = {
    "Normal": (0, 1, lambda n: random.normal(size=(n, 1))),
    "Exponential": (1, 1, lambda n: random.exponential(size=(n, 1))),
    "Log-normal": (np.exp(0.5), (np.e**2 - np.e) ** 0.5, lambda n: random.lognormal(size=(n, 1))),
    "Wins 95% of the time": (0.95, 0.0475**0.5, lambda n: 1.0 * (random.random((n, 1)) < 0.95)),
    "Noisy, and 2% disasters": (
        -1,
        50**0.5,
        lambda n: random.normal(size=(n, 1)) - 50 * (random.random((n, 1)) < 0.02),
    ),
    "Shared by groups of 3": (0, 1, lambda n: random.normal(size=(n // 3, 1)).repeat(3, axis=1)),
}
COMPARISONS = ("Normal", 2), ("Normal", 4), ("Log-normal", 2), ("Shared by groups of 3", 2)


# The chances of a win, a loss and a draw, on one side and on the other.
MATCHES = {
    "Equal players": ((0.5, 0.5, 0), (0.5, 0.5, 0)),
    "One wins 95%": ((0.95, 0.05, 0), (0.95, 0.05, 0)),
    "Mostly draws": ((0.15, 0.05, 0.8), (0.15, 0.05, 0.8)),
    "The first move counts": ((0.8, 0.1, 0.1), (0.3, 0.6, 0.1)),
}


def match_coverage(kind: str, games: int) -> str:
    truth = np.mean([wins + draws / 2 for wins, _, draws in MATCHES[kind]])
    results = sum(random.multinomial(games // 2, side, INTERVALS) for side in MATCHES[kind])
    kinds, counts = np.unique(results, axis=0, return_counts=True)
    held = [low <= truth <= high for low, high in (score_interval(*each) for each in kinds)]
    return f"{np.average(held, weights=counts):.1%}"


def coverage(kind: str, episodes: int) -> str:
    """Among the trials that get an interval."""
    mean, _, draw = REWARDS[kind]
    intervals = filter(None, (mean_interval(draw(episodes).tolist()) for _ in range(INTERVALS)))
    covered = [low <= mean <= high for low, high in intervals]
    return f"{np.mean(covered):.1%}" if covered else "none"


def alarms(kind: str, scales: int, shift: float) -> str:
    """With 100 episodes at each scale, of which one scores `shift` standard deviations lower."""
    _, deviation, draw = REWARDS[kind]
    shifts = [0.0] * (scales - 1) + [shift * deviation]
    rounds = ([(draw(100) - each).tolist() for each in shifts] for _ in range(TESTS))
    return f"{np.mean([chance_of_difference(each) < 0.05 for each in rounds]):.1%}"


def difference_coverage(kind: str, episodes: int, share: float) -> str:
    """The second model earns a `share` of the first's rewards. The seeds give both some luck."""
    mean, deviation, draw = REWARDS[kind]
    covered = []
    for _ in range(INTERVALS):
        first, second = draw(episodes), share * draw(episodes)
        shared = 3 * deviation * random.normal(size=(len(first), 1))
        if interval := difference_interval((first + shared).tolist(), (second + shared).tolist()):
            covered.append(interval[0] <= (1 - share) * mean <= interval[1])
    return f"{np.mean(covered):.1%}"


def differences() -> None:
    print("| Rewards | Equal models, 30 episodes | 100 | One earns half, 30 | 100 |")
    print("|---|---|---|---|---|")
    for kind in REWARDS:
        cells = (difference_coverage(kind, n, share) for share in (1, 0.5) for n in (30, 100))
        print("|", " | ".join([kind, *cells]), "|", flush=True)


def played() -> None:
    """One model heeds the noise, and names 3/4 of the signs. The other heeds it more, for 5/8."""

    def reward(right: float) -> float:
        return sum(right**step for step in range(1, 5))

    truths = {
        "The difference between two models": reward(3 / 4) - reward(5 / 8),
        "The fall without the sensor that matters": reward(3 / 4) - reward(1 / 2),
        "The fall without pure noise, which the model heeds": 0,
        "The fall without a constant, which the model relies on": 0,
    }
    found = []
    with TemporaryDirectory() as folder:
        models = [
            linear(Path(folder, f"{noise}.onnx"), [3], [[0, 0, 0], [1, noise, 1]], [0, -5])
            for noise in (2, 4)
        ]
        for seed in range(EVALUATIONS):
            game = {"env": partial(Signs, luck=10), "num_envs": 8, "seed": seed}
            result = tiltyard.evaluate(*models, **game, sensors=True, quiet=True)
            gaps = [(each.difference, *each.interval) for each in result.comparisons]
            found.append(gaps + [(each.fall, *each.interval) for each in result.sensors])
    print("| Figure | Truth | Mean | Interval held the truth | Called above 0 |")
    print("|---|---|---|---|---|")
    for (name, truth), (gap, low, high) in zip(
        truths.items(), np.transpose(found, (1, 2, 0)), strict=True
    ):
        held, called = np.mean((low <= truth) & (truth <= high)), np.mean(low > 0)
        print(f"| {name} | {truth:.2f} | {gap.mean():.2f} | {held:.0%} | {called:.0%} |")


def means() -> None:
    print("| Rewards | 10 episodes | 30 | 100 |\n|---|---|---|---|")
    for kind in REWARDS:
        print("|", " | ".join([kind, *(coverage(kind, n) for n in (10, 30, 100))]), "|")
    print("\n| Rewards | Scales | No difference | 0.5 deviations |\n|---|---|---|---|")
    for kind, scales in COMPARISONS:
        rates = (alarms(kind, scales, shift) for shift in (0, 0.5))
        print("|", " | ".join([kind, str(scales), *rates]), "|", flush=True)
    print("\n| Players | 10 games | 30 | 100 |\n|---|---|---|---|")
    for kind in MATCHES:
        print("|", " | ".join([kind, *(match_coverage(kind, n) for n in (10, 30, 100))]), "|")


TABLES = {"means": means, "differences": differences, "played": played}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        random = np.random.default_rng(0)  # so that each gives the same figures alone
        TABLES[name]()
        print()
