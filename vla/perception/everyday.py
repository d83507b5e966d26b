"""Eyes for any object: a detector says which is which, and the expert's sight measures each."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from vla.language import Name, Relation, RequestStep
from vla.perception._finds import PART, UNMOVED, UNNAMED, BoxFind, as_wholes, with_tall, with_wide
from vla.perception.boxes import overlap, within
from vla.perception.detector import Box, Detection, Detector, Mask, equally_good
from vla.perception.nouns import DISHES
from vla.perception.sightlines import arm_mask, laid_down
from vla.perception.table import Form, Object, Table
from vla.runtime.bounds import Bounds
from vla.runtime.expert.patch import Patch, raised
from vla.runtime.expert.sight import Glimpse, Sight
from vla.runtime.world.obstacles import ObstacleSight
from vla_configs.solids import COLOURS
from vla_drivers.lens import projection
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array

_SAME_BOX = 0.6  # intersection over union
_RIM = 0.01  # metres inside a dish's edge, where in or out is in doubt
_MARGIN = 0.15  # metres round the workspace, within which things are on this table
_DEEP, _BOWL = 0.35, 0.6  # the least height of a vessel and of a bowl, as shares of the radius
_ALIKE = 0.83  # the least product of two appearances of one object
_OVERSTATED = 1.3  # by how much sight may take a thing for wider than it is


class EverydayEyes:
    """`Eyes` at the rig's first fixed camera whose pose is known."""

    rows = 448

    def __init__(
        self, rig: Rig, detector: Detector, sight: Sight, obstacles: ObstacleSight | None = None
    ) -> None:
        self.camera, self._rig, self._detector, self._sight = overview(rig), rig, detector, sight
        self._obstacles = obstacles if obstacles and obstacles.camera == self.camera else None
        self._lens, self._numbers = projection(rig.config.cameras[self.camera]), count()
        self._to_move = self._to_slide = self._to_push = frozenset[Name]()

    def check(self, step: RequestStep) -> None:
        """Any name will do. It notes which are to be moved, since a cup may be a thing or a dish."""
        names, moved = step.names(), {each.name for each in step.move}
        slides = step.push or isinstance(step.to, Relation)
        self._to_move = self._to_move.difference(names).union(moved)
        self._to_slide = self._to_slide.difference(names).union(moved if slides else ())
        self._to_push = self._to_push.difference(names).union(moved if step.push else ())

    def look(self, frame: Image, joints: Array, names: Collection[Name] | None, before: Table) -> Table:
        finds = self._find(frame, arm_mask(self._rig, self.camera, joints, frame.shape), names)
        if self._obstacles:
            bulky = self._obstacles.sure_of(frame, joints)
            finds = with_tall(self._lens, finds, bulky)
            finds = with_wide(self._lens, finds, bulky, self._to_move, self._to_push)
        bounds = dict(self._identified(as_wholes(self._lens, finds, self._to_slide), before))
        for thing in (each for each in before.bounds if each in bounds and each.names & self._to_push):
            bounds[thing] = laid_down(self._lens, bounds[thing], before.bounds[thing])
        for dish, was in before.bounds.items():  # once filled, it may look like nothing that has a name
            if dish.is_dish and (dish in bounds or self._is_still_there(frame, was)):
                bounds[dish] = was if dish not in bounds or _is_unmoved(was, bounds[dish]) else bounds[dish]
        known = [at for dish, at in bounds.items() if dish.is_dish and dish in before.bounds]
        bounds = {  # where one dish stands, no new one does
            each: at
            for each, at in bounds.items()
            if each in before.bounds
            or not (each.is_dish and any(dish.gap_to(at.place) < 0 for dish in known))
        }
        verdicts = {thing: self._support(thing, bounds, before) for thing in bounds if not thing.is_dish}
        doubtful = frozenset(thing for thing, (_, sure) in verdicts.items() if not sure)
        return Table(bounds, {thing: support for thing, (support, _) in verdicts.items()}, doubtful)

    def _support(
        self, thing: Object, bounds: dict[Object, Bounds], before: Table
    ) -> tuple[Object | None, bool]:
        """The dish within whose rim it is, or else what lies under it; and whether that is clear."""
        at, was = bounds[thing], before.bounds.get(thing)
        for dish in (each for each in bounds if each.is_dish):
            # What lies across a rim looks much as it would lower down and further off.
            over_it = bounds[dish].gap_to(raised(self._lens, at.centre, bounds[dish].top - at.bottom)) < 0
            if (gap := bounds[dish].gap_to(at.place)) < 0:
                return dish, bool(gap < -_RIM and over_it)
            if over_it and was and (not _is_unmoved(was, at) or before.on.get(thing) == dish):
                return dish, False
        under = [
            each
            for each, below in bounds.items()
            if at.bottom > below.centre[2] and below.gap_to(at.place) < 0
        ]
        return max(under, key=lambda each: bounds[each].top, default=None), True

    def _find(self, frame: Image, hidden: Mask, names: Collection[Name] | None) -> list[BoxFind]:
        """What has a name comes first. Two boxes that are nearly the same are one object."""
        wanted = [name for name in dict.fromkeys(names or ()) if not name.is_anything]
        found = self._detector.find(frame, [str(name) for name in wanted if not name.likeness], hidden)
        found |= {str(name): self._like(frame, hidden, name) for name in wanted if name.likeness}
        best = _one_kind_each({name: equally_good(found[str(name)]) for name in wanted})
        boxes = [(each.box, {name}, each.label) for name in wanted for each in best[name]]
        # A hand that pushes passes low over its neighbours, so it matters which dish is a mere plate.
        if names is None or len(wanted) < len(set(names)) or self._to_push.intersection(names):
            boxes += [(each.box, set(), each.label) for each in self._detector.survey(frame, hidden)]
        else:
            boxes += [(box, set(), UNNAMED) for box in self._detector.boxes(frame, hidden)]
        finds: list[BoxFind] = []
        for box, called, label in boxes:
            twins = [index for index, each in enumerate(finds) if overlap(box, each.box) > _SAME_BOX]
            is_part = any(within(box, each.box) > PART and not each.is_dish for each in finds)
            if twins:
                finds[twins[0]] = replace(finds[twins[0]], names=finds[twins[0]].names | called)
            elif (called or not is_part) and (sighting := self._measured(frame, box)):
                likeness = self._detector.appearance(frame, box).round(4).tolist() if names is None else ()
                small = 2 * sighting.bounds.radii[0] < _OVERSTATED * self._rig.robot.tabletop.opening
                carried = bool(small and called & self._to_move)
                finds.append(BoxFind(box, sighting, frozenset(called), label, tuple(likeness), carried))
        finds = [each for each in finds if not each.hangs_from(hidden)]
        wholes = (each for each in finds if not any(each.is_floor_of(other) for other in finds))
        return [each.with_names_of_floors(finds) for each in wholes]

    def _like(self, frame: Image, hidden: Mask, name: Name) -> list[Detection]:
        """The objects that look as one did when it was pointed at, best first."""
        boxes = self._detector.boxes(frame, hidden)
        products = (float(self._detector.appearance(frame, box) @ name.likeness) for box in boxes)
        scores = ((product - _ALIKE) / (1 - _ALIKE) for product in products)
        found = (
            Detection(box, score, str(name)) for box, score in zip(boxes, scores, strict=True) if score > 0
        )
        return sorted(found, key=lambda each: -each.score)

    def _measured(self, frame: Image, box: Box) -> Glimpse | None:
        """None for what is not on this table."""
        patch = Patch.of_box(self._lens, np.array(box), self._rig.config.table_height)
        space = self._rig.space.workspace
        outside = np.maximum(space.low - patch.centre, patch.centre - space.high)[:2].max()
        return self._sight.look(frame, patch) if patch.in_view and outside < _MARGIN else None

    def _identified(self, finds: list[BoxFind], before: Table) -> Iterator[tuple[Object, Bounds]]:
        """An object is the one that was in the same place; or else the nearest of its name that has gone.

        So a name that the detector now gives to a bystander never passes to it.
        """
        left, moved = dict(before.bounds), []

        def claim(candidates: list[Object], bounds: Bounds) -> Object:
            nearest = min(candidates, key=lambda each: float(np.linalg.norm(left[each].place - bounds.place)))
            del left[nearest]
            return nearest

        for find in finds:
            bounds = self._bounds(find)
            fitting = [each for each in left if each.names & find.names or not (each.names and find.names)]
            if stayed := [each for each in fitting if _is_unmoved(left[each], bounds)]:
                yield claim(stayed, bounds), bounds
            else:
                moved.append(find)
        for find in moved:
            bounds = self._bounds(find)
            gone = [
                each
                for each in left
                if each.names & find.names or not (each.names or find.names or each.is_dish)
            ]
            yield claim(gone, bounds) if gone else self._new(find), bounds

    def _bounds(self, find: BoxFind) -> Bounds:
        """One view hardly tells a deep rim from a lower one further off: a bowl is deep, and a plate not."""
        seen, said = find.sighting.bounds, {name.shape for name in find.names} or {find.label.split()[-1]}
        shapes = said if find.is_dish else set()
        if "bowl" in shapes:
            rise = max(_BOWL * seen.radii[0] - seen.height, 0.0)
        elif "plate" in shapes:
            rise = min(_DEEP * seen.radii[0] - seen.height, 0.0)
        else:
            return seen
        return replace(
            seen, place=raised(self._lens, np.append(seen.place, seen.top), rise), top=seen.top + rise
        )

    def _new(self, find: BoxFind) -> Object:
        bounds = self._bounds(find)
        label = str(max(find.names, key=lambda n: (len(n.text), n.text), default=find.label))
        is_flat = bounds.height < _DEEP * bounds.radii[0] or any(name.shape == "plate" for name in find.names)
        dish = Form.TRAY if is_flat else Form.VESSEL
        colour = next((word for word in find.label.split()[:-1] if word in COLOURS), None)
        return Object(
            next(self._numbers), label, dish if find.is_dish else Form.FLAT, colour, find.names, find.likeness
        )

    def _is_still_there(self, frame: Image, was: Bounds) -> bool:
        now = self._sight.look(frame, Patch.of_bounds(self._lens, was))
        return now.seen > 0.5 and _is_unmoved(was, now.bounds)


def overview(rig: Rig) -> str:
    fixed = [name for name, camera in rig.config.cameras.items() if not camera.link and rig.knows_pose(name)]
    if not fixed:
        raise InputError(
            "finding objects needs a fixed camera that is calibrated; run `vla calibrate camera`"
        )
    return fixed[0]


def _one_kind_each(best: dict[Name, list[Detection]]) -> dict[Name, list[Detection]]:
    """What alone passes for the plate is not also one of two that pass for the bowl."""

    def is_taken(name: Name, box: Box) -> bool:
        rivals = (found for other, found in best.items() if other.noun in DISHES and other.noun != name.noun)
        return name.noun in DISHES and any(
            len(it) == 1 and overlap(it[0].box, box) > _SAME_BOX for it in rivals
        )

    return {name: [d for d in found if not is_taken(name, d.box)] or found for name, found in best.items()}


def _is_unmoved(was: Bounds, now: Bounds) -> bool:
    near = np.linalg.norm(was.place - now.place) < UNMOVED + 0.1 * was.radii[1]
    return bool(near and 0.7 < now.radii[1] / was.radii[1] < 1.4)
