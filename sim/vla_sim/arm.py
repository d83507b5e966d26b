"""The simulated arm, as a `Robot`."""

import numpy as np

from vla_safety.types import Array, Command, JointState
from vla_sim.world import STEP, World

_GAIN = 0.5  # the share of a joint's error that its motor closes in one physics step
_GRIP_FORCE = 20.0  # newtons at each finger
_FINGER_SPEED = 0.15


class SimArm:
    """Position-controlled motors with the URDF's effort limits. It grips by friction alone."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.goal: Command | None = None  # the last one received, for the audit
        self._setpoints: list[Array] = []
        steps = round(world.rig.limits.tick / STEP)
        self._shares = [(step + 1) / steps for step in range(steps)]
        world.before_step = self._servo
        self.engage()

    def read(self) -> JointState:
        world = self._world
        states = world.bullet.getJointStates(world.arm, world.joints + world.fingers)
        gripper = (states[-2][0] + states[-1][0]) / (2 * world.finger_travel)
        joints, efforts = np.array([(state[0], state[3]) for state in states[:-2]]).T
        return JointState(world.now(), joints, min(max(gripper, 0.0), 1.0), efforts / world.efforts)

    def write(self, command: Command) -> None:
        world, bullet = self._world, self._world.bullet
        if self.goal is None or command.gripper != self.goal.gripper:
            for finger in world.fingers:
                bullet.setJointMotorControl2(
                    world.arm,
                    finger,
                    bullet.POSITION_CONTROL,
                    targetPosition=command.gripper * world.finger_travel,
                    force=_GRIP_FORCE,
                    positionGain=_GAIN,
                    maxVelocity=_FINGER_SPEED,
                )
        start = (self.goal or command).joints
        self._setpoints = [start + (command.joints - start) * share for share in self._shares]
        self.goal = command

    def engage(self) -> None:
        if self.goal is None:
            state = self.read()
            self.write(Command(state.joints, state.gripper))

    def release(self) -> None:
        world, bullet = self._world, self._world.bullet
        forces = [0.0] * len(world.joints)
        bullet.setJointMotorControlArray(world.arm, world.joints, bullet.VELOCITY_CONTROL, forces=forces)
        self.goal, self._setpoints = None, []

    def _servo(self) -> None:
        """Spread each goal over its tick, as an arm's own controller does."""
        if self._setpoints:
            world = self._world
            world.bullet.setJointMotorControlArray(
                world.arm,
                world.joints,
                world.bullet.POSITION_CONTROL,
                targetPositions=self._setpoints.pop(0).tolist(),
                forces=world.efforts.tolist(),
                positionGains=[_GAIN] * len(world.joints),
            )
