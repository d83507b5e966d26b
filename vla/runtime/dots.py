"""How a learned policy is shown a skill's spot: as a dot in its frames."""

from collections.abc import Mapping

import cv2
import numpy as np

from vla.runtime.skill import Spot
from vla_drivers.lens import project
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.types import Array

_CYAN, _PINK = (0, 255, 255), (255, 120, 220)  # colours that no thing has
_SMALLEST, _SHARE = 3.0, 1 / 36  # a dot's radius: in pixels, and of the frame's height
_SUBPIXEL = 4  # bits


def sighting(spot: Spot, rig: Rig, camera: str, joints: Array) -> Array | None:
    """Its u and v, if it is in that camera's frame."""
    point = np.append(rig.robot.tabletop.scale * spot.place, rig.config.table_height)
    (seen,) = project(rig.config.cameras[camera], rig.chain, joints, point[None])
    return seen if (np.abs(seen) <= 1).all() else None


def with_dot(images: Mapping[str, Image], spot: Spot, rig: Rig, joints: Array) -> dict[str, Image]:
    """Copies with the dot in front of everything, so that neither the hand nor a full dish hides it."""
    marked, colour = dict(images), _PINK if spot.high else _CYAN
    for name, image in images.items():
        if (point := sighting(spot, rig, name, joints)) is not None:
            u, v = (point + 1) / 2 * image.shape[1::-1] - 0.5
            x, y, radius = (round(each * 2**_SUBPIXEL) for each in (u, v, dot_radius(len(image))))
            marked[name] = image.copy()
            cv2.circle(marked[name], (x, y), radius, colour, -1, cv2.LINE_AA, _SUBPIXEL)
    return marked


def dot_radius(frame_height: int) -> float:
    return max(_SMALLEST, _SHARE * frame_height)
