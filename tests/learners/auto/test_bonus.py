from math import inf

import numpy as np
import pytest
import torch

from tiltyard.experience.batches import Rollout, Rows
from tiltyard.learners.auto import bonus
from tiltyard.networks.normalizer import Normalizers
from tiltyard.specs import SensorSpec


def test_rarity_ranks_cells_by_how_seldom_they_were_seen():
    cells, normalizers = torch.eye(4), Normalizers([SensorSpec("cell", (4,))], enabled=True)
    normalizers.start_from([cells[[0] * 90 + [1] * 9 + [2]]])
    found = bonus.rarity(normalizers, [cells])
    assert found.tolist() == sorted(set(found.tolist()))
    assert (found.mean().item(), found.std(correction=0).item()) == pytest.approx((0, 1), abs=1e-5)


def test_distances_are_to_the_latest_points_of_the_same_segment(monkeypatch):
    monkeypatch.setattr(bonus, "_WINDOW", 4)
    lengths, points = np.array([3, 11, 1, 6]), torch.randn(21, 2, generator=torch.manual_seed(0))
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    expected = [
        min(
            (float((points[now] - x).norm()) for x in points[max(start, now - 4) : now]),
            default=inf,
        )
        for now, start in enumerate(starts)
    ]
    assert bonus.distance_to_earlier(points, lengths).tolist() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("side", [6, 48])
def test_in_pictures_a_new_place_or_a_choice_new_to_it_earns_more_than_a_repeat(side):
    left, right, use = range(3)
    path = [0, 1, 2, 1, 2, 2, 2, 3]
    choices = torch.tensor([right, right, left, right, use, use, right, 0])[:, None]
    pictures, spot = torch.full((len(path), 1, side, side), 200, dtype=torch.uint8), side // 6
    for picture, place in zip(pictures, path, strict=True):
        picture[0, :spot, place * spot : (place + 1) * spot] = 210
    none = torch.zeros(len(path), 0)
    rows = Rows([pictures], *[none] * 5, choices, *[none] * 3)
    rollout = Rollout(rows, torch.arange(1, 8), np.array([7]), None, None, None, 1)
    normalizers = Normalizers([SensorSpec("view", (1, side, side))], enabled=False)
    earned = bonus.novelty(normalizers, rollout, [3])
    assert earned[[0, 1, 2, 4, 6]].min() > earned[[3, 5]].max() + 1
