"""What the agent asks of the arm, as types that travel to the policy inside each observation."""

from dataclasses import dataclass, replace

import numpy as np

from vla.runtime.bounds import Bounds, Crowd
from vla.runtime.style import Style
from vla_safety.types import Array

AJAR = 0.55  # the least that a gripper is opened; one that is told less than half counts as closed
_ON_THE_PATH = 0.01  # radians


@dataclass(frozen=True, eq=False)
class Skill:
    """One pick and place, as the cameras have measured it."""

    words: str  # the same, for people
    thing: Bounds
    place: Array  # x, y and z at which the middle of its underside is let go
    others: Crowd = Crowd()  # all else on the table, which the hand and the thing keep clear of
    pace: float = 1.0
    attempt: int = 0  # how many have failed before; each tries another grasp
    in_hand: bool = False  # the last skill has left the thing there, so this one only carries it
    keep: bool = False  # it ends at `place` without letting go
    style: Style | None = None  # to try, in place of the one that the policy's habits give

    def __str__(self) -> str:
        return self.words


@dataclass(frozen=True)
class Move:
    """A plain move between two skills: straight up if the hand is among the things, and then to `joints`."""

    joints: Array
    gripper: float = 1.0
    backs_off: bool = False  # from something that the hand still presses on

    def __str__(self) -> str:
        return "move clear of the table"


@dataclass(frozen=True, kw_only=True)
class Sweep(Move):
    """One stroke of a push: a move to `joints` along a path that has been imagined and checked."""

    path: Array  # (K, n + 1): the joints and the gripper, at each `period`
    period: float

    def __str__(self) -> str:
        return "push"

    def retraced(self, joints: Array) -> "Sweep":
        """Back from where it first came to `joints`: the one way that is known to be free."""
        distances = np.abs(self.path[:, :-1] - joints).max(axis=1)
        reached = int(np.argmax(distances <= distances.min() + _ON_THE_PATH))
        return replace(self, path=self.path[max(reached - 1, 0) :: -1], backs_off=True)
