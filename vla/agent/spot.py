"""Where exactly to put an object: the agent picks a spot, and draws a dot there for the policy to see."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vla.agent.goal import Refusal
from vla.runtime.types import Observation
from vla_configs.solids import Solid
from vla_drivers.lens import project
from vla_drivers.rig import Rig, Tabletop
from vla_safety.types import Array

Places = Mapping[Solid, Array]  # x and y. Lengths are metres of a full-sized table

_ENOUGH, _FOR_FINGERS, _LEAST = 0.09, 0.06, 0.045  # from a spot to the edge of another thing
_OFF_CENTRE = {"bowl": (0.03, 0.036), "plate": (0.036, 0.046)}  # where three fit; and beside a central one
_NEAR, _LOW = 0.025, 0.1  # how far aside, and how far up, a tool is still at a spot
_ANGLES = np.linspace(np.pi, 3 * np.pi, 36, endpoint=False)  # the first is toward the arm's base
_DOTS = {False: ("cyan", (0, 255, 255)), True: ("pink", (255, 120, 220))}  # colours that no thing has
_SMALLEST, _DOT_SHARE = 3.0, 1 / 36  # its radius: in pixels, and of the frame's height
_SUBPIXEL = 4  # bits


@dataclass(frozen=True)
class Spot:
    place: Array
    high: bool  # the fingers have no room there, so they let go from above

    def sentence(self, thing: Solid) -> str:
        return f"put the {thing} on the {_DOTS[self.high][0]} dot"

    @staticmethod
    def on_table(thing: Solid, places: Places, tabletop: Tabletop) -> "Spot":
        """The nearest one with enough room, or else the roomiest."""
        spots = np.stack(np.meshgrid(*np.linspace(*tabletop.area, 25).T), axis=-1).reshape(-1, 2)
        spots = spots[tabletop.holds(spots)] / tabletop.scale
        if (room := _room(spots, places)).max() < _LEAST:
            raise Refusal(f"I see no room on the table for the {thing}")
        best = (np.minimum(room, _ENOUGH) - 0.01 * np.linalg.norm(spots - places[thing], axis=1)).argmax()
        return Spot(spots[best], bool(room[best] < _FOR_FINGERS))

    @staticmethod
    def in_dish(thing: Solid, dish: Solid, places: Places) -> "Spot":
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

    def is_under(self, tool: Array, rig: Rig) -> bool:
        """Whether a tool at this x, y and z is low over it."""
        x, y, z = (tool - (0, 0, rig.config.table_height)) / rig.robot.tabletop.scale
        return bool(np.hypot(*(self.place - (x, y))) < _NEAR and z < _LOW)

    def sighting(self, rig: Rig, camera: str, joints: Array) -> Array | None:
        """Its u and v, if it is in that camera's frame."""
        point = np.append(rig.robot.tabletop.scale * self.place, rig.config.table_height)
        (seen,) = project(rig.config.cameras[camera], rig.chain, joints, point[None])
        return seen if (np.abs(seen) <= 1).all() else None

    def drawn(self, seen: Observation, rig: Rig) -> Observation:
        """In front of everything, so that neither the hand nor a full dish hides it."""
        images = dict(seen.images)
        for name, image in seen.images.items():
            if (point := self.sighting(rig, name, seen.state.joints)) is not None:
                u, v = (point + 1) / 2 * image.shape[1::-1] - 0.5
                x, y, radius = (round(each * 2**_SUBPIXEL) for each in (u, v, dot_radius(len(image))))
                images[name] = image.copy()
                cv2.circle(images[name], (x, y), radius, _DOTS[self.high][1], -1, cv2.LINE_AA, _SUBPIXEL)
        return replace(seen, images=images)


def dot_radius(frame_height: int) -> float:
    return max(_SMALLEST, _DOT_SHARE * frame_height)


def _room(spots: Array, places: Places) -> Array:
    return np.min([np.linalg.norm(spots - at, axis=1) - each.radius for each, at in places.items()], axis=0)
