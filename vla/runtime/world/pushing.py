"""Chooses each stroke of a push: the RSSM imagines the thing, and geometry the arm and all the rest."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from vla.runtime.bounds import Bounds
from vla.runtime.expert.legs import Gripper
from vla.runtime.skill import Sweep
from vla.runtime.world.clearance import TALL, ArmSpheres, separations
from vla.runtime.world.contact import Contact, Futures
from vla.runtime.world.strokes import Hands, Shapes, Strokes
from vla_drivers.rig import Rig
from vla_safety.poses import pose, step_between
from vla_safety.types import Array

_LEAN = 0.6  # radians by which a hand leans back, so that its fingers are ahead of its palm
_PUSHING, _JOINT_SPEED, _PERIOD = 0.4, 0.5, 0.1  # shares of the travel speed, and of the joints'; seconds
_BACK, _OVER = 0.02, 0.035  # metres that it draws back before it rises, and keeps above things
# A stroke is tried from further back, as a thing may be larger than it looks; as it is; and over low rims.
_LEEWAYS = (0.04, 0.0), (0.0, 0.0), (0.02, 0.016)  # metres back, and up
_HIGHER = 0.012  # metres by which a neighbour may be higher than it looks
_EARLY, _EARLIEST, _LEARNING = 0.015, 0.04, 0.6  # `Feel.early`, at first and at most; its gain
_NUDGE = 0.01  # metres of overlap between two things that are put down to error
_OFF, _ASKEW = 0.004, 0.12  # metres and radians by which the arm may miss a pose
_RISKY, _BUMP = 0.3, 1.0  # the greatest chance of an upset; and what it costs to run into something

_Leeway = tuple[float, float]


@dataclass(frozen=True)
class Feel:
    """What the strokes so far have shown of one thing."""

    latent: Array  # the RSSM's
    early: float = _EARLY  # metres by which the hand meets it sooner than foreseen, as it does a corner


@dataclass(frozen=True)
class ImaginedPush:
    """One decision of a push."""

    feel: Feel
    thing: Bounds
    goal: Array
    futures: Futures
    bumps: Array  # for each candidate, the chance that the thing runs into another
    chosen: int | None = None
    sweep: Sweep | None = None
    obstacle: int | None = None  # which of the others ruled out the best stroke
    trouble: str = ""  # or else what did

    @property
    def scores(self) -> Array:
        return self.futures.scores - _BUMP * self.bumps

    def foreseen(self, candidate: int) -> Bounds:
        """The thing after that stroke, on average."""
        place = self.futures.places[candidate].mean()
        return replace(self.thing, place=np.array([place.real, place.imag]))


class Pusher:
    """The learnt way to push, on one arm."""

    def __init__(self, contact: Contact, rig: Rig) -> None:
        self._contact, self._rig, self._gripper, self._arm = contact, rig, Gripper.of(rig), ArmSpheres(rig)
        self.listeners: list[Callable[[ImaginedPush], None]] = []  # for whoever runs a stroke to tell
        tabletop = rig.robot.tabletop
        self._hands = Hands(
            np.array([tabletop.opening * (tabletop.fixed_finger is None)]), np.array([self._gripper.palm])
        )

    @property
    def unfelt(self) -> Feel:
        return Feel(self._contact.blank)

    def felt(self, imagined: ImaginedPush, index: int, after: Bounds) -> Feel:
        """Once that stroke has been seen to leave the thing so."""
        feel, stroke = imagined.feel, imagined.futures.strokes.row(index)
        error = (complex(*(after.place - imagined.foreseen(index).place)) / stroke.heading[0]).real
        early = float(np.clip(feel.early + _LEARNING * error, 0.0, _EARLIEST))
        return Feel(self._contact.felt(feel.latent, stroke, Shapes.of([after])), early)

    def choose(
        self, feel: Feel, thing: Bounds, goal: Array, others: Sequence[Bounds], joints: Array
    ) -> ImaginedPush:
        """The best imagined stroke that is safe, with its path from `joints` and back.

        Where the hand has no room behind the thing, it tacks: it takes one side of the way first.
        """
        way = goal - thing.place
        corners = (thing.place + (way + side * np.array([-way[1], way[0]])) / 2 for side in (1, -1))
        tacks = (self._toward(feel, thing, corner, others, joints) for corner in corners)
        straight = self._toward(feel, thing, goal, others, joints)
        return next((each for each in chain([straight], tacks) if each.sweep), straight)

    def _toward(
        self, feel: Feel, thing: Bounds, goal: Array, others: Sequence[Bounds], joints: Array
    ) -> ImaginedPush:
        rng = np.random.default_rng(zlib.crc32(thing.place.tobytes()))  # a seed gives the same episode
        futures = self._contact.futures(feel.latent, Shapes.of([thing]), complex(*goal), self._hands, rng)
        bumped = _bumps(thing, futures, others)
        imagined = ImaginedPush(feel, thing, goal, futures, bumped.max(axis=1, initial=0.0))
        return self._safest(imagined, bumped, others, joints)

    def _safest(
        self, imagined: ImaginedPush, bumped: Array, others: Sequence[Bounds], joints: Array
    ) -> ImaginedPush:
        thing, futures, refusals = imagined.thing, imagined.futures, []
        for index in np.argsort(-imagined.scores).tolist():
            if futures.scores[index] < futures.scores.max() - 1:  # it would do more harm than good
                continue
            by_palm = thing.height > TALL and futures.strokes.palm[index] > 0  # play had too few such falls
            if by_palm or futures.upset[index] > _RISKY:
                refusals.append(replace(imagined, trouble="it would fall over"))
            elif imagined.bumps[index] > 0.5:
                refusals.append(replace(imagined, obstacle=int(bumped[index].argmax())))
            else:
                for leeway in _LEEWAYS:
                    if (tried := self._carried_out(imagined, index, others, joints, leeway)).sweep:
                        return tried
                refusals.append(tried)
        return next((each for each in refusals if each.obstacle is not None), refusals[0])

    def _carried_out(
        self, imagined: ImaginedPush, index: int, others: Sequence[Bounds], joints: Array, leeway: _Leeway
    ) -> ImaginedPush:
        """With that stroke's path, or with what keeps the arm from it."""
        stroke = imagined.futures.strokes.row(index)
        stroke = replace(stroke, length=stroke.length - imagined.feel.early)
        others = [replace(each, top=each.top + _HIGHER) for each in others]
        if (corners := self._corners(stroke, leeway, [imagined.thing, *others], joints)) is None:
            return replace(imagined, trouble="I cannot reach behind it")
        at_rest = self._arm.intrusions(joints[None], others)  # what is in the arm already is the arm itself
        depths = np.where(at_rest > 0, 0.0, self._arm.intrusions(_between(corners[1:5]), others))
        if depths.max(initial=0.0) > 0:
            return replace(imagined, obstacle=int(depths.argmax()))
        return replace(imagined, chosen=index, sweep=self._sweep(corners, stroke.spread[0] > 0))

    def _corners(
        self, stroke: Strokes, leeway: _Leeway, things: Sequence[Bounds], joints: Array
    ) -> Array | None:
        """The joints now, over the start, at it, at the end, drawn back, over that, and as now again."""
        rig, tabletop, heading = self._rig, self._rig.robot.tabletop, stroke.heading[0]
        yaw = (np.angle(heading) - tabletop.closes_along) % np.pi - np.pi / 2
        along = pose((0, 0, 0), (0, 0, np.angle(heading)))
        turn = (
            along
            @ pose((0, 0, 0), (0, 0 if stroke.palm[0] else -_LEAN, 0))
            @ along.T
            @ pose((0, 0, 0), (np.pi, 0, yaw))
        )
        spheres = self._gripper.spheres
        depth = (spheres[:, 3] - spheres[:, :3] @ turn[2, :3]).max() - (spheres[:, 3] + spheres[:, 2]).max()
        run_up, lift = leeway
        low, high = self._gripper.lowest + depth + lift + 0.001, max(each.top for each in things) + _OVER
        aside = (tabletop.fixed_finger or 0.0) * np.exp(1j * (yaw + tabletop.closes_along))
        start, end = stroke.start[0] - run_up * heading + aside, stroke.end[0] + aside
        places = [
            (start, high),
            (start, low),
            (end, low),
            (end - _BACK * heading, low),
            (end - _BACK * heading, high),
        ]

        corners = [joints]
        for place, height in places:
            wanted = pose((place.real, place.imag, height)) @ turn
            corners.append(rig.joints_for(wanted[None], corners[-1], rounds=25)[0])
            miss = step_between(rig.chain.tool_pose(corners[-1]), wanted)
            if np.linalg.norm(miss[:3]) > _OFF or np.linalg.norm(miss[3:]) > _ASKEW:
                return None
        path = np.array([*corners, joints])
        is_within = ((path >= rig.limits.lower) & (path <= rig.limits.upper))[1:-1].all()
        return path if is_within and not rig.gate().obstacles(path[1:-1]) else None

    def _sweep(self, corners: Array, opened: bool) -> Sweep:
        """It goes straight from one corner to the next, and rests at each."""
        rig, legs = self._rig, []
        for number, (first, last) in enumerate(pairwise(corners)):
            start, end = rig.chain.tool_pose(first), rig.chain.tool_pose(last)
            speed = rig.travel_speed * (_PUSHING if number in (2, 3) else 1.0)
            turning = np.abs((last - first) / (_JOINT_SPEED * rig.limits.velocity)).max()
            seconds = rig.pace * max(np.linalg.norm((end - start)[:3, 3]) / speed, turning)
            steps = np.linspace(0, 1, round(1.3 * seconds / _PERIOD) + 3)[1:]
            shares = steps**2 * (3 - 2 * steps)
            leg = first + shares[:, None] * (last - first)
            if 0 < number < len(corners) - 2:
                poses = start + shares[:, None, None] * (end - start)
                leg = np.array(
                    [
                        rig.joints_for(each[None], near, posture=near)[0]
                        for each, near in zip(poses, leg, strict=True)
                    ]
                )
            legs.append(
                np.column_stack([leg, np.full(len(leg), float(opened or number == len(corners) - 2))])
            )
        return Sweep(corners[-1], path=np.concatenate(legs), period=_PERIOD)


def _between(corners: Array) -> Array:
    return np.concatenate([np.linspace(first, last, 5) for first, last in pairwise(corners)])


def _bumps(thing: Bounds, futures: Futures, others: Sequence[Bounds]) -> Array:
    """(CANDIDATES, others): the share of each stroke's futures in which the thing runs into each."""
    ends = np.stack([futures.places.real, futures.places.imag], axis=-1)
    paths = thing.place + np.linspace(0.2, 1, 5)[:, None, None, None] * (ends - thing.place)
    bumps = [
        (
            separations(thing, paths, each).min(axis=0)
            < separations(thing, thing.place, each).clip(None, 0) - _NUDGE
        ).mean(axis=1)
        for each in others
    ]
    return np.reshape(bumps, (len(others), len(ends))).T
