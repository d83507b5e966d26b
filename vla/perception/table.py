"""The scene model: what is on the table, where, how large, and what each object is in or on."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from vla.language import Name, RequestStep
from vla.runtime.bounds import Bounds
from vla_configs.solids import Solid
from vla_drivers.protocols import Image
from vla_safety.types import Array

_SLACK = 0.005  # metres past an object's edge
_ALIKE = 0.7  # the least ratio of two measurements of one object's length


class Form(Enum):
    """What an object's shape allows."""

    VESSEL = auto()  # things go in it
    TRAY = auto()  # and on it
    FLAT = auto()  # it can carry one other
    TALL = auto()  # it falls over easily
    ROUND = auto()  # it rolls off whatever has no rim


@dataclass(frozen=True)
class Object:
    """An identity, which lasts from one look to the next. Two may look the same."""

    identity: Solid | int  # a built-in solid is the only one of its kind
    label: str = field(compare=False)
    form: Form = field(compare=False)
    colour: str | None = field(default=None, compare=False)  # if that is clear
    names: frozenset[Name] = field(default=frozenset(), compare=False)  # that a detector found it by
    likeness: tuple[float, ...] = field(default=(), compare=False, repr=False)  # after a look that names all

    def __str__(self) -> str:
        return self.label

    @property
    def name(self) -> Name:
        return Name(self.label)

    @property
    def is_dish(self) -> bool:
        return self.form in (Form.VESSEL, Form.TRAY)

    def answers_to(self, name: Name) -> bool:
        if isinstance(self.identity, Solid):
            return name.fits(self.identity)
        return not self.is_dish if name.is_anything else name in self.names

    def can_rest_on(self, support: "Object") -> bool:
        """Dishes stay where they are."""
        if self.is_dish or self == support:
            return False
        return support.is_dish or (support.form is Form.FLAT and self.form is not Form.ROUND)


Arrangement = Mapping[Object, Object | None]  # what each object is in or on; None is the table


def preposition(support: Object | None) -> str:
    return f"{'in' if support and support.form is Form.VESSEL else 'on'} the {support or 'table'}"


@dataclass(frozen=True)
class Table:
    """What one look shows."""

    bounds: Mapping[Object, Bounds] = field(default_factory=dict)  # of all that is seen
    on: Arrangement = field(default_factory=dict)  # the likeliest, for each that is no dish
    doubtful: frozenset[Object] = frozenset()  # whose support is not clear
    held: Object | None = None  # in the hand; its bounds and its support are as it was picked up
    held_over: Object | None = None

    def shows(self, thing: Object, support: Object | None) -> bool:
        """Only what is clearly seen counts."""
        return thing in self.on and self.on[thing] == support and thing not in (*self.doubtful, self.held)

    def covering(self, point: ArrayLike, among: Iterable[Object]) -> list[Object]:
        """Those that stand at this x and y. The nearest comes first, and in a stack the upper one."""
        gaps = {each: self.bounds[each].gap_to(np.asarray(point)) for each in among if each != self.held}
        return sorted(
            (each for each, gap in gaps.items() if gap < _SLACK),
            key=lambda each: (
                not each.is_dish and each in self.on.values(),
                np.linalg.norm(self.bounds[each].place - np.asarray(point)),
            ),
        )

    def holder_at(self, point: ArrayLike, but: Collection[Object] = ()) -> Object | None:
        """What a thing that came down there would be in or on."""
        found = self.covering(point, (each for each in self.bounds if each not in but))
        return min(found, key=lambda each: not each.is_dish, default=None)

    def without(self, things: Collection[Object]) -> "Table":
        """What lay on one of them is then in doubt."""
        on = {thing: support for thing, support in self.on.items() if thing not in things}
        adrift = {thing for thing, support in on.items() if support in things}
        return replace(
            self,
            bounds={thing: bounds for thing, bounds in self.bounds.items() if thing not in things},
            on=on | dict.fromkeys(adrift),
            doubtful=self.doubtful.difference(things) | adrift,
        )

    def including(self, thing: Object, bounds: Bounds, support: Object | None = None) -> "Table":
        on = self.on if thing.is_dish else {**self.on, thing: support}
        return replace(self, bounds={**self.bounds, thing: bounds}, on=on)

    def recognising(self, thing: Object, expected: Bounds) -> "Table":
        """A detector may not know a thing once it has turned. What is as large, where it should be, is it."""
        alike = (
            each
            for each, at in self.bounds.items()
            if not each.names
            and np.linalg.norm(at.place - expected.place) < expected.radii.mean()
            and _ALIKE < at.radii[1] / expected.radii[1] < 1 / _ALIKE
        )
        if thing in self.bounds or not (found := next(alike, None)):
            return self
        return self.without([found]).including(thing, self.bounds[found])

    def without_strangers(self, known: Collection[Object], but_in: Object | None) -> "Table":
        """A few objects in a dish can look like one more, so a new one among known ones is not believed."""
        filled = {dish for thing, dish in self.on.items() if thing in known and dish and dish.is_dish}
        return self.without(
            {t for t, dish in self.on.items() if t not in (*known, self.held) and dish in filled - {but_in}}
        )

    def describe(self, thing: Object) -> str:
        if thing not in self.bounds:
            return f"I do not see the {thing}"
        verb = "seems to be" if thing in self.doubtful else "is"
        return f"the {thing} {verb} {'in my hand' if thing == self.held else preposition(self.on.get(thing))}"

    def __str__(self) -> str:
        return "; ".join(map(self.describe, self.bounds)) or "I see nothing on the table"


class Eyes(Protocol):
    """A detector at one fixed camera, with what it takes to make a `Table` of its findings."""

    camera: str
    rows: int  # the height of frame that it wants

    def check(self, step: RequestStep) -> None:
        """Call with each step before looking. Raises `Refusal` if it could never see what that names."""

    def look(self, frame: Image, joints: Array, names: Collection[Name] | None, before: Table) -> Table:
        """Looks for `names`, or with None names all. The objects of `before` keep their identity."""
