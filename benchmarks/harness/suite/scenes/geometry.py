"""Rays and motion among upright boxes, seen from above.

A point is the complex number x + iz, and a heading is one of length 1, so multiplying turns left.
A box is its centre and its half size. Agents are the last axis of every array.
"""

from dataclasses import dataclass

import numpy as np

PHYSICS_STEP = 0.02  # seconds
BODY = 0.5 + 0.5j  # an agent's half size, and that of the sphere which a ray sweeps
NOWHERE = 1000 + 1000j  # for a box that is not in play
_SKIN = 0.01  # left between a body and the box that stops it


def axes(points: np.ndarray) -> np.ndarray:
    """A view with x and z along a new last axis."""
    return points[..., None].view(np.float64)


def walls(room: complex) -> tuple[list[complex], list[complex]]:
    """The centres and half sizes of four boxes around a room of this half size."""
    x, z = room.real + 1, room.imag + 1
    return [-x, x, -z * 1j, z * 1j], [1 + z * 1j] * 2 + [x + 1j] * 2


def overlaps(offset: np.ndarray, half: complex | np.ndarray) -> np.ndarray:
    return (np.abs(offset.real) < half.real) & (np.abs(offset.imag) < half.imag)


def cast(offsets: np.ndarray, halves: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """[boxes, rays, agents] distances, which are infinite for a miss.

    `offsets` is [boxes, agents], `halves` is [boxes, 1] and `directions` is [rays, agents].
    """
    near, far = np.float32(0), np.float32(np.inf)
    for part in (np.real, np.imag):
        inverse = (1 / (part(directions) + 1e-12)).astype(np.float32)
        middle = part(offsets).astype(np.float32)[:, None] * inverse
        span = part(halves).astype(np.float32)[:, None] * np.abs(inverse)
        near, far = np.maximum(near, middle - span), np.minimum(far, middle + span)
    return np.where(near < far, near, np.float32(np.inf))


def slide(offsets: np.ndarray, halves: np.ndarray, move: np.ndarray) -> np.ndarray:
    """As much of a point's `move` as the boxes allow, along x and then along z."""

    def along(ahead, half, aside, half_aside, wanted):
        way = np.sign(wanted)
        ahead = ahead * way
        in_path = (ahead > 0) & (np.abs(aside) < half_aside)
        room = np.where(in_path, ahead - half, np.inf).min(axis=0) - _SKIN
        return way * np.minimum(wanted * way, room)

    x = along(offsets.real, halves.real, offsets.imag, halves.imag, move.real)
    z = along(offsets.imag, halves.imag, offsets.real - x, halves.real, move.imag)
    return x + 1j * z


@dataclass(frozen=True)
class Rays:
    """Unity's ray perception sensor."""

    per_side: int
    degrees: float  # from the middle ray to the outermost
    length: float
    tags: int

    @property
    def size(self) -> int:
        return (2 * self.per_side + 1) * (self.tags + 2)

    def directions(self) -> np.ndarray:
        """[rays, 1] for a heading of 1: the middle ray, and then right and left in turn."""
        order = [0, *(side * n for n in range(1, self.per_side + 1) for side in (-1, 1))]
        return np.exp(1j * np.radians(self.degrees / self.per_side) * np.array(order))[:, None]

    def read(self, distances: np.ndarray, tags: np.ndarray) -> np.ndarray:
        """For each ray: the nearest box's tag, a flag for a miss, and the share of its length."""
        share = distances.min(axis=0).T / self.length
        tag = np.where(share < 1, tags[distances.argmin(axis=0).T], self.tags)
        seen = np.eye(self.tags + 2, dtype=np.float32).take(tag, axis=0)
        seen[..., -1] = np.minimum(share, 1)
        return seen.reshape(len(seen), -1)
