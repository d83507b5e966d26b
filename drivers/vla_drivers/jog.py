"""Controls that need no device of their own: jogging the tool, and going to a pose."""

import numpy as np

from vla_drivers.rig import Rig
from vla_safety.poses import follow_steps
from vla_safety.types import Array, Command, Decision

LASTS = 0.2  # seconds for which axes count, unless they are renewed
_TOP_TURNS = (0.6, 0.6, 2.0)  # radians a second
_LONGEST_LEAD = 0.25  # seconds at a joint's top speed
_FRESH_START = 10  # ticks after which what the arm could not do is forgotten
_POSTURE = 0.1  # of the pull toward home that a whole chunk gets


def top_speeds(rig: Rig) -> Array:
    """What full axes mean: metres and radians a second."""
    turns = np.minimum(np.multiply(_TOP_TURNS, rig.pace), rig.limits.velocity[-1])
    return np.array([*[rig.travel_speed] * 3, *turns])


class Jog:
    """A `Teleop` for keys and sticks."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._step = rig, top_speeds(rig) * rig.limits.tick
        self._held: tuple[Array, float] = np.zeros(6), -np.inf
        self._gripper: float | None = None
        self._goal: Array | None = None
        self._ticks = 0

    def hold(self, axes: Array, now: float) -> None:
        """Axes (6,) from -1 to 1: along and about the base frame's x, y and z."""
        self._held = axes.clip(-1, 1), now + LASTS

    def grip(self, gripper: float) -> None:
        self._gripper = gripper

    def read(self, now: float, last: Decision) -> Command | None:
        (axes, until), sent = self._held, last.command
        gripper, self._gripper = self._gripper, None
        if now < until and axes.any():
            return Command(self._advance(axes, last), sent.gripper if gripper is None else gripper)
        self._goal = None
        return None if gripper is None else Command(sent.joints, gripper)

    def let_go(self) -> None:
        self._gripper = self._goal = None

    def _advance(self, axes: Array, last: Decision) -> Array:
        """The goal starts from what was last sent, and never runs far ahead of it."""
        rig, goal, sent = self._rig, self._goal, last.command.joints
        if goal is None or last.blocked:
            goal, self._ticks = sent, 0
        if (np.abs(goal - sent) < _LONGEST_LEAD * rig.limits.velocity).all():
            if self._ticks % _FRESH_START == 0:
                self._pose = rig.chain.tool_pose(goal)
            self._ticks += 1
            self._pose = follow_steps(self._pose, (axes * self._step)[None])[0]
            goal = rig.joints_for(self._pose[None], goal, 2, goal + _POSTURE * (rig.home - goal))[0]
        self._goal = goal
        return goal


class PoseTour:
    """A `Teleop` that goes through poses by itself, until it arrives, is blocked or is let go of."""

    def __init__(self) -> None:
        self._way: list[Array] = []
        self._begun = False

    def go(self, way: list[Array]) -> None:
        self._way, self._begun = list(way), False

    def read(self, now: float, last: Decision) -> Command | None:
        if self._begun and self._way and (last.blocked or not last.reasons):
            self._way.pop(0)
        self._begun = True
        return Command(self._way[0], last.command.gripper) if self._way else None

    def let_go(self) -> None:
        self._way = []
