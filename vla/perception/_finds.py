"""What one frame's boxes hold, and how the finder of obstacles corrects those of bulky things."""

from dataclasses import dataclass, replace

import numpy as np

from vla.language import Name
from vla.perception.boxes import overlap, pixels_of, within
from vla.perception.detector import Box, Mask
from vla.perception.nouns import DISHES
from vla.perception.sightlines import box_of, up_to
from vla.runtime.bounds import Bounds
from vla.runtime.expert.sight import Glimpse
from vla_safety.types import Array

_SAME_TALL = 0.4  # intersection over union, between a box and the bounds of a bulky thing
_TALL, _WIDE = 0.135, (0.034, 0.07, 0.048)  # metres: a height; both radii, and a height. Sight knows neither
PART = 0.8  # the share of an unnamed box that, within another, makes it a part of that object
_EDGE, _COVERED = 0.05, 0.7  # a box's top, as a share of its height; and the share of that which is arm
UNMOVED = 0.015  # metres between two looks
_FLOOR = 0.4  # the least share of a dish's radius that its floor has
UNNAMED = "object"

Names = frozenset[Name]


@dataclass(frozen=True)
class BoxFind:
    """One box of one frame."""

    box: Box
    sighting: Glimpse
    names: frozenset[Name] = frozenset()
    label: str = UNNAMED  # the detector's own words
    likeness: tuple[float, ...] = ()
    carried: bool = False  # it is to be moved, and small enough for that

    @property
    def is_dish(self) -> bool:
        """The detector knows a bowl better than sight does."""
        hollow = self.sighting.hollow > 0.5 and not self.carried
        return hollow or any(name.noun in DISHES for name in self.names)

    def hangs_from(self, arm: Mask) -> bool:
        """A box round the hand and the bare table under it passes for a nameless dish."""
        left, top, right, bottom = self.box
        edge = pixels_of(arm, (left, top, right, top + _EDGE * (bottom - top)))
        return bool(self.is_dish and not self.names and edge.mean() > _COVERED)

    def lies_within(self, whole: Bounds) -> bool:
        own = self.sighting.bounds
        return bool(whole.gap_to(own.place) < 0 and own.centre[2] < whole.top)

    def is_floor_of(self, other: "BoxFind") -> bool:
        """A dish's floor passes for a second dish, and may even get the name that the whole does not."""
        own, outer = self.sighting.bounds, other.sighting.bounds
        nested = outer.gap_to(own.place) < 0 and _FLOOR * outer.radii[0] < own.radii[0] < outer.radii[0]
        misnamed = not other.names and self.sighting.hollow < 0.5 and not self.carried
        return bool(self.is_dish and other.is_dish and nested and (self.names <= other.names or misnamed))

    def with_names_of_floors(self, finds: list["BoxFind"]) -> "BoxFind":
        return replace(
            self, names=self.names.union(*(each.names for each in finds if each.is_floor_of(self)))
        )


def with_tall(lens: Array, finds: list[BoxFind], bulky: list[Bounds]) -> list[BoxFind]:
    """The expert's sight knows only what a hand can hold: it takes a standing bottle for a lying rod."""
    finds = list(finds)
    for bounds in (each for each in bulky if each.height > _TALL):
        box = box_of(lens, bounds)
        shares = [overlap(box, each.box) for each in finds]
        if max(shares, default=0.0) < _SAME_TALL:
            finds.append(BoxFind(box, Glimpse(bounds, UNMOVED, 1.0, 0.0, np.zeros((0, 5)), np.zeros(0))))
            continue
        old = finds[int(np.argmax(shares))]
        new = replace(old, sighting=replace(old.sighting, bounds=up_to(lens, bounds, old.box), hollow=0.0))
        rest = (each for each in finds if each is old or each.names or within(each.box, old.box) < PART)
        finds = [new if each is old else each for each in rest]
    return finds


def with_wide(
    lens: Array, finds: list[BoxFind], bulky: list[Bounds], to_move: Names, to_push: Names
) -> list[BoxFind]:
    """The finder measures what is to be moved, if that is too large for any hand."""
    for bounds in filter(_lies_wide, bulky):
        box = box_of(lens, bounds)
        same = [each for each in finds if overlap(box, each.box) > _SAME_TALL]
        parts = [each for each in finds if each.lies_within(bounds)]  # a label or a cap may get the name
        meant = [each for each in same if each.names & to_move]
        meant += [each for each in parts if each.names & to_push]
        if (old := next(iter(meant), None)) and not any(name.noun in DISHES for name in old.names):
            new = replace(old, sighting=replace(old.sighting, bounds=bounds, hollow=0.0))
            twins = [each for each in same if not each.names]
            finds = [new if each is old else each for each in finds if all(each is not t for t in twins)]
    return finds


def _lies_wide(bounds: Bounds) -> bool:
    return bool(bounds.height <= _TALL and (np.append(bounds.radii, bounds.height) > _WIDE).all())
