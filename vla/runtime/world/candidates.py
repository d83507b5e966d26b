"""Ways to bend a chunk of tool steps.

A bend (2, 3) says, for each half of the chunk, how much to slow down, step aside and climb.
Zeros leave the policy's chunk as it is.
"""

from dataclasses import dataclass

import numpy as np

from vla.runtime.spec import PolicySpec
from vla.runtime.world.types import CANDIDATES, HORIZON
from vla_safety.types import Array

LEAST, MOST = np.array([0.0, -1.0, 0.0]), np.ones(3)
_STRAIGHT, _LEVEL = (0, 0, 0), (0, 0, 0.5)  # half of a climb cancels the fastest descent
_BENDS = [
    ("policy", _STRAIGHT, _STRAIGHT),
    ("brake", (1, 0, 0), (1, 0, 0)),
    *(("over", (slow, 0, climb), _LEVEL) for slow in (0, 0.5, 1) for climb in (0.5, 1)),
    ("higher", _LEVEL, _STRAIGHT),
    ("higher", (0, 0, 0.25), (0, 0, 0.25)),
    *(("over, later", _STRAIGHT, (slow, 0, climb)) for slow, climb in ((0, 0.5), (0.5, 1), (1, 1))),
    *(
        (name, (slow, sign * aside, climb), (0, 0, climb / 2))
        for name, sign in (("left", 1), ("right", -1))
        for slow, aside, climb in ((0, 0.3, 0), (0.3, 0.8, 0), (0.3, 0.6, 0.75), (1, 1, 0.5))
    ),
    ("slower", (0.5, 0, 0), (0.5, 0, 0)),
    ("slower", (0.5, 0, 0.25), _STRAIGHT),
    ("policy", _STRAIGHT, _STRAIGHT),  # the planner puts its last choice here
]
NAMES = tuple(name for name, *_ in _BENDS)
BENDS = np.array([halves for _, *halves in _BENDS], float)
BRAKE = NAMES.index("brake")
assert len(BENDS) == CANDIDATES


@dataclass(frozen=True)
class Bender:
    """Keeps a bent chunk to steps and heights that the policy was trained on."""

    stride: float  # the largest step over the table
    rise: float  # the largest step up
    floor: float  # below this the hand is among the things on the table
    ceiling: float

    @staticmethod
    def of(spec: PolicySpec) -> "Bender":
        stride, rise = spec.actions.q99[1:3]
        return Bender(stride, rise, spec.state.q01[2] + 2 * rise, spec.state.q99[2])

    def bend(self, chunk: Array, height: float, bends: Array) -> Array:
        """A chunk (H, 7) that starts at `height`, bent in N ways: (N, H, 7)."""
        own = height + chunk[:, 2].cumsum()
        low = own < self.floor
        # Down there, grasping and setting down are left to the policy, and a lift goes straight up.
        each = bends.repeat(HORIZON // 2, axis=1)
        each[:, low & (chunk[:, 2] < self.rise / 2)] = 0
        each[:, low, 1] = 0
        slow, aside, climb = np.moveaxis(each, -1, 0)
        heading = np.arctan2(chunk[:, 1].sum(), chunk[:, 0].sum())
        left = self.stride * np.array([-np.sin(heading), np.cos(heading)])
        actions = np.repeat(chunk[None], len(bends), axis=0)

        across = (1 - slow[..., None]) * chunk[:, :2] + aside[..., None] * left
        longest = np.maximum(np.hypot(*chunk[:, :2].T), self.stride)[:, None]
        actions[..., :2] = across / np.maximum(np.linalg.norm(across, axis=-1, keepdims=True) / longest, 1)

        heights = own + (climb * np.maximum(self.rise - chunk[:, 2], 0)).cumsum(axis=1)
        heights = np.minimum(heights, max(self.ceiling, height, own.max()))
        actions[..., 2] = np.diff(heights, axis=1, prepend=height)

        # Off the policy's path, its later grasp or release would come in the wrong place.
        on_path = ~np.logical_or.accumulate(each.any(axis=-1), axis=1)
        last = np.maximum(on_path.sum(axis=1, keepdims=True) - 1, 0)
        actions[..., 6] = chunk[np.minimum(np.arange(HORIZON), last), 6]
        return actions

    def candidates(self, proposals: Array, goal: Array, bends: Array) -> Array:
        """The first of the policy's chunks (P, H, 7) under `bends`, with the brake and the other chunks."""
        actions = self.bend(proposals[0], goal[2], bends)
        actions[BRAKE] = np.append(np.zeros(6), goal[6])
        others = proposals[1:3]
        actions[-1 - len(others) : -1] = others
        return actions
