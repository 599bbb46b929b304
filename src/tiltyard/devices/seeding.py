"""Drawing a network's first weights from a run's own random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded_from(random: np.random.Generator) -> Iterator[None]:
    """The calling program gets torch's random state back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random.integers(2**63)))
        yield
