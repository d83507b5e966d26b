"""From a grasp and a skill to where this arm's tool must be."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import cos, sin

import numpy as np

from vla.runtime.bounds import Bounds
from vla.runtime.expert.sight import Grasp
from vla.runtime.expert.situation import Leg, Situation
from vla.runtime.skill import AJAR, Skill
from vla.runtime.world.clearance import ArmSpheres
from vla_drivers.rig import Rig, Tabletop
from vla_safety.types import Array

_FINGERS = 0.04  # metres from their tips to the palm
_PADDING = 0.002  # by which the gate's spheres stand out past the tips
_WALL, _SNUG = 0.03, 0.015  # with a finger so near a rim, the hand opens only so much wider than the thing
_NEIGHBOUR = 0.018  # and the same two lengths, beside another thing
_JAW = 0.007  # half the thickness of a fixed jaw's tip
_BESIDE = 0.03  # metres from the tool within which something is next to the fingers
_SWINGING = 0.93  # the share of the gap at its tip that a swinging jaw leaves higher up
_WIDE = 0.7  # and the share of it from which a thing is too wide to go far in
_LONG = 2.0  # a thing so many times as long as wide has narrower places than its bounds show
_OVER, _HIGH = 0.014, 0.04  # metres of room under the hand or its load: at a goal, and on the way
_WAY = 16  # points along one
_SHARES = np.linspace(0, 1, _WAY)
_SQUARE = np.mgrid[-1:1:5j, -1:1:5j].reshape(2, -1).T


@dataclass(frozen=True)
class Gripper:
    """A rig's gripper, as far as it matters to a grasp. The lengths come from the gate's spheres."""

    tabletop: Tabletop
    spheres: Array  # (N, 4), in the tool's frame
    tips: float  # how far past the tool point they are
    lowest: float  # the least height of the tool that the gate allows
    palm: float  # half its length, along the way that the fingers close
    ceiling: float  # the greatest height at which the tool should travel
    base: float  # the radius that the base and the shoulder take up, with room to spare

    @staticmethod
    def of(rig: Rig) -> "Gripper":
        chain, tabletop, rows = rig.chain, rig.robot.tabletop, []
        tool = chain.links[rig.robot.tool]
        for link, spheres in rig.body.spheres.items():
            if chain.links[link].frame == tool.frame:
                frame = np.linalg.inv(tool.offset) @ chain.links[link].offset
                rows.append(np.column_stack([spheres[:, :3] @ frame[:3, :3].T + frame[:3, 3], spheres[:, 3]]))
        x, y, z, radii = (spheres := np.concatenate(rows)).T
        across = x * np.cos(tabletop.closes_along) + y * np.sin(tabletop.closes_along)
        length = (z + radii).max()
        lowest = rig.config.table_height + rig.config.limits.table_clearance + length + 0.0005
        palm = (np.abs(across) + radii / 2).max()
        ceiling, base = 0.6 * rig.config.workspace.high[2], ArmSpheres(rig).base_radius(rig.home) + _BESIDE
        return Gripper(tabletop, spheres, length - _PADDING, lowest, palm, ceiling, base)

    def share(self, grasp: Grasp) -> float:
        """How far it opens for that grasp."""
        return min(max(grasp.opening / self.tabletop.opening, AJAR), 1.0)

    def heading(self, grasp: Grasp, near: float) -> float:
        """The tool's, of the two that would do."""
        return near + float((grasp.angle - self.tabletop.closes_along - near + np.pi / 2) % np.pi - np.pi / 2)

    def crowding(self, grasps: Array, thing: Bounds, others: Iterable[Bounds]) -> Array:
        """For each of `Sighting.grasps`, by how many metres the hand would run into something else."""
        headings = (grasps[:, 2] - self.tabletop.closes_along + np.pi / 2) % np.pi - np.pi / 2
        x, y, z, radii = self.spheres.T
        level = np.exp(1j * headings)[:, None] * (x - 1j * y)  # the tool's y and z are turned over
        places = grasps[:, None, :2] + np.stack([level.real, level.imag], axis=-1)
        bottoms = np.maximum(grasps[:, 3:4] + self.tips, self.lowest) - z - radii
        depths = np.zeros(len(grasps))
        for other in others:
            if (apart := other.gap_to(thing.place)) < self.palm + 2 * thing.radii[1]:
                gaps = other.gap_to(places) * np.sign(apart)  # in a dish, it must stay inside
                depths = np.maximum(depths, np.minimum(radii - gaps, other.top - bottoms).max(axis=1))
        return depths

    def adjusted(self, grasp: Grasp, skill: Skill, thing: Bounds, learnt: float | None = None) -> Grasp:
        """For what sight judges poorly: the room inside a rim, and the height, unless that was `learnt`."""
        tips, opening = grasp.tips, grasp.opening
        if self._is_bulky(thing):
            tips = max(tips, thing.centre[2] - _PADDING)  # any lower, the slanting jaw would come down on it
            opening = self.tabletop.opening
        finger = opening / 2 * np.array([cos(grasp.angle), sin(grasp.angle)])
        gaps = skill.others.gaps_to(np.array([thing.place, grasp.place - finger, grasp.place + finger]))
        for other, (apart, *fingers) in zip(skill.others, gaps.T.tolist(), strict=True):
            if other.top <= tips:
                continue
            if apart < 0 and max(fingers) > -_WALL:  # in a dish
                opening = min(opening, 2 * thing.radii[0] + _SNUG * self.tabletop.scale)
                tips = max(tips, min(other.top, thing.centre[2]) - _PADDING)  # the wall slopes in
            elif apart >= 0 and min(fingers) < _NEIGHBOUR:
                opening = min(opening, 2 * thing.radii[0] + _NEIGHBOUR)
        return Grasp(grasp.place, grasp.angle, tips if learnt is None else learnt, opening)

    def legs(self, skill: Skill, thing: Bounds, grasp: Grasp, heading: float, tool: Array) -> tuple[Leg, Leg]:
        """From where the `tool` is now: to reach for the thing, which may have moved, and to carry it."""
        goal, held = self._hold(thing, grasp, heading)
        place, hang, load = skill.place + held, max(held[2], self.tips), thing.radii[1] + 0.02
        to_thing, to_place = arc(tool, goal), arc(tool, place)
        carried = to_place if skill.in_hand else arc(goal, place)
        gaps = skill.others.gaps_to(np.concatenate([to_thing, carried])).reshape(2, _WAY, len(skill.others))
        (by_thing, by_place), (reaching, carrying) = gaps[:, -1], gaps.min(axis=1)
        tallest = skill.others.tallest

        def leg(way: Array, height: float, over: float, high: float) -> Leg:
            over = max(over, height) + _OVER
            high = max(min(high + _HIGH, self.ceiling), over + _OVER)
            x, y = tool[:2] + (_WAY - 1) * (way[1] - way[0])  # as if the way went on straight
            return Leg(np.array([[x, y, height]]), np.array([over]), np.array([high]))

        # The tool's height at which the hand or its load just clears things: at each goal, and on each way.
        at_thing = max(thing.top, tallest(by_thing < _BESIDE)) + self.tips
        at_place = max(tallest(by_place < load) + hang, skill.place[2] + thing.height + self.tips)
        empty = max(at_thing, tallest(reaching < self.palm) + self.tips)
        loaded = max(tallest(carrying < load) + hang, tallest(carrying < self.palm) + self.tips, goal[2])
        rim = tallest(by_place < self.palm - _BESIDE)  # the palm stays above it
        release = max(place[2], max(rim - _FINGERS, self._under_jaw(skill, place, heading)) + self.tips)
        return leg(to_thing, goal[2], at_thing, empty), leg(to_place, release, at_place, loaded)

    def round_the_base(self, steps: Array, now: Situation, thing: Bounds) -> Array:
        """A chunk's steps (K, 4), led outward wherever the end of a long load would meet the arm's base."""
        radii, axes = np.linalg.eigh(thing.axes)
        load = thing.place + _SQUARE * radii @ axes.T - now.reach.goal[0, :2]  # the gate takes it for a box
        tool, goal, steps = now.hand.sent[0, :2], now.carry.goal[0, :2], steps.copy()
        at_goal = np.hypot(*(goal + load).T).min() - _PADDING
        for step in steps:
            points = tool + step[:2] + load
            nearest = points[np.hypot(*points.T).argmin()]
            distance = np.hypot(*nearest)
            room = min(self.base, at_goal + np.hypot(*(goal - tool - step[:2])) / 3)  # it must still arrive
            step[:2] += nearest / distance * np.clip(room - distance, 0.0, now.stride[0])
            tool = tool + step[:2]
        return steps

    def _under_jaw(self, skill: Skill, tool: Array, heading: float) -> float:
        """The top of what a fixed jaw would come down on, beside the place. It is thick, and cannot yield."""
        if (fixed := self.tabletop.fixed_finger) is None:
            return -np.inf
        angle = heading + self.tabletop.closes_along
        jaw = tool[:2] - (fixed + _JAW) * np.array([np.cos(angle), np.sin(angle)])
        from_place, from_jaw = skill.others.gaps_to(np.array([skill.place[:2], jaw]))
        return skill.others.tallest((from_place > 0) & (from_jaw < 1.5 * _JAW)) + _PADDING

    def _is_bulky(self, thing: Bounds) -> bool:
        """For a hand with one swinging jaw."""
        if not self.tabletop.fixed_finger:
            return False
        width, length = 2 * thing.radii
        return bool(_WIDE * self.tabletop.opening < width > length / _LONG)

    def _hold(self, thing: Bounds, grasp: Grasp, heading: float) -> tuple[Array, Array]:
        """Where the tool is for a grasp, and how far it then is from the middle of the thing's underside."""
        goal, middle = np.array([*grasp.place, max(grasp.tips + self.tips, self.lowest)]), thing.place
        if (fixed := self.tabletop.fixed_finger) is not None:  # the other finger pushes the thing against it
            angle = heading + self.tabletop.closes_along
            gap = (1.0 if self._is_bulky(thing) else _SWINGING) * self.share(grasp) * self.tabletop.opening
            across = np.array([np.cos(angle), np.sin(angle)])
            goal[:2] -= (gap / 2 - fixed) * across
            middle = middle - max(gap / 2 - thing.radii[0], 0.0) * across
        return goal, goal - (*middle, thing.bottom)


def arc(first: Array, last: Array) -> Array:
    """x and y along a way that swings round the base. The straight one may pass too close to it."""
    start, end = complex(first[0], first[1]), complex(last[0], last[1])
    return (start * (end / start) ** _SHARES).view(float).reshape(_WAY, 2)
