"""How deep the arm is in each forbidden region, at every point of a path.

Nearly always it is in none, so each check begins with boxes: round all that a part sweeps along the path, and
then round each of its spheres. Distances are taken only where boxes meet, which changes no result.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vla_safety._spheres import HELD, TOOL, Spheres, box
from vla_safety.kinematics import Chain
from vla_safety.limits import Body, Held, Limits, Space
from vla_safety.types import Array, Reason

_ROUNDING = 1e-12
_UNCHANGED = 1e-4  # metres
_DOWN = 3  # a box's row
_GIVE = 0.002  # metres by which a held object may press on the table, or on what it lay against
_SWAY = 0.005, 0.012  # metres more from a zone to a sagging arm; and to its load, which magnifies its play
_TILT = 0.05  # radians by which that play may tip the load towards the table

Flags = NDArray[np.bool_]
_any = np.count_nonzero  # several times as fast as `any`


@dataclass(frozen=True)
class Breach:
    """One kind of limit that a path breaks, by `depths` (K, C). They are zero where it holds."""

    reason: Reason
    depths: Array
    names: list[str]  # of each column, such as "hand against the table"

    @staticmethod
    def of(reason: Reason, depths: Array, name: Callable[[int], str]) -> "Breach | None":
        """Of the columns that are above zero anywhere, if any is."""
        if not _any(inside := depths > _ROUNDING):
            return None
        broken = np.flatnonzero(inside.any(axis=0))
        return Breach(reason, np.maximum(depths.take(broken, 1), 0.0), list(map(name, broken.tolist())))

    def during(self, rows: slice) -> "Breach | None":
        return Breach.of(self.reason, self.depths[rows], self.names.__getitem__)

    def beyond(self, row: int, tolerated: float) -> Array:
        """For each row (K,), the most by which it is deeper than both that one and `tolerated`."""
        return np.asarray((self.depths - np.maximum(self.depths[row] + _UNCHANGED, tolerated)).max(axis=1))

    def has_begun(self) -> bool:
        return bool(_any(self.depths[0] > _ROUNDING))

    def grows(self) -> bool:
        return bool(_any(self.depths[1:] - self.depths[:-1] > _ROUNDING))

    def eases(self) -> bool:
        return bool(_any(self.depths[0] - self.depths[-1] > _ROUNDING))


class Clearance:
    """The arm as spheres, against joint limits, workspace, table, keep-out zones and itself."""

    def __init__(
        self, chain: Chain, body: Body, limits: Limits, space: Space, held: Held | None = None
    ) -> None:
        self._chain, self._limits, self._space = chain, limits, space
        self._spheres = spheres = Spheres(chain, body, held)
        self._zones = np.array([box(zone.low, zone.high) for zone in space.keep_out]).reshape(-1, 6).T.copy()
        sway = np.any(limits.sag) * np.take(_SWAY, np.array(spheres.names)[spheres.part] == HELD)
        self._padding = spheres.radii + space.clearance + sway  # of each sphere's box
        first, second = spheres.pairs

        # How near each sphere's centre may come: to z = 0, to each zone, and to the other of a pair.
        table = space.table_height + space.table_clearance
        self._above = np.where(spheres.lifts, table + spheres.radii, -np.inf)
        self._beside = np.where(spheres.moves, self._padding, -np.inf)[:, None].repeat(len(space.keep_out), 1)
        self._apart = spheres.radii[first] + spheres.radii[second] + space.clearance

        # The box that each sphere's box must stay in, for the workspace and the table to be out of question.
        self._room = np.full((6, len(spheres.radii)), np.inf)
        self._room[:, 0] = box(space.workspace.low, space.workspace.high) + self._padding[0]
        self._room[_DOWN, 1:] = (self._padding - self._above)[1:]

    def grasped_at(self, path: Array) -> None:
        """Lets the held object come as near to each thing as it is in these configurations (K, n).

        So what was grasped on the table, or against a zone, can be lifted and set down again.
        """
        spheres = self._spheres
        centres = spheres.centres(self._chain.frames(path), np.arange(len(spheres.radii)))
        held = spheres.part == spheres.names.index(HELD)
        corners, pairs = held & (spheres.radii == 0), held[spheres.pairs[1]]
        self._above[held] = -np.inf
        levers = _lengths(centres[:, 0, corners] - centres[:, 0, :1])  # from the tool
        floor = self._space.table_height + _TILT * np.any(self._limits.sag) * levers
        self._above[corners] = np.minimum(floor, centres[2][:, corners].min()) - _GIVE
        self._room[_DOWN, held] = (self._padding - self._above)[held]
        to_zones = _to_boxes(centres[:, :, held, None], self._zones[:, None, None])
        self._beside[held] = np.minimum(self._beside[held], to_zones.min(axis=0) - _GIVE)
        first, second = spheres.pairs[:, pairs]
        to_arm = _lengths(centres[..., first] - centres[..., second])
        self._apart[pairs] = np.minimum(self._apart[pairs], to_arm.min(axis=0) - _GIVE)

    def breaches(self, path: Array, frames: Array) -> list[Breach]:
        """Along configurations (K, n), with their `Chain.frames`."""
        spheres, limits, found = self._spheres, self._limits, []
        boxes = spheres.sweep(frames) + self._padding
        parts = np.maximum.reduceat(boxes, spheres.starts, 1)
        if _any(path < limits.lower) or _any(path > limits.upper):
            found.append(self._past_joint_limits(path))
        if _any(out := boxes > self._room):
            found += [
                self._out_of_workspace(frames) if _any(out[:, 0]) else None,
                self._in_table(frames, out[_DOWN]),
            ]
        if _any(near := _meet(parts, spheres.part_pairs)):
            found.append(self._in_itself(frames, boxes, near))
        if self._space.keep_out and _any(near := _touch(parts[..., None], self._zones[:, None])):
            found.append(self._in_zones(frames, boxes, near))
        return [breach for breach in found if breach]

    def _past_joint_limits(self, path: Array) -> Breach | None:
        depths = np.maximum(self._limits.lower - path, path - self._limits.upper)
        return Breach.of(Reason.JOINT_LIMIT, depths, lambda joint: at_its_limit(self._chain.names[joint]))

    def _out_of_workspace(self, frames: Array) -> Breach | None:
        tool, room = self._chain.tool_points(frames), self._space.workspace
        depths = np.maximum(room.low - tool, tool - room.high)
        return Breach.of(
            Reason.WORKSPACE, depths, lambda axis: f"{TOOL} at the workspace's end in {'xyz'[axis]}"
        )

    def _in_table(self, frames: Array, low_spheres: Flags) -> Breach | None:
        (low,) = low_spheres.nonzero()
        depths = self._above[low] - self._spheres.centres(frames, low)[2]
        return Breach.of(Reason.TABLE, depths, lambda at: self._against(low[at], "the table"))

    def _in_itself(self, frames: Array, boxes: Array, part_pairs: Flags) -> Breach | None:
        """The deepest for each two parts, so that a folded arm may open while its spheres slide along."""
        spheres = self._spheres
        (near,) = part_pairs.repeat(spheres.pair_counts).nonzero()
        near = near[_meet(boxes, spheres.pairs.take(near, 1))]
        if not len(near):
            return None
        first, second = pairs = spheres.pairs.take(near, 1)
        centres = spheres.centres(frames, pairs.ravel())
        depths = self._apart[near] - _lengths(centres[..., : len(near)] - centres[..., len(near) :])
        if not _any(depths > _ROUNDING):
            return None
        _, starts = np.unique(spheres.part_pair[near], return_index=True)
        return Breach.of(
            Reason.SELF_COLLISION,
            np.maximum.reduceat(depths, starts, axis=1),
            lambda at: self._against(second[starts[at]], spheres.names[spheres.part[first[starts[at]]]]),
        )

    def _in_zones(self, frames: Array, boxes: Array, parts_near: Flags) -> Breach | None:
        zones = np.flatnonzero(parts_near.any(axis=0))
        among, near = _touch(boxes[:, None], self._zones.take(zones, 1)[..., None]).nonzero()
        zones = zones[among]
        distances = _to_boxes(self._spheres.centres(frames, near), self._zones.take(zones, 1)[:, None])
        return Breach.of(
            Reason.KEEP_OUT,
            self._beside[near, zones] - distances,
            lambda at: self._against(near[at], self._space.keep_out[zones[at]].name),
        )

    def _against(self, sphere: int, what: str) -> str:
        return f"{self._spheres.names[self._spheres.part[sphere]]} against {what}"


def at_its_limit(joint: str) -> str:
    return f"{joint} at the end of its range"


def _meet(boxes: Array, pairs: NDArray[np.intp]) -> Flags:
    """Whether each of these pairs (2, N) among boxes (6, S) overlaps."""
    both = boxes.take(pairs, 1)
    return _touch(both[:, 0], both[:, 1])


def _touch(a: Array, b: Array) -> Flags:
    """Whether boxes (6, ...) overlap: along each direction, one reaches as far as the other begins."""
    meet: Flags = np.logical_and.reduce(a >= -b[::-1])
    return meet


def _lengths(vectors: Array) -> Array:
    """From (3, ...) to (...)."""
    return np.sqrt(np.add.reduce(vectors * vectors))


def _to_boxes(points: Array, boxes: Array) -> Array:
    """The distances from points (3, ...) to boxes (6, ...): negative inside."""
    beyond = np.maximum(points - boxes[:3], -boxes[:2:-1] - points)
    return _lengths(np.maximum(beyond, 0.0)) + np.minimum(beyond.max(axis=0), 0.0)
