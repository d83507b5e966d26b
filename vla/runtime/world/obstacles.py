"""Finds whatever is tall or wide in a fixed camera's frame, named or not, and remembers it while hidden."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from vla.runtime.bounds import Bounds
from vla.runtime.devices import Graph
from vla.runtime.types import Observation
from vla.runtime.world.clearance import ArmSpheres, gaps
from vla.runtime.world.panorama import CELLS, STRIDE, Panorama
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.types import Array

_SHOWN, _FEWEST_CELLS = 0.35, 2.5  # a probability; and the sum of those that makes a thing
_AGREEING = np.array([6.0, 2.5])  # rows and columns within which two votes are for the same foot
_LOAD = 0.045  # metres round the tool, on a full-sized table, that may be taken up by what it holds
_PERIOD = 0.25  # seconds between two looks
_KEPT, _FADING, _FORGOTTEN = 0.9, 0.5, 0.15  # shares of the evidence: at each look; in plain view; the least
_SURE = 0.7  # a weight of evidence
_POST, _SLIGHT = 5, 0.2  # the fewest cells along a post that no votes account for; and its weight
_ROWS, _COLUMNS = STRIDE * (np.indices((CELLS, CELLS)).reshape(2, -1) + 0.5)  # of each cell's middle
_SAME = 0.025  # metres from a known thing's edge


@dataclass(frozen=True)
class Find:
    """One bulky thing."""

    bounds: Bounds
    weight: float  # of the evidence for its place; it grows with its cells, and falls with their errors
    standing: float = 1.0  # falls when it should be in sight, and is not


class ObstacleSight:
    """The finder of obstacles, at one fixed camera whose pose is known."""

    def __init__(self, graph: Graph, rig: Rig, camera: str) -> None:
        self.camera, self._graph, self._rig, self._arm = camera, graph, rig, ArmSpheres(rig)
        self._view = Panorama.of(rig, rig.config.cameras[camera])
        self._cells, self._slants = self._view.on_table(_ROWS, _COLUMNS), self._view.slants()[None]

    @staticmethod
    def camera_of(rig: Rig) -> str | None:
        """The first that can tell how tall things are."""
        fixed = (name for name, each in rig.config.cameras.items() if not each.link and rig.knows_pose(name))
        return next(
            (name for name in fixed if Panorama.of(rig, rig.config.cameras[name]).shows_heights), None
        )

    def look(self, frame: Image, joints: Array) -> list[Find]:
        votes = self._graph({"panorama": self._view.cut(frame)[None], "slants": self._slants})["votes"][0]
        shown = np.flatnonzero(votes[:, 0] > _SHOWN)
        shown = shown[~self.hidden(self._cells[shown], joints)]
        finds, left = list[Find](), np.zeros(CELLS * CELLS, bool)
        left[shown] = True
        for code, weight in _gathered(votes[shown]):
            bounds = self._view.decode(code)
            if all(gaps(each.bounds, bounds.place) > 0.3 * bounds.radii[0] for each in finds):
                finds.append(Find(bounds, weight))
                left &= ~_covered(code)
        return finds + [Find(self._view.decode(code), _SLIGHT) for code in _posts(left)]

    def sure_of(self, frame: Image, joints: Array) -> list[Bounds]:
        """A rod that points at the camera looks much like a post, so this asks for clear evidence."""
        return [each.bounds for each in self.look(frame, joints) if each.weight > _SURE]

    def may_be_the_arm(self, find: Find, joints: Array) -> bool:
        """It is just where the arm is; or it is faint, and fingers in line with it may make it look tall."""
        is_in_line = find.weight < _SURE and self.hidden(_along(find.bounds), joints)[-1]
        return bool(is_in_line or self._arm.intrusions(joints[None], [find.bounds])[0] > 0)

    def hidden(self, points: Array, joints: Array) -> NDArray[np.bool_]:
        """Whether the arm or its load is in line with each point (N, 3)."""
        eye, tool = np.array(self._view.camera.position), self._rig.chain.tool_pose(joints)[:3, 3]
        centres = np.vstack([self._arm.centres(joints[None])[0], tool]) - eye
        radii = np.append(0.7 * self._arm.radii, _LOAD * self._view.scale)
        along = ((points - eye) / np.linalg.norm(points - eye, axis=1, keepdims=True)) @ centres.T
        return np.asarray((np.sum(centres**2, axis=1) - along**2 < radii**2).any(axis=1))


def _gathered(votes: Array) -> Iterator[tuple[Array, float]]:
    """Each thing's code and weight. A vote is a probability, a code, and its errors."""
    chances, codes, errors = votes[:, 0], votes[:, 1:7], votes[:, 7:]
    weights = chances[:, None] / (errors**2 + 0.5)
    reach = _AGREEING + np.outer(errors[:, 0], (1.0, 0.2)) + 0.3 * codes[:, [3, 5]]
    agree, left = (np.abs(codes[:, None, :2] - codes[:, :2]) < reach).all(axis=2), np.ones(len(votes), bool)
    while left.any():
        members = left & agree[(left * (agree @ (left * weights[:, 0]))).argmax()]
        left &= ~members
        if chances[members].sum() >= _FEWEST_CELLS:
            foot, top = (np.average(codes[members], axis=0, weights=each) for each in weights[members].T)
            foot[2] = top[2]
            yield foot, float(weights[members, 0].sum())


