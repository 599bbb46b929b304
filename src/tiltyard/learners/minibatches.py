"""Shuffles a rollout into minibatches: of steps or, with memory, of padded sequences."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tiltyard.experience.columns import Index, move
from tiltyard.learners.types import Metrics

# A minibatch ends with its longest sequence, rounded up: each new shape costs the LSTM a set-up.
_SPAN_UNIT = 8


class Minibatch(NamedTuple):
    steps: Tensor  # [length * sequences] index into the rollout, time-major
    starts: Tensor  # [sequences] the first of them
    valid: Tensor | None  # [length * sequences] 0.0 for padding


def cut_sequences(lengths: Index, length: int) -> tuple[Index, Index]:
    """Split segments that lie end to end. Returns each sequence's first step and real length."""
    stops, pieces = np.cumsum(lengths), -(-lengths // length)
    ordinal = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    starts = np.repeat(stops - lengths, pieces) + ordinal * length
    return starts, np.minimum(np.repeat(stops, pieces) - starts, length)


def shuffled(
    lengths: Index,
    length: int,
    batch_size: int,
    random: np.random.Generator,
    device: torch.device,
    *,
    fills: bool = False,
) -> Iterator[Minibatch]:
    """One epoch. As in ML-Agents, what does not fill a last minibatch sits this epoch out.

    Or else, if it `fills` half of one, other sequences are repeated to fill the rest.
    """
    starts, sizes = cut_sequences(lengths, length)
    # A buffer_size below batch_size still gets one step an epoch, where ML-Agents takes none.
    per_batch = min(batch_size // length, len(starts))
    count = round(len(starts) / per_batch) if fills else len(starts) // per_batch
    order = np.resize(random.permutation(len(starts)), count * per_batch)
    starts, sizes = (each[order].reshape(-1, 1, per_batch) for each in (starts, sizes))
    time = np.arange(length)[:, None]
    # Padding repeats a sequence's last step.
    steps = move(torch.from_numpy(starts + np.minimum(time, sizes - 1)), device).flatten(1)
    if length == 1:
        yield from (Minibatch(each, each, None) for each in steps)
    else:
        valid = move(torch.from_numpy(time < sizes).float(), device).flatten(1)
        spans = -(-sizes.max(axis=(1, 2)) // _SPAN_UNIT) * _SPAN_UNIT
        for each, weights, rows in zip(steps, valid, spans * per_batch, strict=True):
            yield Minibatch(each[:rows], each[:per_batch], weights[:rows])


def mean_over(minibatches: list[Minibatch], learn: Callable[[Minibatch], Metrics]) -> Metrics:
    # Summed in place: small tensors that outlive large ones would keep their memory from reuse.
    totals: dict[str, Tensor] = {}
    for minibatch in minibatches:
        for tag, loss in learn(minibatch).items():
            if tag not in totals:
                totals[tag] = torch.zeros((), device=minibatch.steps.device)
            totals[tag] += loss
    return {tag: total / len(minibatches) for tag, total in totals.items()}
