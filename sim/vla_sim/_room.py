"""Where open fingers have room. Lengths are those of a full-sized table."""

from collections.abc import Mapping

import numpy as np

from vla_safety.types import Array
from vla_sim._settings import Setting
from vla_sim.things import Thing

ENOUGH = 0.035  # metres from a finger to the edge of another thing
_HEADINGS = np.linspace(-1.4, 1.4, 15)
_PLENTY, _TURNING = 0.02, 0.003  # metres of room: that need no more, and that a radian must gain


def finger_room(place: Array, angles: Array, opening: float, neighbours: Array) -> Array:
    """For fingers about `place` that close along each of `angles`, up to `ENOUGH`.

    `neighbours` has rows of x, y and radius. It is the room from a dish's rim, inside it or outside.
    """
    across = (opening / 2 + 0.01) * np.column_stack([np.cos(angles), np.sin(angles)])
    fingers = place + np.stack([across, -across])
    gaps = np.abs(np.linalg.norm(fingers[..., None, :] - neighbours[:, :2], axis=-1) - neighbours[:, 2])
    return gaps.min(axis=(0, 2), initial=ENOUGH)


def roomy_heading(thing: Thing, places: Mapping[Thing, Array], setting: Setting) -> float:
    """How to turn the hand before it goes for `thing`: not at all, unless that gives the fingers room."""
    place = places[thing]
    beside = [
        (*at, each.radius)
        for each, at in places.items()
        if each.is_dish or np.hypot(*(at - place)) > thing.radius
    ]
    angles, opening = _HEADINGS + setting.closes_along, setting.opening / setting.scale
    room = finger_room(place, angles, opening, np.reshape(beside, (-1, 3)))
    return round(float(_HEADINGS[(np.minimum(room, _PLENTY) - _TURNING * np.abs(_HEADINGS)).argmax()]), 2)
