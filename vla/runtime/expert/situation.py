"""What the expert's motion network is given. Nothing in it is particular to one arm.

Every field has a row for each of a batch of situations: thousands in training, and one on an arm.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vla.runtime.bounds import Flags
from vla_safety.types import Array

PERIOD, STEPS = 0.1, 4  # seconds for each step of a chunk; steps in one
LARGEST_TURN = 0.22  # radians in one step
EMPTY = 0.003  # metres between closed fingers, below which they hold nothing
FEATURES = 41

_AT_REST, _FINGERS_AT_REST = 0.001, 0.001  # metres in one step
_SCALES = np.reshape([0.008, 0.06], (2, 1, 1))  # metres: each length is given finely, and coarsely
_FINGERS_START = 0.25  # seconds that a gripper may take to begin to move


@dataclass(frozen=True)
class Hand:
    """The hand now, and what it has been through."""

    tool: Array  # (B, 3), as measured
    sent: Array  # (B, 3), as commanded
    gap: Array  # between the fingers
    closed: Flags  # what the gripper was last told
    speed: Array  # the longer of the two last steps, measured and commanded
    idle: Array  # seconds for which it has stood still
    since: Array  # seconds since the gripper was told something else
    settled: Flags  # the fingers have stopped
    missed: Flags  # it closed on nothing, and has yet to rise and look again
    placed: Flags  # it has let go of what it held

    @staticmethod
    def at(tool: Array, sent: Array, gap: Array) -> "Hand":
        zeros, no = np.zeros_like(gap), np.zeros(gap.shape, bool)
        return Hand(tool, sent, gap, no, zeros, zeros, zeros + 1, ~no, no, no)

    @cached_property
    def holding(self) -> Flags:
        return self.closed & self.settled & (self.gap > EMPTY)

    def after(
        self, tool: Array, sent: Array, gap: Array, closed: Flags, over: Array, seconds: float
    ) -> "Hand":
        """So much later. Above the height `over`, it has risen from a miss."""
        speed = np.linalg.norm([tool - self.tool, sent - self.sent], axis=2).max(axis=0) * PERIOD / seconds
        since = np.where(closed == self.closed, self.since, 0.0) + seconds
        stopped = (since > _FINGERS_START) & (np.abs(gap - self.gap) * PERIOD / seconds < _FINGERS_AT_REST)
        return Hand(
            tool=tool,
            sent=sent,
            gap=gap,
            closed=closed,
            speed=speed,
            idle=np.where(speed < _AT_REST, self.idle + seconds, 0.0),
            since=since,
            settled=stopped | (self.holding & closed),  # a thing that shifts in the hand is still held
            missed=(self.missed & (tool[:, 2] < over)) | (closed & (gap <= EMPTY)),
            placed=self.placed | (self.holding & ~closed),
        )


@dataclass(frozen=True)
class Leg:
    """One half of a pick and place, as heights and places of the tool."""

    goal: Array  # (B, 3)
    over: Array  # above this, the hand and its load may move sideways at the goal
    high: Array  # and above this, anywhere on the way


@dataclass(frozen=True)
class Situation:
    """One skill as the motion network is told of it."""

    hand: Hand
    reach: Leg
    carry: Leg
    turn: Array  # from the commanded heading to the grasp's
    stride: Array  # the longest step that this arm should take

    def directions(self) -> Array:
        """(B, 3, 2), at most a stride long: to each goal, and the tool's lag. A step is a sum of these."""
        hand = self.hand
        ways = np.array([self.reach.goal - hand.sent, self.carry.goal - hand.sent, hand.sent - hand.tool])
        return (ways[..., :2] / np.maximum(_level(ways) / self.stride, 1.0)[..., None]).swapaxes(0, 1)

    def features(self) -> Array:
        """(B, FEATURES). None changes if the whole table is turned or shifted."""
        hand = self.hand
        lengths = [self.hand.speed, self.hand.sent[:, 2] - self.hand.tool[:, 2], 0.04 * np.abs(self.turn)]
        for leg in (self.reach, self.carry):
            lengths += [_level(leg.goal - place) for place in (hand.tool, hand.sent)]
            lengths += [height - hand.sent[:, 2] for height in (leg.goal[:, 2], leg.over, leg.high)]
            lengths += [leg.goal[:, 2] - hand.tool[:, 2]]
        near, far = np.tanh(np.array(lengths) / _SCALES)
        flags = [hand.closed, hand.settled, hand.holding, hand.missed, hand.placed, hand.gap <= EMPTY]
        times = np.minimum([hand.idle, hand.since], 0.6) / 0.3
        rest = [self.stride / 0.02, 0.01 / self.stride, np.abs(self.turn)]
        return np.concatenate([near, far, flags, times, rest]).T.astype(np.float32)

    def steps(self, chunk: Array) -> Array:
        """(B, K, 4) of dx, dy, dz and dyaw, for the network's three weights, rise and turn (B, K, 5)."""
        units = np.array([self.stride, self.turn.clip(-LARGEST_TURN, LARGEST_TURN)]).T[:, None]
        return np.concatenate([chunk[..., :3] @ self.directions(), chunk[..., 3:5] * units], axis=2)


def _level(ways: Array) -> Array:
    """The lengths of (..., 3), as seen from above."""
    return np.hypot(ways[..., 0], ways[..., 1])
