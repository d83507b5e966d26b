"""What the agent asks of the arm, as types that travel to the policy inside each observation."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from vla_configs.solids import Solid
from vla_safety.types import Array

if TYPE_CHECKING:
    from vla.runtime.types import ActionChunk


@dataclass(frozen=True)
class Spot:
    """An exact place to put an object. A learned policy is shown it as a dot in its frames."""

    place: Array  # x and y, in metres of a full-sized table
    high: bool  # the fingers have no room there, so they let go from above

    def __str__(self) -> str:
        return f"{'pink' if self.high else 'cyan'} dot"


@dataclass(frozen=True)
class Skill:
    """One pick and place, for a learned policy."""

    thing: Solid
    target: Solid | Spot
    opening: float = 1.0  # the share of its travel that the gripper may open
    pace: float = 1.0
    pointed_out: bool = False  # the hand starts over the object, so the policy need not be sure of it

    def __str__(self) -> str:
        into = isinstance(self.target, Solid) and self.target.shape == "bowl"
        return f"put the {self.thing} {'in' if into else 'on'} the {self.target}"

    def shaped(self, chunk: "ActionChunk") -> "ActionChunk":
        """A policy's chunk at this skill's pace, and opening no wider than it allows."""
        actions = np.column_stack([chunk.actions[:, :-1], np.minimum(chunk.actions[:, -1], self.opening)])
        return replace(chunk, actions=actions, period=chunk.period / self.pace)


@dataclass(frozen=True)
class Move:
    """A plain move between two skills: straight up if the hand is among the things, and then to `joints`."""

    joints: Array
    gripper: float = 1.0
    opening: float = 1.0  # the widest that the gripper opens until the hand is lifted

    def __str__(self) -> str:
        return "move clear of the table"
