"""The printed marker that calibrates a camera: ArUco 4x4, number 7."""

import cv2
import numpy as np

from vla_drivers.protocols import Image
from vla_safety.types import Array

SIDE = 0.05  # metres, of the black square
CELLS, MARGIN = 6, 1  # across that square, and of white around it

_DICTIONARY, _NUMBER = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), 7


def cells() -> Image:
    """A pixel for each cell, with the white margin."""
    square = cv2.aruco.generateImageMarker(_DICTIONARY, _NUMBER, CELLS)
    return np.pad(square, MARGIN, constant_values=255).astype(np.uint8)


def svg() -> str:
    """At its true size, with a tab to hold it by."""
    cell, across = 1e3 * SIDE / CELLS, CELLS + 2 * MARGIN
    squares = "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(cells() == 0))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{across * cell:.3f}mm" '
        f'height="{(across + 2) * cell:.3f}mm" viewBox="0 -2 {across} {across + 2}">'
        f'<rect y="-2" width="{across}" height="{across + 2}" fill="white" stroke="grey" stroke-width=".04"/>'
        f'<text x="4" y="-0.8" font-size="0.6" text-anchor="middle">grip here</text>'
        f'<path d="{squares}"/></svg>\n'
    )


def corners(side: float) -> Array:
    """(4, 3) in the marker's frame, in the order that `find` gives."""
    return side / 2 * np.array([[-1.0, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])


def find(image: Image) -> Array | None:
    """Its corners (4, 2), in pixels from the image's centre."""
    options = cv2.aruco.DetectorParameters()
    options.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_APRILTAG
    found, numbers, _ = cv2.aruco.ArucoDetector(_DICTIONARY, options).detectMarkers(image)
    ours = [
        each
        for each, number in zip(found, () if numbers is None else numbers.ravel(), strict=True)
        if number == _NUMBER
    ]
    return ours[0].reshape(4, 2).astype(float) - np.array(image.shape[1::-1]) / 2 if len(ours) == 1 else None
