"""Arithmetic on boxes, each x0, y0, x1, y1 along the last axis. The other axes broadcast."""

import numpy as np
from numpy.typing import ArrayLike

from vla_safety.types import Array


def area(boxes: ArrayLike) -> Array:
    corners = np.asarray(boxes)
    return (corners[..., 2:] - corners[..., :2]).clip(0).prod(axis=-1)


def overlap(first: ArrayLike, second: ArrayLike) -> Array:
    """Intersection over union."""
    shared = _shared(first, second)
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)


def within(inner: ArrayLike, outer: ArrayLike) -> Array:
    """The share of `inner` that `outer` covers."""
    return _shared(inner, outer) / np.maximum(area(inner), 1e-12)


def pixels_of(image: np.ndarray, box: ArrayLike) -> np.ndarray:
    """The part of an image that a box in fractions touches: at least one pixel."""
    size = np.array(image.shape[1::-1])
    start, end = np.reshape(box, (2, 2)) * size
    x0, y0 = start.astype(int).clip(0, size - 1)
    x1, y1 = np.ceil(end).astype(int).clip([x0 + 1, y0 + 1], size)
    return image[y0:y1, x0:x1]


def _shared(first: ArrayLike, second: ArrayLike) -> Array:
    inner, outer = np.maximum(first, second), np.minimum(first, second)
    return (outer[..., 2:] - inner[..., :2]).clip(0).prod(axis=-1)
