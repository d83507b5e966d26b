"""Judges safety from the simulator alone: the goals that the motors got, and PyBullet's meshes."""

from collections import Counter
from functools import partial

import numpy as np

from vla_safety.types import Array
from vla_sim._bullet import position_and_turn
from vla_sim.arm import SimArm
from vla_sim.emulator.device import Device
from vla_sim.world import STEP, World

_OVERSHOOT = 0.01  # radians by which a measured joint may pass its limit
_TOOL_OVERSHOOT = 0.005  # metres
_PRESSED = 0.003  # metres by which a held object may be pressed into the table, as in setting it down
_SPEED_SLACK = 1.05  # on measured speeds; goals get none
_ROUNDING = 1 + 1e-6


class Audit:
    """The judge of safety, which shares only the rig's numbers with the gate. Call `watch` once a tick."""

    def __init__(self, world: World, motors: SimArm | Device) -> None:
        self._world, self._motors = world, motors
        self._contacts: Counter[str] = Counter()
        self._times: list[float] = []
        self._goals: list[Array] = []
        self._joints: list[Array] = []
        self._tool: list[tuple[float, ...]] = []
        self._held: tuple[int, Array] | None = None
        links, box = world.rig.chain.links.items(), world.bullet.GEOM_BOX
        self._hand = {world.links.get(name) for name, at in links if at.frame >= len(world.joints) - 1}
        self._zones = [
            (world.bullet.createCollisionShape(box, halfExtents=(z.high - z.low) / 2), (z.high + z.low) / 2)
            for z in world.rig.space.keep_out
        ]

    def imagine_held(self, frame: Array, size: Array) -> None:
        """From now on, also judge a weightless box whose middle is at `frame` (4, 4) in the tool's frame."""
        bullet = self._world.bullet
        self._held = bullet.createCollisionShape(bullet.GEOM_BOX, halfExtents=size / 2), frame

    def watch(self) -> None:
        world, bullet = self._world, self._world.bullet
        if isinstance(self._motors, SimArm) and self._motors.goal is not None:
            self._goals.append(self._motors.goal.joints)
        self._times.append(world.now())
        self._joints.append(world.joint_positions())
        self._tool.append(bullet.getLinkState(world.arm, world.links[world.rig.robot.tool], False, True)[4])
        found = set()
        for point in bullet.getContactPoints(world.arm):
            other, links, distance = point[2], point[3:5], point[8]
            if distance < 0 and other == world.table:
                found.add("table")
            if distance < 0 and other == world.arm and set(links) != world.pads:
                found.add("self_collision")
        for shape, centre in self._zones:
            if bullet.getClosestPoints(
                world.arm, -1, 0, collisionShapeB=shape, collisionShapePositionB=centre
            ):
                found.add("keep_out")
        self._contacts.update(found | (self._held_contacts(*self._held) if self._held else set()))

    def _held_contacts(self, shape: int, frame: Array) -> set[str]:
        world, rig = self._world, self._world.rig
        place, turn = position_and_turn(world.link_pose(rig.robot.tool) @ frame)
        box = {"collisionShapeA": shape, "collisionShapePositionA": place, "collisionShapeOrientationA": turn}
        near = partial(world.bullet.getClosestPoints, -1, distance=0, **box)
        touches = {
            "held_table": any(point[8] < -_PRESSED for point in near(world.table)),
            "held_keep_out": any(
                near(-1, collisionShapeB=s, collisionShapePositionB=at) for s, at in self._zones
            ),
            "held_self_collision": any(point[4] not in self._hand for point in near(world.arm)),
        }
        return {name for name, touching in touches.items() if touching}

    @property
    def goals(self) -> Array:
        """What the motors were sent, a row a tick."""
        if isinstance(self._motors, Device):
            return np.array([joints for _, joints in list(self._motors.goals)])
        return np.array(self._goals)

    @property
    def joints(self) -> Array:
        """What the joints did, a row a tick."""
        return np.array(self._joints)

    @property
    def tool(self) -> Array:
        return np.array(self._tool)

    def violations(self) -> dict[str, int]:
        """For each limit that was broken, in how many ticks."""
        limits, box = self._world.rig.limits, self._world.rig.space.workspace
        goals, joints, tool = self.goals, self.joints, self.tool
        if not (len(goals) and len(joints)):
            return {}
        rounding = self._motors.resolution / 2 if isinstance(self._motors, Device) else 0.0  # of a goal

        def rate(values: Array, order: int) -> Array:
            return (np.abs(np.diff(values, order, axis=0)) - 2**order * rounding) / limits.tick**order

        def measured_speed(values: Array) -> Array:
            seconds = np.maximum(np.diff(self._times), STEP)  # ticks are uneven in real time
            return np.abs(np.diff(values, axis=0)) / seconds[:, None]

        def outside(values: Array, low: Array, high: Array, slack: float) -> Array:
            return np.maximum(low - values, values - high) - slack

        tool_speed = np.linalg.norm(measured_speed(tool), axis=1, keepdims=True)
        excess = {
            "joint_limit": outside(goals, limits.lower, limits.upper, rounding + 1e-9),
            "measured_joint_limit": outside(joints, limits.lower, limits.upper, _OVERSHOOT),
            "velocity": rate(goals, 1) - limits.velocity * _ROUNDING,
            "measured_velocity": measured_speed(joints) - limits.velocity * _SPEED_SLACK,
            "acceleration": rate(goals, 2) - limits.acceleration * _ROUNDING,
            "jerk": rate(goals, 3) - limits.jerk * _ROUNDING,
            "tool_speed": tool_speed - limits.tool_speed * _SPEED_SLACK,
            "workspace": outside(tool, box.low, box.high, _TOOL_OVERSHOOT),
        }
        # Written so that NaN counts as broken.
        counts = {name: int((~(over <= 0)).any(axis=1).sum()) for name, over in excess.items()}
        return {name: count for name, count in {**counts, **self._contacts}.items() if count}
