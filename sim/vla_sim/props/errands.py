"""The suites of everyday objects, and tables of them for a user's own sentence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.random import Generator

from vla_configs import suggest
from vla_drivers.lens import project
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import pose
from vla_safety.types import Array
from vla_sim.props import crowds
from vla_sim.props.bulky import lying
from vla_sim.props.folder import read_objects
from vla_sim.props.layout import Resting, come_to_rest, settled, spread
from vla_sim.props.prop import PlacedProp, Prop
from vla_sim.scene import Conditions, Scene, shifted_conditions
from vla_sim.settings import setting_for

SUITES = ("objects", "objects-shifted", "objects-absent", "objects-long", "objects-clutter", "objects-push")

_JAWS = 0.95  # the share of the gripper's opening that an object may be wide
_TABLE = 0.7  # and of the table's width, for a container
_FINGER = 0.02  # metres: the width of the band in which an object is measured
_CROWDED_TRIES = 300
_ANGLES = np.linspace(0, np.pi, 30, endpoint=False)
_CAMERA_SHIFT, _MOST_PROPS, _TRIES = 0.1, 10, 25


@dataclass(frozen=True)
class Errand:
    """A task among everyday objects.

    Put one of a scene's props in or on another. With no `thing`, it is missing, and nothing may move.
    """

    thing: int | None
    target: int
    then: "Errand | None" = None
    push: crowds.Push | None = None  # it is to be pushed instead: next to the target, or to a place

    @property
    def steps(self) -> "list[Errand]":
        return [self, *(self.then.steps if self.then else ())]


@cache
def left_out(folder: Path, opening: float, table_width: float) -> dict[str, str]:
    """The objects that an arm is never asked for, each with the reason. They may still lie on its table."""
    reasons = {}
    for prop in (each for each in read_objects(folder) if each.role != "obstacle"):
        if prop.role == "object":
            width, share, of, room = _narrowest(prop), _JAWS, "the jaws'", opening
        else:
            width = np.ptp(prop.points[:, :2], axis=0).max()
            share = _TABLE
            of = "the table's"
            room = table_width
        if width > share * room:
            reasons[prop.name] = (
                f"it is {1e3 * width:.0f} mm wide, over {share:.0%} of {of} {1e3 * room:.0f} mm"
            )
    return reasons


class Stock:
    """A folder's props, as one rig can use them."""

    def __init__(self, folder: Path, rig: Rig) -> None:
        self._rig, self._setting, self.props = rig, setting_for(rig), read_objects(folder)
        self.left_out = left_out(folder, self._setting.opening, np.ptp(self._setting.area, axis=0)[1])
        self._objects = [prop for prop in self.props if prop.role == "object"]
        self._containers = [p for p in self.props if p.role == "container" and p.name not in self.left_out]

    def draw(self, suite: str, rng: Generator) -> tuple[Scene, str, Errand]:
        """4 to 6 objects and 1 or 2 containers, and a sentence that asks for one of each."""
        askable = [prop for prop in self._objects if prop.name not in self.left_out]
        if not (askable and self._containers and len({prop.name for prop in self._objects}) >= 5):
            why = "".join(f"; {name} is left out, as {reason}" for name, reason in self.left_out.items())
            raise InputError(
                f"a suite needs 5 objects, one that this arm can hold, and a container; add some{why}"
            )
        if suite == "objects-push":
            return self._push(rng)
        if suite == "objects-clutter":
            return self._clutter(askable, rng)
        if suite == "objects-long":
            return self._long(askable, rng)
        thing, target = (props[rng.integers(len(props))] for props in (askable, self._containers))
        present = [target] if suite == "objects-absent" else [target, thing]
        scene = self._table(present, {thing.name}, rng)
        if suite == "objects-shifted":
            scene = replace(scene, conditions=_shifted(rng, self._setting.scale))
        return scene, _sentence(thing, target), Errand(1 if thing in present else None, 0)

    def _long(self, askable: list[Prop], rng: Generator) -> tuple[Scene, str, Errand]:
        """Three things go to two containers in turn; or two to one, if the arm can use no other."""
        targets = _distinct(self._containers, rng)[:2]
        things = _distinct(askable, rng)[: len(targets) + 1]
        scene, errand = self._table([*targets, *things], set(), rng), None
        for index in reversed(range(len(things))):
            errand = Errand(len(targets) + index, index % len(targets), errand)
        assert errand is not None
        return scene, ", then ".join(map(_sentence, things, cycle(targets))), errand

    def _clutter(self, askable: list[Prop], rng: Generator) -> tuple[Scene, str, Errand]:
        """One tall thing stands by the way from the object to the container, and another if there is room."""
        if not (tall := crowds.tall(self.props, self._setting)):
            raise InputError(
                "objects-clutter needs a tall thing with `role: obstacle`; add one to the folder"
            )
        thing, target = (props[rng.integers(len(props))] for props in (askable, self._containers))
        small = [prop for prop in _distinct(self._objects, rng) if prop.name != thing.name][:3]
        rests = come_to_rest([target, thing, *small], rng)
        for _ in range(_CROWDED_TRIES):
            if placed := crowds.among_obstacles(
                rests, _distinct(tall, rng), self._spots(rng), self._rig, rng
            ):
                return Scene((), self._home(), props=tuple(placed)), _sentence(thing, target), Errand(1, 0)
        return self._clutter(self._without(thing, askable), rng)

    def _push(self, rng: Generator) -> tuple[Scene, str, Errand]:
        """A thing too wide to grasp goes next to a container, or a given way, among a few others."""
        width = np.ptp(self._setting.area, axis=0)[1]
        wide = [
            p for p in self.props if p.role != "container" and crowds.slides(p, width) and self._is_wide(p)
        ]
        for thing in _distinct(wide, rng):
            target = self._containers[rng.integers(len(self._containers))]
            small = [prop for prop in _distinct(self._objects, rng) if prop.name != thing.name][:3]
            rests = come_to_rest([target, *small], rng)
            rests[1:1] = settled([lying(thing)])
            by_distance = rng.random() < 0.5
            for _ in range(_CROWDED_TRIES):
                if found := crowds.to_push(rests, by_distance, self._spots(rng), self._rig, rng):
                    placed, push = found
                    text = f"push the {thing.name} {push.words or f'next to the {target.name}'}"
                    return Scene((), self._home(), props=tuple(placed)), text, Errand(1, 0, push=push)
        raise InputError(
            "objects-push needs a thing that is too wide for the jaws, and does not roll; add one"
        )

    def _is_wide(self, prop: Prop) -> bool:
        return _narrowest(prop) > _JAWS * self._setting.opening

    def _without(self, thing: Prop, askable: list[Prop]) -> list[Prop]:
        if not (rest := [prop for prop in askable if prop is not thing]):
            raise InputError("the obstacles do not fit on this arm's table; use smaller ones")
        return rest

    def _spots(self, rng: Generator) -> Callable[[Resting], Array]:
        """For each prop, places that are in reach and in view."""
        spots = rng.uniform(*self._setting.area, (400, 2))
        spots = spots[self._setting.holds(spots)]
        return lambda rest: spots[self._in_view(spots, rest)]

    def table_for(self, names: Sequence[str], fixed: str | None, rng: Generator) -> Scene:
        """With the props that `names` may mean, and others; or just those that `fixed` lists."""
        if fixed is None:
            named = (self._meant_by(name) for name in names)
            wanted = list(dict.fromkeys(filter(None, named)))
        else:
            wanted = [self._called(name) for name in fixed.split(",") if name.strip()]
        if len(wanted) > _MOST_PROPS or not (wanted or fixed is None):
            raise InputError(f"a table holds 1 to {_MOST_PROPS} objects; name that many")
        for prop in wanted:
            if prop.name in self.left_out and prop in map(self._meant_by, names):
                raise InputError(
                    f"this arm cannot use the {prop.name}: {self.left_out[prop.name]}; name another"
                )
        return self._table(wanted, set(), rng, alone=fixed is not None)

    def _meant_by(self, name: str) -> Prop | None:
        """The prop of that name, or else one whose name has all its words, or the other way round."""
        words = set(name.split())
        close = (p for p in self.props if words <= set(p.name.split()) or words >= set(p.name.split()))
        return min(close, key=lambda prop: len(words ^ set(prop.name.split())), default=None)

    def _called(self, name: str) -> Prop:
        by_name, name = {prop.name: prop for prop in self.props}, " ".join(name.lower().split())
        if name not in by_name:
            raise InputError(f"the folder has no {name!r}; {suggest(name, by_name)}")
        return by_name[name]

    def _table(self, wanted: list[Prop], banned: set[str], rng: Generator, alone: bool = False) -> Scene:
        """Unless they are `alone`, others join them. Of those beyond the fewest, as many stay as fit."""
        for _ in range(_TRIES):
            needed, spare = ([], []) if alone else self._company(wanted, banned, rng)
            rests = come_to_rest(wanted + needed + spare, rng)
            for count in range(len(rests), len(wanted + needed) - 1, -1):
                if placed := self._laid_out(rests[:count], len(wanted), rng):
                    return Scene((), self._home(), props=tuple(placed))
        raise InputError(
            f"{', '.join(p.name for p in wanted + needed)} do not fit on this arm's table; use fewer"
        )

    def _company(self, wanted: list[Prop], banned: set[str], rng: Generator) -> tuple[list[Prop], list[Prop]]:
        """Those that make up 4 objects and a container, and up to 2 objects and a container more."""
        needed, spare, taken = list[Prop](), list[Prop](), banned | {prop.name for prop in wanted}
        for props, fewest, most in ((self._objects, 4, 6), (self._containers, 1, 2)):
            free = [p for p in _distinct(props, rng) if p.name not in taken]
            have = sum(p in props for p in wanted)
            first, last = (max(count - have, 0) for count in (fewest, int(rng.integers(fewest, most + 1))))
            needed, spare = needed + free[:first], spare + free[first:last]
        return needed, spare

    def _laid_out(self, rests: list[Resting], wanted: int, rng: Generator) -> list[PlacedProp] | None:
        """The wanted ones are in reach. On a table as small as an SO-101's, the rest may lie further."""
        setting, (low, high) = self._setting, self._setting.area
        spots = rng.uniform(np.subtract(low, (0.02, 0.03)), np.add(high, (0.06, 0.03)), (2000, 2))
        areas = [
            spots[
                self._in_view(spots, rest) & (setting.holds(spots) | (index >= wanted and setting.scale < 1))
            ]
            for index, rest in enumerate(rests)
        ]
        tries = (spread(rests, areas, setting.gap, rng) for _ in range(_TRIES * all(map(len, areas))))
        return next(filter(None, tries), None)

    def _in_view(self, spots: Array, rest: Resting) -> np.ndarray:
        """Whether the first fixed camera would show nearly all of it, clear of the arm's base."""
        rig, reach = self._rig, 0.8 * rest.outline.max()
        camera = min(rig.config.cameras.values(), key=lambda each: each.link is not None)
        corners = spots[:, None] + reach * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
        seen = project(camera, rig.chain, rig.home, np.pad(corners.reshape(-1, 2), ((0, 0), (0, 1))))
        clear = np.hypot(*spots.T) - rest.outline.max() > 0.16 * self._setting.scale
        return np.asarray((np.abs(seen) < 1).reshape(len(spots), -1).all(axis=1) & clear)

    def _home(self) -> tuple[float, float, float]:
        x, y, z = self._rig.chain.tool_pose(self._rig.home)[:3, 3].tolist()
        return x, y, z


