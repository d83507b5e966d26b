"""How deep the arm is in each forbidden region, at every point of a path."""

from itertools import combinations

import numpy as np

from vla_safety.errors import InputError
from vla_safety.kinematics import Chain
from vla_safety.limits import Body, Box, Limits, Space
from vla_safety.types import Array, Reason

_LEVEL = 1e-4  # radians; a URDF may give pi in a few digits


class Clearance:
    """The arm as spheres, against joint limits, workspace, table, keep-out zones and itself."""

    def __init__(self, chain: Chain, body: Body, limits: Limits, space: Space) -> None:
        carriers = (each.link for each in body.attachments)
        unknown = set(body.spheres).union(carriers, *body.never_touch) - set(chain.links)
        if unknown:
            raise InputError(f"the URDF has no link {min(unknown)!r}; it has {', '.join(chain.links)}")
        self._chain, self._limits, self._space = chain, limits, space
        parts = body.spheres | {each.name: each.spheres for each in body.attachments}
        mounts = chain.links | {each.name: chain.links[each.link] for each in body.attachments}
        links = [name for name, rows in parts.items() for _ in rows]
        frames = np.array([mounts[name].frame for name in links])
        spheres = np.concatenate(list(parts.values()))
        self._radii = spheres[:, 3]

        # One matrix takes all frames, laid side by side, to all sphere centres.
        placement = np.zeros((len(chain.names) + 1, 4, len(links)))
        for index, name in enumerate(links):
            placement[frames[index], :, index] = mounts[name].offset @ [*spheres[index, :3], 1]
        self._placement = placement.reshape(-1, len(links))
        # The base cannot move away from anything, and stands on the table.
        self._moving = np.flatnonzero(frames > 0)
        # Nor can a shoulder that only turns about the vertical come any nearer to the table.
        self._lifting = np.flatnonzero(frames[self._moving] > _level_joints(chain))

        pairs = [
            (a, b)
            for a, b in combinations(range(len(links)), 2)
            if abs(frames[a] - frames[b]) > 1 and {links[a], links[b]} not in body.never_touch
        ]
        pairs.sort(key=lambda pair: (links[pair[0]], links[pair[1]]))
        self._link_pair = np.unique([f"{links[a]} {links[b]}" for a, b in pairs], return_inverse=True)[1]
        self._first, self._second = (np.array([pair[end] for pair in pairs], np.intp) for end in (0, 1))
        self._apart = self._radii[self._first] + self._radii[self._second] + space.clearance

    def depths(self, path: Array, frames: Array) -> dict[Reason, Array]:
        """For each reason, (K, constraints): above zero where that constraint is broken.

        `path` (K, n) holds configurations, and `frames` is `Chain.frames` of them.
        """
        limits, space = self._limits, self._space
        tool = self._chain.tool_poses(frames)[:, :3, 3]
        rows = frames[:, :, :3].swapaxes(1, 2).reshape(3 * len(path), -1)
        centres = (rows @ self._placement).reshape(len(path), 3, -1)
        moving, radii = centres.take(self._moving, 2), self._radii[self._moving]
        depths = {
            Reason.JOINT_LIMIT: np.maximum(limits.lower - path, path - limits.upper),
            Reason.WORKSPACE: np.maximum(space.workspace.low - tool, tool - space.workspace.high),
            Reason.TABLE: space.table_height
            + space.table_clearance
            + (radii - moving[:, 2])[:, self._lifting],
            Reason.SELF_COLLISION: self._overlaps(centres),
        }
        if space.keep_out:
            zones = [radii + space.clearance - _signed_distances(box, moving) for box in space.keep_out]
            depths[Reason.KEEP_OUT] = np.concatenate(zones, axis=1)
        return depths

    def _overlaps(self, centres: Array) -> Array:
        """The deepest for each two links, so that a folded arm may open while its spheres slide along.

        Leaves out spheres that start further apart than both travel along the path.
        """
        first, second, start = self._first, self._second, centres[:1]
        travel = _distances(centres, start).max(axis=0)
        gap = _distances(start.take(first, 2), start.take(second, 2))[0] - self._apart
        near = np.flatnonzero(gap <= travel[first] + travel[second])
        each = self._apart[near] - _distances(centres.take(first[near], 2), centres.take(second[near], 2))
        return np.maximum.reduceat(each, np.flatnonzero(np.diff(self._link_pair[near], prepend=-1)), axis=1)


def _level_joints(chain: Chain) -> int:
    """How many joints, from the base on, neither raise nor tilt what they carry."""
    rise_and_tilt = chain.jacobians(chain.frames(np.zeros((1, len(chain.names)))))[0, 2:5]
    return int(np.cumprod(np.abs(rise_and_tilt).max(axis=0) < _LEVEL).sum())


def _distances(a: Array, b: Array | float) -> Array:
    """Between points (K, 3, S): (K, S)."""
    between = a - b
    return np.sqrt(np.einsum("kis,kis->ks", between, between))


def _signed_distances(box: Box, points: Array) -> Array:
    """From points (K, 3, S) to a box, (K, S): negative inside it."""
    beyond = np.maximum(box.low[:, None] - points, points - box.high[:, None])
    return _distances(np.maximum(beyond, 0.0), 0.0) + np.minimum(beyond.max(axis=1), 0.0)
