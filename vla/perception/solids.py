"""The small detector, for the built-in solids. It needs no download, and knows nothing else."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from vla.language import Name, RequestStep
from vla.perception.eyes_bundle import SHIPPED_EYES, SUPPORTS, EyesSpec, open_eyes
from vla.perception.table import Form, Object, Table
from vla.runtime.bounds import Bounds
from vla.runtime.preprocess import fit_image
from vla_configs.solids import HEIGHT, Solid
from vla_drivers.lens import on_level, projection
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array

_FORMS = {
    "bowl": Form.VESSEL,
    "plate": Form.TRAY,
    "block": Form.FLAT,
    "cylinder": Form.TALL,
    "ball": Form.ROUND,
}
_RAISED = {"table": 0.0, "bowl": 0.004, "plate": 0.004, "block": HEIGHT["block"]}  # by each support
_GLIMPSED, _FOUND, _SURE = 0.15, 0.5, 0.8  # probabilities
_SLACK = 0.03  # metres past a support's edge, within which it can be what an object is on


def object_of(solid: Solid) -> Object:
    return Object(Solid(solid.colour, solid.shape), str(solid), _FORMS[solid.shape], solid.colour)


class SolidEyes:
    """`Eyes` in which one network finds each kind of solid, and says what it is in or on.

    The shipped one has learnt the stock front camera's view, which is much the same on every arm's table.
    """

    def __init__(self, rig: Rig, folder: Path | None = None) -> None:
        self._spec, self._graph = open_eyes(folder or SHIPPED_EYES)
        self.camera, size = self._spec.camera, self._spec.size
        if not _fits(self._spec, rig) or (folder and self._spec.robot != rig.robot_name):
            raise InputError(
                f"these eyes are for a {self._spec.robot} with a fixed camera named {self.camera}, "
                f"{size.aspect:.2f} times as wide as high; use such a rig, or run `vla train eyes`"
            )
        camera = rig.config.cameras[self.camera]
        self.rows, self._lens = camera.height, projection(camera)
        self._table = rig.config.table_height
        self._scale = rig.robot.tabletop.scale

    @staticmethod
    def fit(rig: Rig) -> bool:
        """Whether the shipped ones serve this rig."""
        return _fits(open_eyes(SHIPPED_EYES)[0], rig)

    def check(self, step: RequestStep) -> None:
        step.check_built_in()

    def look(self, frame: Image, joints: Array, names: Collection[Name] | None, before: Table) -> Table:
        """Things that were there before need less evidence."""
        size, known = self._spec.size, [each.identity for each in before.bounds]
        seen = self._graph({"image": fit_image(frame, size.height, size.width)[None]})
        kinds, places, belief = dict[Solid, tuple[str, bool]](), dict[Solid, Array](), dict[Solid, float]()
        things = (Solid(*name) for name in self._spec.things)
        for thing, point, chances in zip(things, seen["points"][0], seen["supports"][0], strict=True):
            if point[2] > (_GLIMPSED if thing in known else _FOUND):
                kind, sure = SUPPORTS[chances.argmax()], point[2] > _FOUND and chances.max() >= _SURE
                height = 0.0 if thing.is_dish else thing.height / 2 + HEIGHT["block"] * (kind == "block")
                places[thing], belief[thing] = self._locate(point[:2], height), point[2]
                kinds |= {} if thing.is_dish else {thing: (kind, sure)}
        stacked = [thing for thing, (kind, _) in kinds.items() if kind == "block"]
        places = _without_doubles(places, belief, known, stacked)
        kinds = {thing: kind for thing, kind in kinds.items() if thing in places}
        on = {thing: _support(thing, kind, places) for thing, (kind, _) in kinds.items()}
        doubtful = {t for t, (kind, sure) in kinds.items() if not sure or (kind != "table" and not on[t])}
        on |= {thing: on[thing] or _dish_under(thing, places) for thing in doubtful}
        return Table(
            {object_of(t): self._bounds(t, place, on.get(t)) for t, place in places.items()},
            {object_of(thing): object_of(support) if support else None for thing, support in on.items()},
            frozenset(map(object_of, doubtful)),
        )

    def _bounds(self, thing: Solid, place: Array, support: Solid | None) -> Bounds:
        scale, raised = self._scale, _RAISED[support.shape if support else "table"]
        return Bounds.round(
            scale * place, scale * thing.radius, self._table + scale * raised, scale * thing.height
        )

    def _locate(self, point: Array, height: float) -> Array:
        """As on a full-sized table, like all lengths below."""
        return on_level(self._lens, point[None], self._table + self._scale * height)[0] / self._scale


def _fits(spec: EyesSpec, rig: Rig) -> bool:
    camera = rig.config.cameras.get(spec.camera)
    return bool(camera and not camera.link and abs(camera.width / camera.height - spec.size.aspect) < 0.01)


def _without_doubles(
    places: Mapping[Solid, Array],
    belief: Mapping[Solid, float],
    known: Collection[object],
    stacked: Collection[Solid],
) -> dict[Solid, Array]:
    """A full dish can also look like one of another colour, and an object like one of another shape too."""

    def yields(thing: Solid, other: Solid) -> bool:
        if thing.is_dish != other.is_dish or np.linalg.norm(places[thing] - places[other]) > thing.radius:
            return False
        if thing.is_dish or (thing.colour == other.colour and {thing, other}.isdisjoint(stacked)):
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