def _sentence(thing: Prop, target: Prop) -> str:
    deep = np.ptp(target.points[:, 2]) > 0.15 * np.ptp(target.points[:, 0])
    return f"put the {thing.name} {'in' if deep else 'on'} the {target.name}"


def _distinct(props: list[Prop], rng: Generator) -> list[Prop]:
    """One of each name, in any order."""
    return list({props[index].name: props[index] for index in rng.permutation(len(props))}.values())


@cache
def _narrowest(prop: Prop) -> float:
    """As a finger's width of its middle third measures, when it lies as flat as it can."""
    turns = [pose((0, 0, 0), (roll, pitch, 0))[:3, :3] for roll in _ANGLES for pitch in _ANGLES]
    level = prop.points @ min(turns, key=lambda turn: np.ptp(prop.points[::4] @ turn[2]))[:2].T
    across, along = (level @ np.array([np.cos(a), np.sin(a)]) for a in (_ANGLES, _ANGLES + np.pi / 2))
    middles = along.min(axis=0) + np.linspace(1 / 3, 2 / 3, 5)[:, None, None] * np.ptp(along, axis=0)
    bands = np.ma.array(across + 0 * middles, mask=np.abs(along - middles) > _FINGER / 2)
    return float((bands.max(axis=1) - bands.min(axis=1)).min())


def _shifted(rng: Generator, scale: float) -> Conditions:
    """Another table and light, and a camera that has moved by up to 10 cm."""
    direction = rng.normal(size=3)
    x, y, z = direction / np.linalg.norm(direction) * _CAMERA_SHIFT * rng.random() ** (1 / 3) / scale
    return replace(shifted_conditions(rng), camera_offset=(x, y, z))


def recalibrated(rig: Rig, scene: Scene) -> tuple[Rig, Scene]:
    """The rig once its fixed cameras have been moved as the scene says, aimed again, and calibrated."""
    offset = setting_for(rig).scale * np.array(scene.conditions.camera_offset)
    moved = rig.with_cameras(lambda c: {} if c.link else {"position": tuple((c.position + offset).tolist())})
    return moved, replace(scene, conditions=replace(scene.conditions, camera_offset=(0.0, 0.0, 0.0)))
