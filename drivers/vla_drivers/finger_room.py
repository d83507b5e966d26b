"""Where open fingers have room. Lengths are those of a full-sized table."""

from collections.abc import Mapping

import numpy as np

from vla_configs.solids import Solid
from vla_drivers.rig import Tabletop
from vla_safety.types import Array

ENOUGH = 0.035  # metres from a finger to the edge of another thing
_HEADINGS = np.linspace(-1.4, 1.4, 15)
_PLENTY, _TURNING = 0.02, 0.003  # metres of room: that need no more, and that a radian must gain
_SLACK = 0.018  # by which fingers in a bowl open wider than the object


def finger_room(place: Array, angles: Array, opening: float, neighbours: Array) -> Array:
    """For fingers about `place` that close along each of `angles`, up to `ENOUGH`.

    `neighbours` has rows of x, y and radius. It is the room from a dish's rim, inside it or outside.
    """
    return np.abs(_gaps(place, angles, opening, neighbours)).min(axis=(0, 2), initial=ENOUGH)


def opening_for(thing: Solid, places: Mapping[Solid, Array], tabletop: Tabletop) -> float:
    """The share of its travel that the hand opens to go for `thing`. In a bowl, all of it does not fit."""
    if not any(each.shape == "bowl" and _is_within(places[thing], each, at) for each, at in places.items()):
        return 1.0
    return min((2 * thing.radius + _SLACK) * tabletop.scale / tabletop.opening, 1.0)


def roomy_heading(thing: Solid, places: Mapping[Solid, Array], tabletop: Tabletop) -> float:
    """How to turn the hand before it goes for `thing`: not at all, unless that gives the fingers room."""
    place = places[thing]
    beside = {each: at for each, at in places.items() if each.is_dish or not _is_within(at, thing, place)}
    opening = opening_for(thing, places, tabletop) * tabletop.opening / tabletop.scale
    circles = np.reshape([(*at, each.radius) for each, at in beside.items()], (-1, 3))
    # Both fingers stay on the object's side of a rim, or they would close on it.
    sides = [-1 if each.is_dish and _is_within(place, each, at) else 1 for each, at in beside.items()]
    gaps = sides * _gaps(place, _HEADINGS + tabletop.closes_along, opening, circles)
    room = gaps.min(axis=(0, 2), initial=_PLENTY)
    return round(float(_HEADINGS[(room - _TURNING * np.abs(_HEADINGS)).argmax()]), 2)


def _gaps(place: Array, angles: Array, opening: float, circles: Array) -> Array:
    """How far outside each circle each finger is: (2, angles, circles)."""
    across = (opening / 2 + 0.01) * np.column_stack([np.cos(angles), np.sin(angles)])
    fingers = place + np.stack([across, -across])
    return np.linalg.norm(fingers[..., None, :] - circles[:, :2], axis=-1) - circles[:, 2]


def _is_within(place: Array, thing: Solid, at: Array) -> bool:
    return bool(np.hypot(*(place - at)) <= thing.radius)
