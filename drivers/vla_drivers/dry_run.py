"""A stand-in that lets everything run, and nothing move."""

from dataclasses import replace

from vla_drivers.protocols import Robot
from vla_safety.types import Command, JointState


class DryRunRobot:
    """Reads the real arm and never writes to it. It reports each goal as reached."""

    def __init__(self, robot: Robot) -> None:
        self._read = robot.read
        self._goal: Command | None = None

    def read(self) -> JointState:
        state, goal = self._read(), self._goal
        return state if goal is None else replace(state, joints=goal.joints, gripper=goal.gripper)

    def write(self, command: Command) -> None:
        self._goal = command

    def engage(self) -> None:
        """The real arm's power is left as it is."""

    def release(self) -> None:
        """The real arm's power is left as it is."""
