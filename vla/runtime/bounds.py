"""Where objects are, and how large."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import hypot

import numpy as np
from numpy.typing import NDArray

from vla_safety.types import Array

Flags = NDArray[np.bool_]

_HAIR = np.array([1e-30, 0.0])  # gives a direction to a point at the very middle


@dataclass(frozen=True)
class Bounds:
    """An upright cylinder on an ellipse, which roughly holds an object. Metres, in the base frame."""

    place: Array  # x and y of its middle
    axes: Array  # (2, 2), symmetric: it takes the unit circle to the ellipse
    bottom: float
    top: float

    @staticmethod
    def of(points: Array) -> "Bounds":
        """The ellipse has the principal axes and the extents of the points (N, 3)."""
        directions = np.linalg.eigh(np.cov(points[:, :2].T))[1]
        low, high = (pick(points[:, :2] @ directions, axis=0) for pick in (np.min, np.max))
        axes = directions * (high - low) / 2 @ directions.T
        return Bounds(directions @ (low + high) / 2, axes, points[:, 2].min(), points[:, 2].max())

    @staticmethod
    def round(place: Array, radius: float, bottom: float, height: float) -> "Bounds":
        return Bounds(place, radius * np.eye(2), bottom, bottom + height)

    @property
    def radii(self) -> Array:
        """Half its width, and half its length."""
        (xx, xy), (_, yy) = self.axes.tolist()
        mean, spread = (xx + yy) / 2, hypot((xx - yy) / 2, xy)
        return np.array([mean - spread, mean + spread])

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def centre(self) -> Array:
        return np.array([*self.place, (self.bottom + self.top) / 2])

    def outline(self, count: int = 16) -> Array:
        return self.place + _circle(count) @ self.axes

    def gap_to(self, points: Array) -> Array:
        """How far outside the ellipse each x, y (..., 2) is, along the line to its middle."""
        return _gaps(points - self.place, np.asarray(np.linalg.inv(self.axes), float))

    def box_holds(self, point: Array) -> bool:
        """Whether an x, y is in the rectangle round the ellipse, as a carton's corners are."""
        radii, directions = np.linalg.eigh(self.axes)
        return bool((np.abs((point - self.place) @ directions) < radii).all())

    def at_least(self, size: float) -> "Bounds":
        """With no radius, and no height, under that."""
        if self.radii[0] >= size and self.height >= size:
            return self
        radii, directions = np.linalg.eigh(self.axes)
        axes = directions * radii.clip(size) @ directions.T
        return replace(self, axes=axes, top=max(self.top, self.bottom + size))

    def set_down(self, place: Array, bottom: float) -> "Bounds":
        return replace(self, place=place, bottom=bottom, top=bottom + self.height)


class Crowd(tuple[Bounds, ...]):
    """Several objects, which can all be measured against many points in one pass."""

    @cached_property
    def places(self) -> Array:
        return np.reshape([each.place for each in self], (-1, 2))

    @cached_property
    def tops(self) -> Array:
        return np.array([each.top for each in self])

    def gaps_to(self, points: Array) -> Array:
        """(K, N): each one's `gap_to` each of the points (K, 2)."""
        return _gaps(points - self.places[:, None], self._inverses).T

    def tallest(self, which: Flags) -> float:
        """The highest top among those, or minus infinity."""
        return max(self.tops[which].tolist(), default=-np.inf)

    @cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(np.reshape([each.axes for each in self], (-1, 2, 2)))


def _gaps(offsets: Array, inverse: Array) -> Array:
    offsets = offsets + _HAIR
    shrunk = offsets @ inverse
    return np.hypot(offsets[..., 0], offsets[..., 1]) * (1 - 1 / np.hypot(shrunk[..., 0], shrunk[..., 1]))


@cache
def _circle(count: int) -> Array:
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([np.cos(angles), np.sin(angles)])
