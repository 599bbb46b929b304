"""Images and entities. Vectors are in test_layers.py."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.networks.shapes import CAMERA, ENTITIES, GRID, VECTOR, make_actor, masks, observations
from tiltyard.acting.export import export, verify
from tiltyard.acting.inference import OnnxInference, TorchInference
from tiltyard.networks.attention import is_padding
from tiltyard.networks.normalizer import LIMIT, EntityNormalizer, ImageNormalizer

SENSORS = [*(replace(each, normalize=True) for each in (CAMERA, GRID, ENTITIES)), VECTOR]


def frames(means, spreads, rows=400):
    noise = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, (rows, len(means), 6, 7))
    return (noise * np.reshape(spreads, (-1, 1, 1)) + np.reshape(means, (-1, 1, 1))).astype("f4")


def assert_standard(images):
    images = images / ImageNormalizer.spread
    assert images.mean(dim=(0, 2, 3)).abs().max() < 0.05
    assert (images.std(dim=(0, 2, 3)) - 1).abs().max() < 0.05


@pytest.mark.parametrize(
    "seen",
    [frames([1000, 0, 3e-5], [5, 1, 1e-5]), frames([4, 128, 240], [2, 60, 5]).astype(np.uint8)],
    ids=["floats", "bytes"],
)
def test_each_channel_is_standardised_though_the_first_frames_were_black(seen):
    normalizer = ImageNormalizer(3)
    for rows in (np.zeros_like(seen), *np.split(seen, 40)):
        normalizer.observe(rows)
    assert_standard(normalizer(torch.from_numpy(seen)))


def test_a_nearly_empty_channel_is_neither_blown_up_nor_lost():
    seen = np.zeros((500, 3, 10, 10), np.float32)
    seen[np.arange(500), 0, np.arange(500) % 10, 3] = 1
    seen[:, 1, :5] = 1
    normalizer, copy = ImageNormalizer(3), ImageNormalizer(3)
    normalizer.observe(seen)
    copy.load_state_dict(normalizer.state_dict())
    seen[0, 2, 0, 0] = 1  # in a channel that was always empty
    result = copy(torch.from_numpy(seen))
    assert result.equal(normalizer(torch.from_numpy(seen)))
    peaks = result.amax(dim=(0, 2, 3)) / normalizer.spread
    assert peaks.tolist() == pytest.approx([LIMIT, 1, 2], abs=0.05)


@pytest.mark.parametrize("unit", [1e-4, 1, 1000])
def test_only_padding_is_padding_and_it_counts_for_nothing(unit):
    seen = unit * np.array([[[1, 8], [2, 6], [0, 0]], [[0, 0], [3, 4], [0, 0]]], np.float32)
    normalizer = EntityNormalizer(3, 2)
    for rows in (np.zeros_like(seen), seen):
        normalizer.observe(rows)
    result, z = normalizer(torch.from_numpy(seen)), 1.5**0.5
    expected = [[[-z, z, 1], [0, 0, 1], [0, 0, 0]], [[0, 0, 0], [z, -z, 1], [0, 0, 0]]]
    np.testing.assert_allclose(result, expected, atol=1e-5)
    assert is_padding.torch(result).tolist() == [[0, 0, 1], [1, 0, 1]]


@pytest.mark.parametrize("package", [None, "2.0.1"])
def test_the_model_agrees_with_torch_and_passes_the_loader_check(package):
    actor = make_actor(SENSORS)
    assert len(actor.normalizers.active) == 3
    verify(export(actor, package=package), actor, package)


def test_the_acting_graph_follows_the_statistics():
    actor = make_actor(SENSORS)
    acting = OnnxInference(actor)
    seen = [x // 8 if x.dtype == np.uint8 else 100 * x for x in observations(actor.spec, 20)]
    actor.normalizers.observe(seen)
    inputs = seen, masks(actor.spec, 20), np.zeros((20, 0), np.float32)
    ours, expected = (each(*inputs)[0][:, :4] for each in (acting, TorchInference(actor)))
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=1e-3)
