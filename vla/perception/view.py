"""What is on the table, and what each object is in or on, from a camera's frame alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vla.perception.eyes_bundle import SUPPORTS, open_eyes, shipped_eyes
from vla.runtime.preprocess import fit_image
from vla_configs.solids import HEIGHT, Solid
from vla_drivers.lens import projection
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array

Arrangement = Mapping[Solid, Solid | None]  # what each object is in or on; None is the table

_GLIMPSED, _FOUND, _SURE = 0.15, 0.5, 0.8  # probabilities
_SLACK = 0.03  # metres past a support's edge, within which it can be what an object is on


def preposition(support: Solid | None) -> str:
    return f"{'in' if support and support.shape == 'bowl' else 'on'} the {support or 'table'}"


@dataclass(frozen=True)
class View:
    places: Mapping[Solid, Array]  # x and y of each thing that is seen, in metres of a full-sized table
    on: Arrangement  # the likeliest, for each object
    doubtful: frozenset[Solid] = frozenset()  # whose support is not clear

    def shows(self, thing: Solid, support: Solid | None) -> bool:
        """Only what is clearly seen counts."""
        return thing in self.on and self.on[thing] == support and thing not in self.doubtful

    def without_strangers(self, known: Collection[Solid], but_in: Solid | None) -> "View":
        """A few objects in a dish can look like one more, so a new one among known ones is not believed."""
        filled = {dish for thing, dish in self.on.items() if thing in known and dish and dish.is_dish}
        strangers = {t for t, dish in self.on.items() if t not in known and dish in filled - {but_in}}
        return View(
            {thing: place for thing, place in self.places.items() if thing not in strangers},
            {
                thing: None if on in strangers else on
                for thing, on in self.on.items()
                if thing not in strangers
            },
            self.doubtful - strangers | {thing for thing, on in self.on.items() if on in strangers},
        )

    def describe(self, thing: Solid) -> str:
        if thing not in self.places:
            return f"I do not see the {thing}"
        verb = "seems to be" if thing in self.doubtful else "is"
        return f"the {thing} {verb} {preposition(self.on.get(thing))}"

    def __str__(self) -> str:
        return "; ".join(map(self.describe, self.places)) or "I see nothing on the table"


class Eyes:
    def __init__(self, rig: Rig, folder: Path | None = None) -> None:
        self._spec, self._graph = open_eyes(folder or shipped_eyes(rig.robot_name))
        self.camera, size = self._spec.camera, self._spec.size
        camera = rig.config.cameras.get(self.camera)
        fits = camera and not camera.link and abs(camera.width / camera.height - size.aspect) < 0.01
        if not (camera and fits and self._spec.robot == rig.robot_name):
            raise InputError(
                f"these eyes are for a {self._spec.robot} with a fixed camera named {self.camera}, "
                f"{size.aspect:.2f} times as wide as high; use such a rig, or run `vla train eyes`"
            )
        self._lens = projection(camera)
        self._table = rig.config.table_height
        self._scale = rig.robot.tabletop.scale

    def look(self, image: Image, known: Collection[Solid] = ()) -> View:
        """Things that are `known` to have been there need less evidence."""
        size = self._spec.size
        seen = self._graph({"image": fit_image(image, size.height, size.width)[None]})
        kinds, places, belief = dict[Solid, tuple[str, bool]](), dict[Solid, Array](), dict[Solid, float]()
        things = (Solid(*name) for name in self._spec.things)
        for thing, point, chances in zip(things, seen["points"][0], seen["supports"][0], strict=True):
            if point[2] > (_GLIMPSED if thing in known else _FOUND):
                kind, sure = SUPPORTS[chances.argmax()], point[2] > _FOUND and chances.max() >= _SURE
                height = 0.0 if thing.is_dish else thing.height / 2 + HEIGHT["block"] * (kind == "block")
                places[thing], belief[thing] = self._locate(point[:2], height), point[2]
                kinds |= {} if thing.is_dish else {thing: (kind, sure)}
        places = _without_doubles(places, belief, known)
        kinds = {thing: kind for thing, kind in kinds.items() if thing in places}
        on = {thing: _support(thing, kind, places) for thing, (kind, _) in kinds.items()}
        doubtful = {t for t, (kind, sure) in kinds.items() if not sure or (kind != "table" and not on[t])}
        on |= {thing: on[thing] or _dish_under(thing, places) for thing in doubtful}
        return View(places, on, frozenset(doubtful))

    def _locate(self, point: Array, height: float) -> Array:
        plane = np.array([[1, 0, 0], [0, 1, 0], [0, 0, self._table + self._scale * height], [0, 0, 1]])
        place = np.linalg.solve(self._lens @ plane, np.append(point, 1.0))
        return place[:2] / place[2] / self._scale


def _without_doubles(
    places: Mapping[Solid, Array], belief: Mapping[Solid, float], known: Collection[Solid]
) -> dict[Solid, Array]:
    """A full dish can also look like one of another colour, and an object a little like a hidden one."""

    def yields(thing: Solid, other: Solid) -> bool:
        if thing.is_dish != other.is_dish or np.linalg.norm(places[thing] - places[other]) > thing.radius:
            return False
        if thing.is_dish:
            return (thing in known, belief[thing]) < (other in known, belief[other])
        return belief[thing] <= _FOUND < belief[other]  # two that are clearly seen may be a stack

    return {t: place for t, place in places.items() if not any(yields(t, other) for other in places)}


def _dish_under(thing: Solid, places: Mapping[Solid, Array]) -> Solid | None:
    """Within a rim there is no table to be on."""
    dishes = (dish for dish in places if dish.is_dish)
    return next((dish for dish in dishes if np.linalg.norm(places[dish] - places[thing]) < dish.radius), None)


def _support(thing: Solid, kind: str, places: Mapping[Solid, Array]) -> Solid | None:
    """The nearest thing of that kind, if it is near enough."""
    gaps = {
        t: np.linalg.norm(place - places[thing]) - t.radius
        for t, place in places.items()
        if t.shape == kind and t != thing
    }
    return min((other for other, gap in gaps.items() if gap < _SLACK), key=gaps.__getitem__, default=None)
