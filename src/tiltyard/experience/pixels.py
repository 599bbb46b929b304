"""Images that lie in memory with their channels last, the order in which convolutions are fastest.

Their shape stays [rows, channels, height, width]. A rollout's are read in every epoch, by the actor
and by the critic, so they are reordered once beforehand.
"""

import torch
from torch import Tensor

_ROWS_AT_ONCE = 64


def reorder(sensor: Tensor) -> Tensor:
    """The same values, in the memory of `sensor`, which must not be used again."""
    if sensor.dim() != 4:
        return sensor
    rows, channels, height, width = sensor.shape
    pixels = sensor.view(rows, height, width, channels)
    for start in range(0, rows, _ROWS_AT_ONCE):
        chunk = slice(start, start + _ROWS_AT_ONCE)
        pixels[chunk] = torch.stack(sensor[chunk].unbind(1), dim=3)
    return pixels.movedim(3, 1)


def select(column: Tensor, index: Tensor) -> Tensor:
    """Some of any column's rows. On its own, `index_select` would put the channels first again."""
    if column.dim() == 4 and column.stride(1) == 1:
        return column.movedim(1, 3).index_select(0, index).movedim(3, 1)
    return column.index_select(0, index)
