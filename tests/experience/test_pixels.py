import numpy as np
import pytest
import torch

from tiltyard.experience.pixels import reorder, select


@pytest.mark.parametrize("shape", [(150, 3, 5, 7), (3, 1, 5, 7), (70, 4, 1, 1)])
def test_images_keep_their_values_and_their_memory_with_channels_last(shape):
    original = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    memory = original.copy()
    images = reorder(torch.from_numpy(memory))
    assert np.array_equal(images, original)
    assert np.array_equal(memory.ravel(), original.transpose(0, 2, 3, 1).ravel())

    chosen = select(images, torch.tensor([2, 0, 2]))
    assert np.array_equal(chosen, original[[2, 0, 2]])
    assert chosen.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("shape", [(4,), (4, 0), (4, 3), (4, 3, 2)])
def test_other_columns_are_left_alone(shape):
    column = torch.rand(shape)
    assert reorder(column) is column
    assert torch.equal(select(column, torch.tensor([3, 1])), column[[3, 1]])
