from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tiltyard.learners.auto import bonus
from tiltyard.networks.normalizer import Normalizers
from tiltyard.specs import SensorSpec


def test_rarity_ranks_cells_by_how_seldom_they_were_seen():
    cells, normalizers = torch.eye(4), Normalizers([SensorSpec("cell", (4,))], enabled=True)
    normalizers.start_from([cells[[0] * 90 + [1] * 9 + [2]]])
    found = bonus.rarity(normalizers, [cells])
    assert found.tolist() == sorted(set(found.tolist()))
    assert (found.mean().item(), found.std(correction=0).item()) == pytest.approx((0, 1), abs=1e-5)


def test_distances_are_to_the_latest_places_of_the_same_segment(monkeypatch):
    monkeypatch.setattr(bonus, "_WINDOW", 4)
    lengths, places = np.array([3, 11, 1, 6]), torch.randn(25, 2, generator=torch.manual_seed(0))
    successor = torch.arange(1, 22)
    successor[np.cumsum(lengths) - 1] = torch.arange(21, 25)
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    expected = [
        min((places[then] - places[each]).norm() for each in range(max(start, now - 3), now + 1))
        for now, (start, then) in enumerate(zip(starts, successor, strict=True))
    ]
    found = bonus.distance_to_earlier(places, successor, lengths)
    torch.testing.assert_close(found, torch.stack(expected))


@pytest.mark.parametrize("side", [6, 48])
def test_in_pictures_a_new_place_earns_more_than_one_that_the_episode_has_seen(side):
    # Each place is seen twice, so none is rarer than another.
    path, spot = [0, 1, 2, 1, 0, 3, 2, 3], side // 6
    pictures = torch.full((len(path), 1, side, side), 200, dtype=torch.uint8)
    for picture, place in zip(pictures, path, strict=True):
        picture[0, :spot, place * spot : (place + 1) * spot] = 210
    rows = SimpleNamespace(observations=[pictures])
    rollout = SimpleNamespace(rows=rows, successor=torch.arange(1, 8), lengths=np.array([7]))
    earned = bonus.novelty(Normalizers([SensorSpec("view", (1, side, side))], False), rollout)
    assert earned[[0, 1, 4]].min() > earned[[2, 3, 5, 6]].max()
