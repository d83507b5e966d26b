"""The simulated gripper: whatever joints the URDF has beyond the arm's last, moving as one."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from vla_drivers.rig import Rig
from vla_safety.types import Array
from vla_safety.urdf import MOVING, driver_of, joint_ranges, joints_to, parse_xml
from vla_sim._bullet import Bullet, frame_of
from vla_sim.settings import Setting

_GEARING = 2e-3  # kg m^2 that a motor's gears add to each link of a linkage; the solver needs them too


class SimGripper:
    """Fingers that slide, swing or ride on a linkage of `mimic` joints; or none.

    PyBullet numbers a joint and its link alike. Each of `fingers` goes evenly from `closed` to `opened`.
    """

    def __init__(
        self, bullet: Bullet, arm: int, links: Mapping[str, int], rig: Rig, setting: Setting
    ) -> None:
        self._bullet, self._arm, self._setting, self._tool = bullet, arm, setting, links[rig.robot.tool]
        robot, ranges, chain = parse_xml(rig.urdf), joint_ranges(rig.urdf), rig.chain
        paths = {
            name: joints_to(name, robot) for name in links if chain.links[name].frame == chain.tool.frame
        }
        self.fingers, drivers, ends = list[int](), [], []
        for name, (*_, joint) in paths.items():
            driver, gain, offset = driver_of(joint.get("name", ""), robot)
            if joint.get("type") in MOVING and driver in ranges and driver not in chain.names and gain:
                self.fingers.append(links[name])
                drivers.append(driver)
                ends.append(gain * np.array(ranges[driver]) + offset)

        # What the fingers carry grips. So does a jaw that one finger closes on.
        own = {bullet.getJointInfo(arm, finger)[1].decode() for finger in self.fingers}
        self.pads = {links[name] for name, path in paths.items() if own & {each.get("name") for each in path}}
        self.closed, self.opened = np.reshape(ends, (-1, 2)).T
        for driver in dict.fromkeys(drivers):
            self._find_open_end(np.array(drivers) == driver)
        self.pads |= {links[name] for name in paths if "jaw" in name}
        self._fit([links[name] for name in paths])

    def positions(self, gripper: float) -> Array:
        return self.closed + gripper * (self.opened - self.closed)

    def place(self, gripper: float) -> None:
        self._put(self.positions(gripper))
        self._asked = gripper

    def opening(self, positions: list[float]) -> float:
        """From 0 closed to 1 open. With no fingers, it is what was last asked for."""
        shares = (positions - self.closed) / (self.opened - self.closed)
        return sum(shares.tolist()) / len(shares) if self.fingers else self._asked

    def drive(self, gripper: float) -> None:
        """The setting's force and speed are at the fingertips, and the joints share that work."""
        setting, self._asked = self._setting, gripper
        levers = setting.opening / 2 / np.abs(self.opened - self.closed)
        for finger, position, lever in zip(self.fingers, self.positions(gripper), levers, strict=True):
            self._bullet.setJointMotorControl2(
                self._arm,
                finger,
                self._bullet.POSITION_CONTROL,
                targetPosition=position,
                force=setting.grip_effort * lever * 2 / len(self.fingers),
                positionGain=setting.gain,
                maxVelocity=setting.finger_speed / lever,
            )

    def _put(self, positions: Array) -> None:
        for finger, position in zip(self.fingers, positions, strict=True):
            self._bullet.resetJointState(self._arm, finger, position)

    def _find_open_end(self, driven: np.ndarray) -> None:
        """No URDF says which it is: the one at which the pads are further from the tool's axis."""
        other = np.where(driven, self.opened, self.closed)
        if self._spread(other) < self._spread(self.closed):
            self.closed, self.opened = other, np.where(driven, self.closed, self.opened)

    def _spread(self, positions: Array) -> float:
        self._put(positions)
        tool = frame_of(*self._bullet.getLinkState(self._arm, self._tool, computeForwardKinematics=True)[4:6])
        middles = np.array([np.mean(self._bullet.getAABB(self._arm, pad), axis=0) for pad in self.pads])
        return float(np.linalg.norm((middles - tool[:3, 3]) @ tool[:3, :2], axis=1).sum())

    def _fit(self, parts: list[int]) -> None:
        """Gears tie the fingers together, as on a real hand. Of its parts, only two plain pads can meet."""
        bullet, arm, origin, travel = self._bullet, self._arm, (0, 0, 0), self.opened - self.closed
        for index, finger in enumerate(self.fingers[1:], start=1):
            gear = bullet.createConstraint(
                arm, self.fingers[0], arm, finger, bullet.JOINT_GEAR, (1, 0, 0), origin, origin
            )
            ratio = -travel[0] / travel[index]
            apart = self.closed[0] + ratio * self.closed[index]
            bullet.changeConstraint(
                gear, gearRatio=ratio, relativePositionTarget=apart, erp=0.2, maxForce=100
            )
        for finger in self.fingers if len(self.fingers) > 1 else ():
            if bullet.getJointInfo(arm, finger)[2] == bullet.JOINT_REVOLUTE:
                bullet.changeDynamics(arm, finger, localInertiaDiagonal=[_GEARING] * 3)
        for pad in self.pads:
            spinning = 0.005 * self._setting.scale
            bullet.changeDynamics(arm, pad, lateralFriction=1.5, spinningFriction=spinning, frictionAnchor=1)
        for pair in combinations(parts, 2):
            if set(pair) != self.pads:
                bullet.setCollisionFilterPair(arm, arm, *pair, False)
