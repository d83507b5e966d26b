"""How near the arm comes to the things on the table, by kinematics and geometry alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vla.runtime.bounds import Bounds
from vla_drivers.rig import Rig
from vla_safety.types import Array

TALL = 0.115  # metres on a full-sized table; a policy clears anything lower by itself
TOUCH = 0.045  # by how much the gate's spheres and a camera's error can overstate a contact
_ROUNDED = 0.6  # a footprint is a rectangle, whose corners have this share of its half width as their radius
_SOLID = 0.62  # the share of a sphere's radius that is truly arm
_LAST_JOINTS = 3  # whose links can be among the things


class ArmSpheres:
    """The gate's spheres, which hold the whole arm and its cameras."""

    def __init__(self, rig: Rig) -> None:
        housings = ((each.link, each.spheres) for each in rig.body.attachments)
        parts = [(rig.chain.links[link], rows) for link, rows in (*rig.body.spheres.items(), *housings)]
        self._chain, self.radii = rig.chain, np.concatenate([rows[:, 3] for _, rows in parts])
        self._frames = np.concatenate([np.full(len(rows), mount.frame) for mount, rows in parts])
        self._centres = np.concatenate(
            [np.column_stack([rows[:, :3], np.ones(len(rows))]) @ mount.offset.T for mount, rows in parts]
        )

    def centres(self, joints: Array) -> Array:
        """(K, S, 3), for configurations (K, n)."""
        frames = self._chain.frames(joints)[:, self._frames, :3]
        return np.asarray(np.einsum("ksij,sj->ksi", frames, self._centres))

    def intrusions(self, joints: Array, things: Iterable[Bounds]) -> Array:
        """For each thing, how deep the arm comes into it in any of those configurations."""
        centres = self.centres(joints)
        return np.array(
            [(_SOLID * self.radii - _distances(each, centres, centres[..., 2])).max() for each in things]
        )

    def crowding(self, joints: Array, things: Iterable[Bounds]) -> Array:
        """For each configuration, the sum of the squares of how deep each sphere comes into each thing."""
        centres = self.centres(joints)
        depths = np.array([self.radii - _distances(each, centres, centres[..., 2]) for each in things])
        return np.asarray((depths.clip(0) ** 2).sum(axis=(0, 2)))

    def base_radius(self, joints: Array) -> float:
        """How far from the base's axis it and the first link stand out."""
        inner = self._frames <= 1
        return float((np.hypot(*self.centres(joints[None])[0, inner, :2].T) + self.radii[inner]).max())

    def hand(self, joints: Array) -> "HandShape":
        last = self._frames > len(joints) - _LAST_JOINTS
        offsets = self.centres(joints[None])[0, last] - self._chain.tool_pose(joints)[:3, 3]
        return HandShape(offsets[:, :2], offsets[:, 2] - self.radii[last], self.radii[last])


@dataclass(frozen=True)
class HandShape:
    """The end of the arm and its load, as spheres about the tool. They move without turning."""

    offsets: Array  # (S, 2)
    bottoms: Array
    radii: Array

    def holding(self, radius: float, hang: float) -> "HandShape":
        offsets = np.vstack([self.offsets, (0, 0)])
        return HandShape(offsets, np.append(self.bottoms, -hang), np.append(self.radii, radius))

    def intrusions(self, tools: Array, things: Iterable[Bounds]) -> Array:
        """For each thing, how deep it comes into that at any of `tools` (K, 3). Negative if clear."""
        places, heights = tools[:, None, :2] + self.offsets, tools[:, 2:] + self.bottoms + self.radii
        return np.array(
            [(self.radii - _distances(each, places, heights)).max(initial=-1.0) for each in things]
        )

    def floor(self, places: Array, things: Iterable[Bounds], room: float) -> Array:
        """The least height of the tool over each x, y (..., 2) that leaves `room` round every thing."""
        floor = np.full(places.shape[:-1], -np.inf)
        for thing in things:
            low = self.bottoms < thing.height  # the rest is above it, however low the tool is
            near = gaps(thing, places[..., None, :] + self.offsets[low]) < self.radii[low] + room
            floor = np.maximum(
                floor, np.where(near, thing.top + room - self.bottoms[low], -np.inf).max(axis=-1)
            )
        return floor


def gaps(thing: Bounds, points: Array) -> Array:
    """The level distance from points (..., 2 or 3) to a thing, which may be a box. Negative inside."""
    radii, directions = np.linalg.eigh(thing.axes)
    corner = _ROUNDED * radii[0]
    x, y = np.moveaxis(np.abs((points[..., :2] - thing.place) @ directions) - (radii - corner), -1, 0)
    return np.asarray(np.hypot(x.clip(0), y.clip(0)) + np.maximum(x, y).clip(None, 0) - corner)


def _distances(thing: Bounds, places: Array, heights: Array) -> Array:
    aside, above = gaps(thing, places), heights - thing.top
    return np.asarray(np.hypot(aside.clip(0), above.clip(0)) + np.maximum(aside, above).clip(None, 0))


def separations(thing: Bounds, places: Array, other: Bounds) -> Array:
    """How far from `other` a thing's ellipse would be at each x, y (..., 2). Negative if they overlap."""
    directions = Bounds.round(np.zeros(2), 1.0, 0.0, 0.0).outline(24)
    reaches = sum(np.linalg.norm(directions @ each.axes, axis=1) for each in (thing, other))
    return np.asarray(((other.place - places) @ directions.T - reaches).max(axis=-1))


def in_words(thing: Bounds) -> str:
    return "something {:.0f} cm tall at x {:.2f} m, y {:.2f} m".format(
        100 * thing.height, *thing.place.round(2) + 0
    )
