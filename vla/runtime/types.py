"""What passes between the control loop and a policy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from vla.runtime.skill import Move, Skill
from vla_drivers.protocols import Image
from vla_safety.types import Array, Command, JointState


class ActionSpace(str, Enum):
    """What a row of actions means. Both kinds end with the gripper, 0 closed to 1 open."""

    TOOL_STEPS = "tool_steps"  # dx, dy, dz, droll, dpitch, dyaw from the row before, as OpenVLA
    JOINT_POSITIONS = "joint_positions"  # absolute, as LeRobot


@dataclass(frozen=True)
class Observation:
    """All that a policy may know."""

    time: float
    instruction: str
    images: Mapping[str, Image]
    state: JointState
    commanded: Command  # where the controller was sending the arm at `time`
    since: float = -math.inf  # when the policy was given the arm; what it saw before then is void
    skill: Skill | Move | None = None  # what the agent asks for; `instruction` then says the same in words
    pace: float = 1.0  # the share of its own speed at which a chunk will be executed


@dataclass(frozen=True)
class Foresight:
    """What a world model made of one decision."""

    risk: float  # of failure; at 1 it reaches what few successes do
    warning: str | None  # the reason, from a risk of 1 up
    choice: str  # "policy", or the detour that was taken instead
    places: Array  # (K, 3): where the tool is imagined to go
    fall: float = 0.0  # the most height that an obstacle has lost since the first decision


@dataclass(frozen=True)
class ActionChunk:
    """Actions (K, A). Row k is due at `time + (k + 1) * period`, counted from `anchor`."""

    time: float  # of the observation that produced it
    anchor: Command  # that observation's commanded pose
    actions: Array
    space: ActionSpace
    period: float
    done: bool = False
    refusal: str | None = None  # why the policy would not start on this task
    # For each camera, where the object and the target are: rows of u, v in -1..1, and confidence.
    points: Mapping[str, Array] = field(default_factory=dict)
    foresight: Foresight | None = None
    impasse: str | None = None  # why the planner cannot go on; it ends the run
    whole: bool = False  # it is to be run to its end, before the policy is asked again
    swing: Array | None = None  # for tool steps: a motion of the joints in each that leaves the tool alone

    @classmethod
    def tool_steps(
        cls, seen: Observation, rows: ArrayLike, period: float = 0.1, done: bool = False
    ) -> "ActionChunk":
        """The answer to `seen`, in rows of dx, dy, dz, droll, dpitch, dyaw and the gripper."""
        return cls(
            seen.time, seen.commanded, np.array(rows, float, ndmin=2), ActionSpace.TOOL_STEPS, period, done
        )

    @classmethod
    def joint_positions(
        cls, seen: Observation, rows: ArrayLike, period: float = 0.1, done: bool = False
    ) -> "ActionChunk":
        """The answer to `seen`, in rows of each joint's position and the gripper."""
        return replace(cls.tool_steps(seen, rows, period, done), space=ActionSpace.JOINT_POSITIONS)


Inner = TypeVar("Inner")


class Wrapper(Generic[Inner]):
    """The base of a policy built round another. It declares what that does, such as `task_seconds`."""

    def __init__(self, inner: Inner) -> None:
        self._inner = inner
        if known := getattr(inner, "__dict__", {}).get("fingerprint"):  # a server's would have to be asked
            self.fingerprint = known

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._inner, name)


class Policy(Protocol):
    """Anything that turns an observation into a chunk of actions."""

    def prepare(self, instruction: str) -> None:
        """Do all slow first-time work before the arm moves. Raises `InputError` on bad text."""

    def decide(self, observation: Observation) -> ActionChunk: ...
