"""Picks where exactly to put an object. Lengths are metres of a full-sized table."""

from collections.abc import Mapping

import numpy as np

from vla.language import Refusal
from vla.runtime.skill import Spot
from vla_configs.solids import Solid
from vla_drivers.rig import Rig, Tabletop
from vla_safety.types import Array

Places = Mapping[Solid, Array]  # x and y

_ENOUGH, _FOR_FINGERS, _LEAST = 0.09, 0.06, 0.045  # from a spot to the edge of another thing
_OFF_CENTRE = {"bowl": (0.03, 0.036), "plate": (0.036, 0.046)}  # where three fit; and beside a central one
_NEAR, _LOW = 0.025, 0.1  # how far aside, and how far up, a tool is still at a spot
_ANGLES = np.linspace(np.pi, 3 * np.pi, 36, endpoint=False)  # the first is toward the arm's base


def on_table(thing: Solid, places: Places, tabletop: Tabletop) -> Spot:
    """The nearest one with enough room, or else the roomiest."""
    spots = np.stack(np.meshgrid(*np.linspace(*tabletop.area, 25).T), axis=-1).reshape(-1, 2)
    spots = spots[tabletop.holds(spots)] / tabletop.scale
    if (room := _room(spots, places)).max() < _LEAST:
        raise Refusal(f"I see no room on the table for the {thing}")
    best = (np.minimum(room, _ENOUGH) - 0.01 * np.linalg.norm(spots - places[thing], axis=1)).argmax()
    return Spot(spots[best], bool(room[best] < _FOR_FINGERS))


def in_dish(thing: Solid, dish: Solid, places: Places) -> Spot:
    """At a corner of a triangle, which leaves room for the third."""
    inner, outer = _OFF_CENTRE[dish.shape]
    radii, angles = np.repeat([inner, outer], len(_ANGLES)), np.tile(_ANGLES, 2)
    spots = places[dish] + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    near = {
        other: at
        for other, at in places.items()
        if other != thing and not other.is_dish and np.hypot(*(at - places[dish])) < dish.radius + 0.01
    }
    if not near:
        return Spot(spots[0], dish.shape == "bowl")
    spare = _room(spots, near) + thing.radius - np.sqrt(3) * inner
    # With one there, more room than a corner has would be taken from the third.
    worth = np.minimum(spare, -0.2 * spare if len(near) == 1 else 0.5 * spare) - 0.5 * radii
    return Spot(spots[worth.argmax()], True)


def may_drop(tool: Array, target: Solid | Spot, rig: Rig) -> bool:
    """Whether a tool at this x, y and z is low over a spot at which objects are let go from above."""
    x, y, z = (tool - (0, 0, rig.config.table_height)) / rig.robot.tabletop.scale
    return (
        isinstance(target, Spot) and target.high and np.hypot(*(target.place - (x, y))) < _NEAR and z < _LOW
    )


def _room(spots: Array, places: Places) -> Array:
    return np.min([np.linalg.norm(spots - at, axis=1) - each.radius for each, at in places.items()], axis=0)
