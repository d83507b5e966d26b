"""What the controller needs from anything that finds objects in a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from vla_drivers.protocols import Image

Box = tuple[float, float, float, float]  # x0, y0, x1, y1, as fractions of the image from its top left
Mask = NDArray[np.bool_]  # (height, width)

_CLOSE = 0.08  # scores


@dataclass(frozen=True)
class Detection:
    """One object in one frame."""

    box: Box
    score: float  # from 0 to 1
    label: str  # the general noun that fits it best, with its colour if that is clear


class Detector(Protocol):
    """A finder of objects.

    Finds objects in a full RGB frame. `hidden` marks the arm's own pixels, which are never an object.
    """

    def boxes(self, frame: Image, hidden: Mask | None = None) -> list[Box]:
        """Where the objects are, without the cost of naming them."""

    def survey(self, frame: Image, hidden: Mask | None = None) -> list[Detection]:
        """Every object that is seen, with one box each."""

    def find(
        self, frame: Image, names: Sequence[str], hidden: Mask | None = None
    ) -> dict[str, list[Detection]]:
        """For each name, each distinct object that it fits, best first; none if it is not there."""

    def appearance(self, frame: Image, box: Box) -> NDArray[np.float32]:
        """A unit vector. Two of one object have a product near 1."""


def equally_good(matches: Sequence[Detection]) -> list[Detection]:
    """The best match, and those too close to it to choose between. With more than one, ask."""
    return [each for each in matches if matches[0].score - each.score < _CLOSE]
