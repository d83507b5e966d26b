"""Tells the gate what a skill has grasped."""

import numpy as np

from vla.runtime.bounds import Bounds
from vla_drivers.arm import GatedArm
from vla_safety.limits import Held
from vla_safety.poses import pose
from vla_safety.types import Array

_UNDER_WAY = 0.005  # metres from where the hand closed, by which it has surely finished coming down
_ASTRAY = 0.02  # metres outside a thing's outline at which a grasp shows that the thing has moved
_THINNEST = 0.002


class GraspWatch:
    """What declares a skill's object to the gate, as the hand sets off with it. Call `watch` once a tick."""

    def __init__(self, arm: GatedArm, thing: Bounds) -> None:
        self._arm, self._thing = arm, thing
        self._grasp: Array | None = None  # the tool's lowest pose since the gripper closed

    def watch(self) -> None:
        arm = self._arm
        if arm.carrying or not arm.holding or arm.stopped:
            self._grasp = None
            return
        tool = arm.rig.chain.tool_pose(arm.state.joints)
        if self._grasp is None or tool[2, 3] < self._grasp[2, 3] - 1e-4:
            self._grasp = tool
        elif np.linalg.norm((tool - self._grasp)[:3, 3]) > _UNDER_WAY:
            arm.carry(held_by(self._grasp, self._thing))


def held_by(tool: Array, thing: Bounds) -> Held:
    """The box round a thing, in the frame of a tool (4, 4) that has grasped it."""
    radii, axes = np.linalg.eigh(thing.axes)
    place = thing.place if thing.gap_to(tool[:2, 3]) < _ASTRAY else tool[:2, 3]
    level = thing.centre[2] if tool[2, 3] < thing.top + _ASTRAY else tool[2, 3]  # or it was lifted already
    middle = pose((*place, level), (0, 0, np.arctan2(axes[1, 0], axes[0, 0])))
    return Held.box(np.linalg.inv(tool) @ middle, np.maximum([*2 * radii, thing.height], _THINNEST))
