"""A stand-in that lets everything run, and nothing move."""

from dataclasses import replace

from vla_drivers.protocols import Robot
from vla_safety.limits import Limits
from vla_safety.trail import Trail
from vla_safety.types import Command, JointState


class DryRunRobot:
    """A robot that reads the real arm and never writes to it. It reaches each goal after the arm's lag."""

    def __init__(self, robot: Robot, limits: Limits) -> None:
        self._read, self._limits = robot.read, limits
        self._trail: Trail | None = None

    def read(self) -> JointState:
        self._state = state = self._read()
        if self._trail is None:
            return state
        self._trail.measure(state)
        return replace(state, joints=self._trail.expected, gripper=self._gripper, goal=None)

    def write(self, command: Command) -> None:
        self._trail = self._trail or Trail(command.joints, self._state, self._limits)
        self._trail.send(command.joints, self._state.time)
        self._gripper = command.gripper

    def engage(self) -> None:
        """The real arm's power is left as it is."""

    def release(self) -> None:
        """The real arm's power is left as it is."""