def _covered(code: Array) -> NDArray[np.bool_]:
    """The cells that such a thing accounts for."""
    foot, column, top, depth, _, width = code
    is_along = (foot - depth - STRIDE < _ROWS) & (top + depth + STRIDE / 2 > _ROWS)
    return np.asarray(is_along & (np.abs(_COLUMNS - column) < 1.2 * width + STRIDE / 2))


def _posts(cells: NDArray[np.bool_]) -> Iterator[Array]:
    """The codes of thin upright runs of cells. One that is partly behind another loses its votes to that."""
    for left, first, width, length, _ in cv2.connectedComponentsWithStats(
        cells.reshape(CELLS, -1).astype(np.uint8)
    )[2][1:]:
        if width <= 2 and length >= _POST:
            foot = STRIDE * min(first, first + length - 1.6 * _POST)  # its foot may be out of sight
            yield np.array([foot, STRIDE * (left + width / 2), STRIDE * (first + length) - 2, 3.0, 0.0, 3.0])


class Lookout:
    """The tracker of the obstacles on one table, from one observation to the next."""

    def __init__(self, sight: ObstacleSight) -> None:
        self._sight, self._known, self._time = sight, list[Find](), -np.inf

    def forget(self) -> None:
        self._known, self._time = [], -np.inf

    def obstacles(self, seen: Observation) -> list[Bounds]:
        if seen.time < self._time:  # another table
            self.forget()
        if seen.time >= self._time + _PERIOD and (frame := seen.images.get(self._sight.camera)) is not None:
            self._known, self._time = list(self._updated(frame, seen.state.joints)), seen.time
        return [each.bounds for each in self._known]

    def _updated(self, frame: Image, joints: Array) -> Iterator[Find]:
        finds = self._sight.look(frame, joints)
        for old in self._known:
            same = [each for each in finds if gaps(old.bounds, each.bounds.place) < _SAME]
            finds = [each for each in finds if not any(each is other for other in same)]
            if same:
                yield _blended(old, same[0])
            elif self._sight.hidden(_along(old.bounds), joints).any():
                yield old
            elif old.standing * _FADING > _FORGOTTEN:
                yield replace(old, standing=old.standing * _FADING)
        is_first = self._time == -np.inf
        yield from (each for each in finds if is_first or not self._sight.may_be_the_arm(each, joints))


def _along(thing: Bounds) -> Array:
    """Its foot, its middle and its top."""
    return np.column_stack([[thing.place] * 3, np.linspace(thing.bottom, thing.top, 3)])


def _blended(old: Find, new: Find) -> Find:
    weight = _KEPT * old.weight + new.weight
    share, first, second = new.weight / weight, vars(old.bounds), vars(new.bounds)
    return Find(Bounds(**{name: was + share * (second[name] - was) for name, was in first.items()}), weight)
