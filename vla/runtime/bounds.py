"""Where an object is, and how large."""

from dataclasses import dataclass, replace

import numpy as np

from vla_safety.types import Array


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
        return np.asarray(np.linalg.eigvalsh(self.axes), float)

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def centre(self) -> Array:
        return np.append(self.place, (self.bottom + self.top) / 2)

    def outline(self, count: int = 16) -> Array:
        angles = np.arange(count) * 2 * np.pi / count
        return self.place + np.column_stack([np.cos(angles), np.sin(angles)]) @ self.axes

    def gap_to(self, points: Array) -> Array:
        """How far outside the ellipse each x, y (..., 2) is, along the line to its middle."""
        offsets = points - self.place
        angles = np.arctan2(offsets[..., 1], offsets[..., 0])
        shrunk = np.stack([np.cos(angles), np.sin(angles)], axis=-1) @ np.linalg.inv(self.axes)
        return np.linalg.norm(offsets, axis=-1) - 1 / np.linalg.norm(shrunk, axis=-1)

    def set_down(self, place: Array, bottom: float) -> "Bounds":
        return replace(self, place=place, bottom=bottom, top=bottom + self.height)
