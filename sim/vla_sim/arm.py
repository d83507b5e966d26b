"""The simulated arm, as a `Robot`."""

from vla_drivers.protocols import is_gripping
from vla_safety.types import Array, Command, JointState
from vla_sim.world import STEP, World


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
        joints, gripper, load = self._world.measure()
        gripping = self.goal is not None and is_gripping(self.goal.gripper, gripper)
        return JointState(self._world.now(), joints, min(max(gripper, 0.0), 1.0), load, gripping)

    def write(self, command: Command) -> None:
        if self.goal is None or command.gripper != self.goal.gripper:
            self._world.drive_fingers(command.gripper)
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
                positionGains=[world.setting.gain] * len(world.joints),
            )
