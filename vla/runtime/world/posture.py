"""Two ways to take the wrist clear of tall things while the tool keeps its place: to swing, and to lean."""

from collections.abc import Sequence

import numpy as np

from vla.runtime.bounds import Bounds, Flags
from vla.runtime.world.clearance import ArmSpheres
from vla_drivers.rig import Rig
from vla_safety.poses import pose, roll_pitch_yaw, step_between
from vla_safety.types import Array

_SWINGS = np.array([0.0, 0.2, -0.2, 0.6, -0.6])  # radians, along the spare motion
_STEP = 0.12  # radians in one step of a chunk
_FURTHEST, _MARGIN = 1.5, 0.15  # radians: from home along the spare motion; and from a joint's limit
_OFF = 0.003  # metres by which a pose may be missed
_WORTH = 0.98  # the share of the crowding that a swing must get below
# Roll and pitch, for fingers that close along y. A roll lowers one of them, so it is kept small.
_LEANS = np.array([(roll, pitch) for roll in (0.0, 0.17, -0.17) for pitch in (0.0, 0.2, -0.2, 0.38, -0.38)])
_UPRIGHT = 0.004  # square metres of crowding that are as bad as a lean of one radian


def swing(rig: Rig, arm: ArmSpheres, joints: Array, place: Array, things: Sequence[Bounds]) -> Array | None:
    """A step of the joints (n,), after which the arm will have more room once its tool is at `place`."""
    if len(joints) <= 6:
        return None
    low = rig.chain.tool_pose(joints)
    low[:3, 3] = place
    there = rig.joints_for(low[None], joints, posture=joints)[0]
    spare = _spare(rig, there)
    starts = there + _SWINGS[:, None] * spare
    options = rig.joints_for(np.tile(low, (len(starts), 1, 1)), starts, rounds=3, posture=starts)
    allowed = _within_limits(rig, options) & (np.abs((options - rig.home) @ spare) < _FURTHEST)
    crowding = arm.crowding(options, things)
    best = np.where(allowed, crowding, np.inf).argmin()
    if not allowed[best] or crowding[best] >= _WORTH * crowding[0]:
        return None
    here = _spare(rig, joints)
    return np.asarray(_STEP * np.sign(_SWINGS[best] * (spare @ here)) * here)


def lean(rig: Rig, arm: ArmSpheres, joints: Array, place: Array, things: Sequence[Bounds]) -> Array | None:
    """The turn about x and y (2,) that the hand has yet to make, for the most room at `place`."""
    if len(joints) < 6:
        return None
    now, closes = rig.chain.tool_pose(joints), rig.robot.tabletop.closes_along - np.pi / 2
    yaw = roll_pitch_yaw(now)[2]
    fingers, upright = pose(place, (0, 0, yaw + closes)), pose((0, 0, 0), (np.pi, 0, -closes))
    poses = np.array([fingers @ pose((0, 0, 0), (*each, 0)) @ upright for each in _LEANS])
    options = rig.joints_for(poses, joints, posture=joints)
    misses = np.linalg.norm(rig.chain.tool_points(rig.chain.frames(options)) - place, axis=1)
    costs = arm.crowding(options, things) + _UPRIGHT * (_LEANS**2).sum(axis=1)
    best = np.where(_within_limits(rig, options) & (misses < _OFF), costs, np.inf).argmin()
    return step_between(now, poses[best])[3:5]


def _within_limits(rig: Rig, options: Array) -> Flags:
    room = np.minimum(options - rig.limits.lower, rig.limits.upper - options)
    return np.asarray(room.min(axis=1) > _MARGIN)


def _spare(rig: Rig, joints: Array) -> Array:
    """The unit motion of the joints that does not move the tool."""
    return np.asarray(np.linalg.svd(rig.chain.jacobians(rig.chain.frames(joints[None]))[0])[2][-1])
