"""Where an object can be wanted: in or on another, on the table or a part of it, or in the hand."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from vla.agent.viewpoint import Heading
from vla.language import Point
from vla.perception.table import Object, Table, preposition
from vla.runtime.bounds import Bounds
from vla.runtime.world.clearance import separations
from vla_safety.types import Array

# Metres on a full-sized table, from edge to edge: the gap that is aimed for, with room for an open finger;
# and by how much it may be wider, beside a thing and in a direction from it.
_GAP, _BESIDE, _FURTHER = 0.035, 0.05, 0.15
_SNUG = 0.025  # the gap that is aimed for by a push, which needs no room for a finger
_TOUCHING = 0.25  # by how much less it counts to be too near than too far
_CONE = np.radians(35)  # to either side of a direction
_ACROSS, _ALONG = 0.25, 0.35  # from the middle between two things, as shares of the way
TOLERANCE = 0.02  # metres, where a place or a distance is given
ROUGHER = 1.5  # times that, for a push. It goes on towards the usual one while a stroke is safe


@dataclass(frozen=True)
class Spot:
    """One place on the table."""

    words: str = field(compare=False)
    place: Point
    tolerance: float = TOLERANCE
    pushed: bool = field(default=False, compare=False)  # the request says how the thing is to get there
    anchors = ()

    def __str__(self) -> str:
        return self.words

    def error(self, places: Array, thing: Bounds, table: Table) -> Array:
        """For the thing at each x, y (N, 2): 0 where it is best, and 1 at the edge of what counts."""
        return np.linalg.norm(places - self.place, axis=1) / self.tolerance


@dataclass(frozen=True)
class Area:
    """A part of the table that is given by others, wherever they now are: between two, or beside one."""

    words: str
    anchors: tuple[Object, ...]
    scale: float
    heading: Heading | None = None  # from the one
    gap: float | None = None
    pushed: bool = False

    def __str__(self) -> str:
        return self.words

    def error(self, places: Array, thing: Bounds, table: Table) -> Array:
        """As for a `Spot`."""
        first, *second = (table.bounds[each] for each in self.anchors)
        offsets = places - first.place
        if second:
            way = complex(*(second[0].place - first.place)) or np.finfo(float).eps
            shares = offsets @ (1, 1j) / way - 0.5
            return np.hypot(shares.real / _ALONG, shares.imag / _ACROSS)
        if self.pushed:  # a long thing that lies askew comes nearest off the line between their middles
            gaps = separations(thing, places, first)
        else:
            apart = np.linalg.norm(offsets, axis=1)
            gaps = first.gap_to(places) + thing.gap_to(thing.place + offsets) - apart
        if self.gap:
            errors = np.abs(gaps - self.gap) / TOLERANCE
        elif self.pushed and not self.heading:  # what has come to touch it is next to it too
            errors = np.maximum(gaps - _SNUG, (_SNUG - gaps) * _TOUCHING) / TOLERANCE
        else:
            errors = (gaps / self.scale - _GAP).clip(0) / (_FURTHER if self.heading else _BESIDE)
        if self.heading:
            errors = np.hypot(errors, np.angle(offsets @ (1, 1j) / complex(*self.heading)) / _CONE)
        return errors


@dataclass(frozen=True)
class Aloft:
    """A target that is in the hand, and perhaps over something."""

    over: Object | None = None

    def __str__(self) -> str:
        return f"over the {self.over}" if self.over else "in my hand"


Target = Object | Spot | Area | Aloft | None  # None is anywhere on the table
Stage = Mapping[Object, Target]


def anchors(target: Target) -> tuple[Object, ...]:
    """The objects that must be seen to find it."""
    if isinstance(target, Spot | Area):
        return target.anchors
    return tuple(filter(None, [target.over if isinstance(target, Aloft) else target]))


def in_words(target: Target) -> str:
    return preposition(target) if isinstance(target, Object | None) else str(target)


def standing(table: Table) -> dict[Object, Target]:
    """Where each object now is."""
    return {**table.on, **({table.held: Aloft(table.held_over)} if table.held else {})}


def is_at(table: Table, thing: Object, target: Target, within: float = 1.0) -> bool:
    """Whether that is likeliest. It may still be in doubt. `within` is a share of a place's tolerance."""
    if thing not in table.on or any(each not in table.bounds for each in anchors(target)):
        return False
    if isinstance(target, Aloft):
        return thing == table.held and target.over in (None, table.held_over)
    if isinstance(target, Spot | Area):
        at = table.bounds[thing]
        return is_at(table, thing, None) and bool(target.error(at.place[None], at, table)[0] < within)
    return thing != table.held and table.on[thing] == target


def describe(table: Table, thing: Object, target: Target) -> str:
    """Where it is, in the target's words if they fit."""
    if not is_at(table, thing, target):
        return table.describe(thing)
    return f"the {thing} {'seems to be' if thing in table.doubtful else 'is'} {in_words(target)}"
