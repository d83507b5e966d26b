"""What differs from one simulated arm's table to another's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vla_drivers.rig import Rig, Vector
from vla_safety.errors import InputError
from vla_safety.types import Array


@dataclass(frozen=True)
class Setting:
    """The defaults are for a full-sized arm with a parallel gripper."""

    scale: float = 1.0  # of things, and of the distances that the expert and the referee go by
    area: tuple[tuple[float, float], tuple[float, float]] = (0.34, -0.28), (0.66, 0.28)  # of things' centres
    reach: tuple[float, float] = 0.0, 1.0  # their least and greatest distance from the base
    gap: float = 0.05  # between two things, when one is to be grasped: room for an open finger
    start: Vector = 0.45, 0.0, 0.3  # of the tool, where a scene does not say
    starts: tuple[Vector, Vector] = (0.35, -0.2, 0.24), (0.55, 0.2, 0.34)
    gain: float = 0.5  # the share of a joint's error that its motor closes in one physics step
    opening: float = 0.08  # between open fingers
    closes_along: float = np.pi / 2  # the angle from the tool's x axis
    fixed_jaw: float = 0.0  # with only one finger moving, the gap from the other to a centred object
    grip_effort: float = 20.0  # at each finger's joint
    finger_speed: float = 0.15

    def holds(self, spots: Array) -> NDArray[np.bool_]:
        """Whether things may stand at these x, y (N, 2)."""
        distance, (low, high) = np.hypot(*spots.T), self.area
        inside = ((spots >= low) & (spots <= high)).all(axis=1)
        return inside & (distance >= self.reach[0]) & (distance <= self.reach[1])


FULL_SIZE = Setting()
_SETTINGS = {
    "panda": FULL_SIZE,
    "ur5e": FULL_SIZE,
    "so101": Setting(
        scale=0.5,
        area=((0.14, -0.175), (0.295, 0.175)),
        reach=(0.178, 0.298),
        gap=0.029,
        start=(0.23, 0.0, 0.12),
        starts=((0.21, -0.08, 0.11), (0.25, 0.08, 0.15)),
        gain=0.2,
        opening=0.051,
        closes_along=0.0,
        fixed_jaw=0.009,
        grip_effort=0.3,
        finger_speed=2.5,
    ),
}


def setting_for(rig: Rig) -> Setting:
    if rig.robot_name not in _SETTINGS:
        raise InputError(f"the simulator has no scenes for {rig.robot_name}; it has {', '.join(_SETTINGS)}")
    return _SETTINGS[rig.robot_name]
