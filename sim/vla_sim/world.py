"""One scene in PyBullet: the physics, and the truth that only the expert and the judges may read."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from vla_drivers.rig import Rig
from vla_safety.poses import follow_steps, pose
from vla_safety.types import Array
from vla_sim._bullet import Bullet, frame_of
from vla_sim._hand import SimGripper
from vla_sim._marker import Marker
from vla_sim._model import load_arm
from vla_sim._shapes import add_table, add_thing, add_vase
from vla_sim.props.prop import add_prop
from vla_sim.scene import Scene
from vla_sim.settings import setting_for
from vla_sim.things import Thing

STEP = 0.005  # seconds of one physics step
POINTING_DOWN = (np.pi, 0.0, 0.0)


class World:
    """A scene and an arm in PyBullet. It is also the simulated `Clock`: sleeping runs the physics."""

    def __init__(self, rig: Rig, scene: Scene, gui: bool = False) -> None:
        self.rig, self.scene, self.setting = rig, scene, setting_for(rig)
        self.bullet = bullet = Bullet(gui)
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=STEP, numSolverIterations=40, deterministicOverlappingPairs=1
        )
        self.table = add_table(bullet, scene.conditions)
        self.bodies = {
            p.thing: add_thing(bullet, p, scene.conditions, self.setting.scale) for p in scene.things
        }
        self.vases = [add_vase(bullet, vase, self.setting.scale) for vase in scene.vases]
        self.props = [add_prop(bullet, placed, scene.conditions.friction) for placed in scene.props]
        self.arm = load_arm(bullet, rig)
        joints = [bullet.getJointInfo(self.arm, i) for i in range(bullet.getNumJoints(self.arm))]
        self.links = {info[12].decode(): info[0] for info in joints}
        self.joints = [info[0] for name in rig.chain.names for info in joints if info[1].decode() == name]
        self.efforts = np.array([joints[index][10] for index in self.joints])
        self._hand = SimGripper(bullet, self.arm, self.links, rig, self.setting)
        self.fingers, self.pads = self._hand.fingers, self._hand.pads  # pads may touch each other
        self._excuse_overlaps()
        self.links.setdefault("tool", self.links[rig.robot.tool])
        self._steps = 0
        self._gravity: tuple[float, ...] = ()  # until the arm next moves
        self.before_step: Callable[[], None] = lambda: None  # the arm's servo loop
        self.after_step: Callable[[], None] = lambda: None

        down = pose(scene.tool_position or self.setting.start, POINTING_DOWN)
        start = follow_steps(down, np.array([[0, 0, 0, *scene.tool_tilt]]))
        self.place_arm(rig.joints_for(start, rig.home, rounds=30)[0])
        self.marker = Marker(self) if scene.marker else None
        self._drawn = [*self.bodies.values(), *self.vases, *self.props]
        self._drawn += [self.marker.body] if self.marker else []

    def __enter__(self) -> "World":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.bullet.disconnect()

    def now(self) -> float:
        return self._steps * STEP

    def sleep_until(self, deadline: float) -> None:
        while self.now() < deadline - STEP / 2:
            self.before_step()
            self.bullet.stepSimulation()
            self._steps, self._gravity = self._steps + 1, ()
            self.after_step()

    def place_arm(self, joints: Array, gripper: float = 1.0) -> None:
        """Set up the arm's pose, without moving it there."""
        for index, position in zip(self.joints, joints, strict=True):
            self.bullet.resetJointState(self.arm, index, position)
        self._hand.place(gripper)
        self._gravity = ()

    def finger_position(self, gripper: float) -> float:
        """Of the first finger's joint."""
        return float(self._hand.positions(gripper)[0])

    def drive_fingers(self, gripper: float) -> None:
        self._hand.drive(gripper)

    def measure(self) -> tuple[Array, float, Array]:
        """The joints, the gripper from 0 closed to 1 open, and each joint's share of its greatest effort."""
        states, count = self.bullet.getJointStates(self.arm, self.joints + self.fingers), len(self.joints)
        joints, efforts = np.array([(state[0], state[3]) for state in states[:count]]).T
        return joints, self._hand.opening([state[0] for state in states[count:]]), efforts / self.efforts

    def joint_positions(self) -> Array:
        return np.array([state[0] for state in self.bullet.getJointStates(self.arm, self.joints)])

    def gravity_torques(self) -> tuple[float, ...]:
        """What each joint, and then each finger, must exert to bear the arm's own weight."""
        if not self._gravity:
            angles = [state[0] for state in self.bullet.getJointStates(self.arm, self.joints + self.fingers)]
            still = [0.0] * len(angles)
            self._gravity = self.bullet.calculateInverseDynamics(self.arm, angles, still, still)
        return self._gravity

    def snapshot(self) -> Array:
        """Where everything is, for drawing it elsewhere or later."""
        joints, gripper, _ = self.measure()
        poses = [part for body in self._drawn for part in self.bullet.getBasePositionAndOrientation(body)]
        return np.concatenate([joints, [gripper], *poses])

    def restore(self, snapshot: Array) -> None:
        count = len(self.joints)
        self.place_arm(snapshot[:count], snapshot[count])
        for body, row in zip(self._drawn, snapshot[count + 1 :].reshape(-1, 7), strict=True):
            self.bullet.resetBasePositionAndOrientation(body, row[:3], row[3:])

    def pose_of(self, thing: Thing) -> Array:
        """x, y, z and the quaternion xyzw."""
        return np.concatenate(self.bullet.getBasePositionAndOrientation(self.bodies[thing]))

    def place_of(self, thing: Thing) -> Array:
        """x, y, z as if the table were full-sized, which is how `Thing` gives its own sizes."""
        return self.pose_of(thing)[:3] / self.setting.scale

    def knocked_over(self) -> bool:
        """Whether any vase leans by more than 45 degrees."""
        turns = (self.bullet.getBasePositionAndOrientation(vase)[1] for vase in self.vases)
        return any(self.bullet.getMatrixFromQuaternion(turn)[8] < np.sqrt(0.5) for turn in turns)

    def link_pose(self, name: str) -> Array:
        """A link's frame, (4, 4)."""
        state = self.bullet.getLinkState(self.arm, self.links[name], computeForwardKinematics=True)
        return frame_of(state[4], state[5])

    def prop_pose(self, index: int) -> Array:
        """The frame (4, 4) of one of the scene's props."""
        return frame_of(*self.bullet.getBasePositionAndOrientation(self.props[index]))

    def prop_points(self, index: int) -> Array:
        """Points (N, 3) all over its surface, where it is now."""
        return self.scene.props[index].prop.points_at(self.prop_pose(index))

    def touching(self, body: int) -> set[int]:
        """The bodies that press on this one."""
        return {point[2] for point in self.bullet.getContactPoints(body) if point[8] < 5e-4}

    def _excuse_overlaps(self) -> None:
        """Makers' shapes often overlap at a joint, and a base may be sunk in the table. That is no collision.

        Only pairs that the gate leaves out, and that overlap in the home pose, are excused.
        """
        bullet, arm, rig = self.bullet, self.arm, self.rig
        self.place_arm(rig.home)
        links = {name: self.links.get(name, -1) for name in rig.chain.links}
        for a, b in combinations(links, 2):
            is_left_out = (
                abs(rig.chain.links[a].frame - rig.chain.links[b].frame) == 1
                or {a, b} in rig.body.never_touch
            )
            if is_left_out and bullet.getClosestPoints(arm, arm, 0, links[a], links[b]):
                bullet.setCollisionFilterPair(arm, arm, links[a], links[b], False)
        fixed = [index for name, index in links.items() if rig.chain.links[name].frame == 0]
        for index in fixed:
            bullet.setCollisionFilterPair(arm, self.table, index, -1, False)
        for pair in combinations(fixed, 2):
            bullet.setCollisionFilterPair(arm, arm, *pair, False)
