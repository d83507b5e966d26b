"""Ways for the hand to get across the table: straight or bowed, and only as high as each one needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vla.runtime.bounds import Bounds
from vla.runtime.world.clearance import HandShape
from vla_drivers.rig import Rig
from vla_safety.types import Array

ROOM = 0.02  # metres on a full-sized table that a way leaves round everything, beyond the gate's spheres
_BOWS = np.array([0, 0.06, -0.06, 0.13, -0.13, 0.2, -0.2])  # to the left, at the middle
_SHARES = np.linspace(0, 1, 20)
_BEYOND = 0.06  # metres past the table's area that a way may go
_CLIMB = 1.2  # metres along the table that cost as much as one up and one down again
_CEILING = 0.6  # of the workspace's height
_ROUNDABOUT = 1.5  # times the straight way's length, past which one that is drawn would circle its aim


@dataclass(frozen=True)
class PlannedWay:
    """One way to an aim."""

    name: str
    places: Array  # (K, 2)
    floors: Array  # (K,): the least height of the tool at each
    cost: float  # infinite if the arm cannot take it

    def points(self, height: float, measured: float, stride: float, count: int, last: float) -> Array:
        """The tool's next places (count, 3), from `height`. At the aim it comes down to `last`.

        It goes on only where it has been high enough for a step already, since an arm trails its commands.
        """
        along = np.append(0.0, np.linalg.norm(np.diff(self.places, axis=0), axis=1).cumsum())
        gone, rise, points = 0.0, 0.85 * stride, []
        for _ in range(count):
            ahead = along >= along[max(int(np.searchsorted(along, gone)) - 1, 0)]
            blocked = np.flatnonzero(ahead & (self.floors > min(height, measured) + stride / 8))
            free = along[max(blocked[0] - 1, 0)] if len(blocked) else along[-1]
            wanted = last if gone > along[-1] - stride / 4 else self.floors[ahead].max()
            gone = max(min(gone + stride, free), gone)
            measured, height = height, height + float(np.clip(wanted - height, -rise, rise))
            points.append([*(np.interp(gone, along, each) for each in self.places.T), height])
        return np.array(points)


def ways(rig: Rig, hand: HandShape, tool: Array, aim: Array, things: Sequence[Bounds]) -> list[PlannedWay]:
    """None is lower than `aim`. The first is the straight one."""
    scale, (low, high) = rig.robot.tabletop.scale, np.array(rig.robot.tabletop.area)
    line = aim[:2] - tool[:2]
    left = np.array([-line[1], line[0]]) / max(float(np.linalg.norm(line)), 1e-6)
    bows = scale * _BOWS[:, None, None] * np.sin(np.pi * _SHARES)[:, None] * left
    places = tool[:2] + _SHARES[:, None] * line + bows
    floors = np.maximum(hand.floor(places, things, ROOM * scale), aim[2])

    ends = np.array([tool[:2], aim[:2]])
    low = np.minimum(low, ends.min(axis=0)) - _BEYOND * scale
    high = np.maximum(high, ends.max(axis=0)) + _BEYOND * scale
    distances, furthest = np.linalg.norm(places, axis=2), max(rig.robot.tabletop.reach[1], *np.hypot(*ends.T))
    fits = ((places >= low) & (places <= high)).all(axis=(1, 2)) & (distances.max(axis=1) < furthest + 0.01)
    fits &= floors.max(axis=1) <= max(_CEILING * rig.config.workspace.high[2], tool[2])
    lengths = np.linalg.norm(np.diff(places, axis=1), axis=2).sum(axis=1)
    costs = np.where(fits, lengths + _CLIMB * (floors.max(axis=1) - tool[2]).clip(0), np.inf)
    names = np.select([_BOWS > 0, _BOWS < 0], ["left", "right"], "over").tolist()
    return [PlannedWay(*each) for each in zip(names, places, floors, costs.tolist(), strict=True)]


def at_random(rig: Rig, options: Sequence[PlannedWay], aim: Array, rng: np.random.Generator) -> PlannedWay:
    """The control: one of those ways, at any height that a way may have, blind to what stands there."""
    lengths = [np.linalg.norm(np.diff(way.places, axis=0), axis=1).sum() for way in options]
    way = next(options[i] for i in rng.permutation(len(options)) if lengths[i] <= _ROUNDABOUT * lengths[0])
    height = rng.uniform(aim[2], _CEILING * rig.config.workspace.high[2])
    return replace(way, floors=np.full_like(way.floors, height), cost=0.0)
