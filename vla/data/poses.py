"""A dataset's joints and gripper in a rig's terms: its order, radians, its zeros, and 0 closed to 1 open."""

from dataclasses import dataclass

import numpy as np

from vla.data.joints import joint_places
from vla.data.reader import Dataset
from vla.data.schema import ACTION, COMMANDED, INFO, STATE
from vla.data.units import Units, unit_sizes, unit_zeros
from vla_configs import presets
from vla_drivers.rig import Rig, load_rig
from vla_safety.errors import InputError
from vla_safety.types import Array

_ARMS = {  # by other programs' robot_type
    **{f"so{model}{role}": "so101" for model in ("100", "101", "") for role in ("", "_follower")},
    **{"ur5e": "ur5e", "panda": "panda", "franka": "panda"},
}
_ASTRAY = 0.3  # radians past a joint's range; a rig keeps well inside the stops
_SUNK = 0.06  # metres; a real SO-101 at rest on its table reads about 0.025, from play and calibration
_OFTEN = 0.05  # of an episode's frames


@dataclass(frozen=True)
class Conventions:
    """How another program wrote down an arm's pose. None is what the user has not said."""

    units: Units | None = None
    gripper: tuple[float, float] | None = None  # its value when closed, and when open
    older_zeros: bool | None = None  # an SO-100's or SO-101's, from before LeRobot moved them to mid-range


class PoseReader:
    """A converter of the columns that hold poses. Our own datasets need no `conventions`."""

    def __init__(self, dataset: Dataset, rig: Rig, conventions: Conventions) -> None:
        self.dataset, self.rig = dataset, rig
        self.conventions = Conventions("radians") if dataset.provenance else conventions
        self._orders = self._joint_orders()
        if not (units := self.conventions.units):
            raise InputError(
                f"{dataset.root} does not record its units; give --units degrees, percent or radians"
            )
        self._scale = unit_sizes(units, rig)
        self._offset = np.append(unit_zeros(units, rig), 0.0)
        if self.conventions.gripper:
            closed, opened = self.conventions.gripper
            self._scale[-1], self._offset[-1] = 1 / (opened - closed), closed / (closed - opened)
        if self.conventions.older_zeros:
            if not is_so_arm(rig) or units == "percent":
                raise InputError("--joint-zeros older is for an SO-100 or SO-101 in degrees; leave it out")
            self._scale[1] *= -1  # the lift was 90 degrees less today's, and the elbow 90 more
            self._offset[:-1] = 0, np.pi / 2, -np.pi / 2, 0, 0

    def ordered(self, values: np.ndarray, column: str) -> Array:
        """The rig's joints and then the gripper, still as they were recorded."""
        return values[:, self._orders[column]].astype(float)

    def converted(self, values: np.ndarray, column: str) -> Array:
        return self.ordered(values, column) * self._scale + self._offset

    def impossible(self, poses: Array, measured: bool) -> str | None:
        """What the arm cannot have done, if `poses` often show it. A goal may lie under the table."""
        chain, limits, joints = self.rig.chain, self.rig.limits, poses[:, :-1]
        turns = limits.upper - limits.lower > 5  # such a joint may be read anywhere in a turn
        lower = np.where(turns, np.minimum(limits.lower, -np.pi), limits.lower)
        upper = np.where(turns, np.maximum(limits.upper, np.pi), limits.upper)
        for extreme in np.quantile(joints, [_OFTEN, 1 - _OFTEN], axis=0):
            if (astray := np.maximum(lower - extreme, extreme - upper)).max() > _ASTRAY:
                joint = int(astray.argmax())
                return (
                    f"{chain.names[joint]} at {np.degrees(extreme[joint]):.0f} degrees, far outside its range"
                )
        if measured and not self.dataset.provenance and (depth := self.under_the_table(poses)) > _SUNK:
            return f"the tool {100 * depth:.0f} cm under the table"
        return None

    def under_the_table(self, poses: Array) -> float:
        """How many metres the tool often is."""
        heights = self.rig.chain.tool_poses(self.rig.chain.frames(poses[:, :-1]))[:, 2, 3]
        return self.rig.config.table_height - float(np.quantile(heights, _OFTEN))

    def _joint_orders(self) -> dict[str, list[int]]:
        """A column without names is taken as it comes, unless another shows that the order differs."""
        columns = [column for column in (STATE, ACTION, COMMANDED) if column in self.dataset.features]
        orders = {column: self._joint_order(column) for column in columns}
        unnamed = [column for column in columns if not self.dataset.features[column].each_name]
        if unnamed and any(order != sorted(order) for order in orders.values()):
            raise InputError(
                f"{self.dataset.root} has its joints in another order than the rig, and does not say the "
                f"order of {unnamed[0]}; give that column its names in {INFO}"
            )
        return orders

    def _joint_order(self, column: str) -> list[int]:
        feature, joints = self.dataset.features[column], self.rig.chain.names
        if (names := feature.each_name) and (places := joint_places(names, joints)):
            return places
        if feature.width != len(joints) + 1:
            raise InputError(
                f"{column} of {self.dataset.root} has {feature.width} numbers, and the rig's arm has "
                f"{len(joints)} joints and a gripper; name its own --rig, or leave --rig out"
            )
        if names:
            raise InputError(
                f"{column} of {self.dataset.root} holds {', '.join(names)}, which does not say which is "
                f"which of the rig's {', '.join(joints)} and gripper; give each the rig's name for it in "
                f"{INFO}, or leave --rig out"
            )
        return list(range(feature.width))


def is_so_arm(rig: Rig) -> bool:
    return tuple(rig.chain.names) == (
        "shoulder_pan",
        "shoulder_lift",
        "elbow_flex",
        "wrist_flex",
        "wrist_roll",
    )


def preset_rig(dataset: Dataset) -> Rig | None:
    """The simulated rig with the arm that the dataset names, if one ships."""
    robot = dataset.provenance.robot if dataset.provenance else _ARMS.get(dataset.robot.lower())
    return load_rig(f"sim-{robot}") if f"sim-{robot}" in presets("rigs") else None
