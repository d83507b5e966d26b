"""What one frame's boxes hold, and how the finder of obstacles corrects those of bulky things."""

from dataclasses import dataclass, replace

import numpy as np

from vla.language import Name
from vla.perception.boxes import overlap, pixels_of, within
from vla.perception.detector import Box, Mask
from vla.perception.nouns import DISHES
from vla.perception.sightlines import box_of, up_to
from vla.runtime.bounds import Bounds
from vla.runtime.expert.patch import raised
from vla.runtime.expert.sight import Glimpse
from vla_drivers.lens import on_level
from vla_safety.types import Array

_SAME_TALL = 0.4  # intersection over union, between a box and the bounds of a bulky thing
_TALL, _WIDE = 0.135, (0.034, 0.07, 0.048)  # metres: a height; both radii, and a height. Sight knows neither
PART = 0.8  # the share of an unnamed box that, within another, makes it a part of that object
_EDGE, _COVERED = 0.05, 0.7  # a box's top, as a share of its height; and the share of that which is arm
UNMOVED, _SLACK = 0.015, 0.005  # metres: between two looks; and over a top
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
        return self.is_named_a_dish or (self.sighting.hollow > 0.5 and not self.carried)

    @property
    def is_named_a_dish(self) -> bool:
        return any(name.noun in DISHES for name in self.names)

    def measuring(self, bounds: Bounds) -> "BoxFind":
        """With better bounds than sight gave, of something solid."""
        return replace(self, sighting=replace(self.sighting, bounds=bounds, hollow=0.0))

    def is_cut_off_by(self, front: Box) -> bool:
        """Whether its lower edge is in or on a box that reaches further down."""
        left, _, right, bottom = self.box
        foot = (left, bottom - _EDGE / 2, right, bottom + _EDGE / 2)
        return bool(front[3] > bottom + _EDGE and within(foot, front) > _SAME_TALL)

    def hangs_from(self, arm: Mask) -> bool:
        """A box round the hand and the bare table under it passes for a nameless dish."""
        left, top, right, bottom = self.box
        edge = pixels_of(arm, (left, top, right, top + _EDGE * (bottom - top)))
        return bool(self.is_dish and not self.names and edge.mean() > _COVERED)

    def is_part_of(self, whole: Bounds, lens: Array) -> bool:
        """Sight puts what is printed on a thing inside it, or on the table that it hides."""
        own = self.sighting.bounds
        on_top = raised(lens, own.centre, whole.top - own.centre[2])
        return bool(own.centre[2] < whole.top + _SLACK and any(map(whole.box_holds, (own.place, on_top))))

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
        new = old.measuring(up_to(lens, bounds, old.box))
        rest = (each for each in finds if each is old or each.names or within(each.box, old.box) < PART)
        finds = [new if each is old else each for each in rest]
    for front in [each for each in finds if each.sighting.bounds.height > _TALL]:
        finds = [_behind(lens, each, front) if each.is_cut_off_by(front.box) else each for each in finds]
    return finds


def _behind(lens: Array, find: BoxFind, front: BoxFind) -> BoxFind:
    """Its foot is out of sight. If it may be tall, it is taken to stand half way along what is hidden."""
    seen, ahead = find.sighting.bounds, front.sighting.bounds
    left, _, right, bottom = find.box
    (edge,) = on_level(lens, np.array([[left + right - 1, 2 * bottom - 1]]), ahead.bottom)
    toward = raised(lens, np.append(edge, ahead.bottom), 1.0) - edge
    toward /= np.linalg.norm(toward)
    hidden = max((ahead.place - edge) @ toward - np.linalg.norm(toward @ ahead.axes), 0.0)
    foot = Bounds.round(edge + toward * (hidden / 2 - seen.radii[0]), seen.radii[0], ahead.bottom, 0.0)
    standing = up_to(lens, foot, find.box)
    return find.measuring(standing) if standing.height > _TALL >= seen.height and not find.names else find


def with_wide(
    lens: Array, finds: list[BoxFind], bulky: list[Bounds], to_move: Names, to_push: Names
) -> list[BoxFind]:
    """The finder measures what is to be moved, if that is too large for any hand."""
    for bounds in filter(_lies_wide, bulky):
        box = box_of(lens, bounds)
        same = [each for each in finds if overlap(box, each.box) > _SAME_TALL]
        parts = [each for each in finds if each.is_part_of(bounds, lens)]  # a label or a cap may get the name
        meant = [each for each in same if each.names & to_move]
        meant += [each for each in parts if each.names & to_push]
        if (old := next(iter(meant), None)) and not old.is_named_a_dish:
            new = old.measuring(bounds)
            twins = [each for each in same if not each.names]
            finds = [new if each is old else each for each in finds if all(each is not t for t in twins)]
    return finds


def as_wholes(lens: Array, finds: list[BoxFind], to_slide: Names) -> list[BoxFind]:
    """A wide box can look hollow, and its print like other things. One that is to slide is whole."""
    for old in [each for each in finds if each.names & to_slide and not each.is_named_a_dish]:
        whole = old.sighting.bounds

        def stays(find: BoxFind, whole: Bounds = whole) -> bool:
            is_under = find.is_dish and find.sighting.bounds.radii[0] > whole.radii[1]
            return bool(find.names) or is_under or not find.is_part_of(whole, lens)

        finds = [each.measuring(whole) if each is old else each for each in filter(stays, finds)]
    return finds


def _lies_wide(bounds: Bounds) -> bool:
    return bool(bounds.height <= _TALL and (np.append(bounds.radii, bounds.height) > _WIDE).all())
