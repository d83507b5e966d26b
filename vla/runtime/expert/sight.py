"""The expert's sight: from a patch of one camera's frame to an object's bounds, and ways to grasp it."""

from dataclasses import dataclass
from math import hypot

import cv2
import numpy as np

from vla.runtime.bounds import Bounds
from vla.runtime.devices import Graph
from vla.runtime.expert.patch import Patch
from vla_drivers.camera_config import CameraConfig
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.types import Array

_CALIBRATION = 0.003  # the error to expect of a camera, as a share of its distance
_THINNEST, _SAME_PLACE, _SAME_ANGLE = 0.003, 0.018, 0.4  # metres, metres and radians
_UNLIKELY = 9.0  # a grasp that is worth this much less than the best is dropped


def frame_rows(camera: CameraConfig) -> int:
    """The height of frame at which a patch has all the detail that it can use."""
    return 96 if camera.link else 224


@dataclass(frozen=True)
class Grasp:
    """Where the hand should close, and how it should be turned."""

    place: Array  # x and y, between the fingers
    angle: float  # along which they close
    tips: float  # their z
    opening: float  # between them, on the way down

    def turn_to(self, angles: Array) -> Array:
        """Half a turn gives the same grasp."""
        return (angles - self.angle + np.pi / 2) % np.pi - np.pi / 2

    def distance_to(self, grasps: Array) -> Array:
        """Squared, and about 1 for rows (N, 5) that are only just the same grasp."""
        apart = ((grasps[:, 0] - self.place[0]) ** 2 + (grasps[:, 1] - self.place[1]) ** 2) / _SAME_PLACE**2
        return apart + (self.turn_to(grasps[:, 2]) / _SAME_ANGLE) ** 2

    def toward(self, other: "Grasp", share: float) -> "Grasp":
        """Height and opening change more slowly, since a camera on the hand judges them poorly."""
        angle = self.angle + share * float(self.turn_to(np.array(other.angle)))
        tips, opening = (
            a + 0.15 * share * (b - a) for a, b in ((self.tips, other.tips), (self.opening, other.opening))
        )
        return Grasp(self.place + share * (other.place - self.place), angle, tips, opening)


@dataclass(frozen=True)
class Glimpse:
    """What one camera shows of one object."""

    bounds: Bounds
    error: float  # of its place, in metres
    seen: float  # the probability that it is there at all
    hollow: float  # and that it is a container
    grasps: Array  # (N, 5), with the fields of a `Grasp`
    worth: Array  # (N,), as log-probabilities

    def best(self, preference: Array) -> Grasp:
        """The mean of those near the best, once `preference` is added to each one's worth."""
        scores = self.worth + preference
        row = self.grasps[best := scores.argmax()]
        first = Grasp(row[:2], *row[2:].tolist())
        weights = np.exp(scores - scores[best] - first.distance_to(self.grasps))
        weights /= weights.sum()
        mean, turn = weights @ self.grasps, float(weights @ first.turn_to(self.grasps[:, 2]))
        return Grasp(mean[:2], first.angle + turn, *mean[3:].tolist())


class Sight:
    """The sight network, on one rig."""

    def __init__(self, graph: Graph, rig: Rig) -> None:
        self._graph, self._table, self._opening = graph, rig.config.table_height, rig.robot.tabletop.opening

    def look(self, frame: Image, patch: Patch) -> Glimpse:
        pixels = cv2.cvtColor(patch.cut(frame), cv2.COLOR_RGB2RGBA)
        pixels[..., 3] = patch.prompt()
        answer = self._graph({"patch": pixels[None], "facts": patch.facts(self._table, self._opening)[None]})
        (x, y, bottom, top, xx, xy, yy, hollow, seen, error) = answer["bounds"][0].tolist()
        side, level = patch.side, patch.centre[2]
        bounds = Bounds(
            patch.outward(np.array([x, y])),
            side * patch.axes.T @ [[xx, xy], [xy, yy]] @ patch.axes,
            max(level + side * bottom, self._table),
            level + side * top,
        )
        worth = answer["grasps"][0, :, 5]
        likely = answer["grasps"][0][worth > worth.max() - _UNLIKELY]
        grasps = likely[:, :5] * (1, 1, 1, side, side) + (0, 0, patch.heading, level, 0)
        grasps[:, :2] = patch.outward(grasps[:, :2])
        error = hypot(side * error, _CALIBRATION * patch.distance)
        return Glimpse(bounds.at_least(_THINNEST), error, seen, hollow, grasps, likely[:, 5])
