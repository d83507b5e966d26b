"""Whether a keep-out zone or the workspace would keep the hand from a task, asked before anything moves."""

import numpy as np

from vla_drivers.rig import Rig
from vla_safety.poses import pose
from vla_safety.types import Array, Reason

_CARRIED = 0.135  # metres over a full-sized table, at which the shipped policies carry things


def hand_at(rig: Rig, places: Array) -> Array:
    """The joints (K, n) that bring the tool to each x, y and z, pointing down."""
    return rig.joints_for(np.array([pose(place, (np.pi, 0, 0)) for place in places]), rig.home, rounds=20)


def limits_at(rig: Rig, places: Array) -> list[Reason]:
    """The gate's other limits depend on how the hand is turned, so they are left out."""
    met = rig.gate().obstacles(hand_at(rig, places))
    return [reason for reason in met if reason in (Reason.KEEP_OUT, Reason.WORKSPACE)]


def limits_along(rig: Rig, way: Array) -> list[Reason]:
    """For a load that is carried through each x and y."""
    height = rig.config.table_height + _CARRIED * rig.robot.tabletop.scale
    return limits_at(rig, np.column_stack([way, np.full(len(way), height)]))
