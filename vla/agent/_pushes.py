"""Where a thing is pushed to, and which things are pushed since they cannot be grasped."""

import numpy as np

from vla.agent._spots import grid
from vla.agent.targets import Area, Spot
from vla.language import Refusal
from vla.perception.table import Object, Table
from vla.runtime.bounds import Bounds
from vla.runtime.skill import Skill, Sweep
from vla.runtime.world.clearance import TALL, gaps, separations
from vla.runtime.world.pushing import Feel, ImaginedPush, Pusher
from vla_drivers.rig import Rig
from vla_safety.types import Array

TALLEST = 1.3 * TALL  # of what the hand can hold
_TOO_WIDE, _THIN = 1.1, 0.035  # times the gripper's opening; and metres, below which some part is narrow
_TRUE = 0.45  # the greatest error of a place that is aimed for, which leaves the rest for the strokes' own
_TIGHT, _BEHIND, _HAND = 0.004, 0.05, 0.065  # metres: between things; from a thing to the hand; its radius


class InTheWay(Refusal):
    """Something keeps the hand, or what it pushes, from a place. `needed` are the x, y (N, 2) to be freed."""

    def __init__(self, blocker: Object, table: Table, needed: Array) -> None:
        x, y = table.bounds[blocker].place.round(2) + 0
        self.blocker, self.needed = blocker, needed
        super().__init__(
            f"the {blocker} at x {x:.2f} m, y {y:.2f} m is in the way; "
            "move it, or add that I may move what is in the way"
        )


def cannot_be_grasped(thing: Bounds, rig: Rig) -> bool:
    too_wide = 2 * thing.radii[0] > _TOO_WIDE * rig.robot.tabletop.opening and thing.height > _THIN
    return bool(too_wide or thing.height > TALLEST)


def place_for(thing: Object, target: Spot | Area, table: Table, rig: Rig) -> Array:
    """The nearest true place with a free, straight way to it. Raises `Refusal` if there is none."""
    own, spots = table.bounds[thing], grid(rig, 80)
    spots = np.vstack([target.place, spots]) if isinstance(target, Spot) and _holds(rig, target) else spots
    errors = target.error(spots, own, table)
    if not (true := errors < max(_TRUE, min(errors.min() + 0.1, 0.7))).any():
        raise Refusal(f"{target} is out of my reach; name another place")
    spots, others = spots[true], {each: at for each, at in table.bounds.items() if each != thing}
    depths, costs = obstruction(own, spots, list(others.values()), rig)
    costs += 0.04 * errors[true]
    if (free := depths.max(axis=0, initial=0.0) <= 0).any():
        return spots[free][costs[free].argmin()]
    best = (costs + 4 * depths.clip(0).sum(axis=0)).argmin()
    raise InTheWay(list(others)[depths[:, best].argmax()], table, np.linspace(own.place, spots[best], 6))


def stroke_for(
    pusher: Pusher, feel: Feel, thing: Object, skill: Skill, table: Table, joints: Array
) -> tuple[ImaginedPush, int, Sweep]:
    """What was imagined, which of it was chosen, and its path. Raises `Refusal` if no stroke is safe."""
    imagined = pusher.choose(feel, skill.thing, skill.place[:2], skill.others, joints)
    if imagined.obstacle is not None:
        blocker = [each for each in table.bounds if each != thing][imagined.obstacle]
        way = skill.place[:2] - skill.thing.place
        behind = skill.thing.place - (skill.thing.radii[1] + _BEHIND) * way / np.linalg.norm(way)
        raise InTheWay(blocker, table, np.linspace(behind, skill.place[:2], 8))
    if imagined.sweep is None or imagined.chosen is None:
        raise Refusal(f"I cannot push the {thing}: {imagined.trouble}")
    return imagined, imagined.chosen, imagined.sweep


def obstruction(thing: Bounds, spots: Array, others: list[Bounds], rig: Rig) -> tuple[Array, Array]:
    """For a straight push to each spot: how deep it runs into each of the others (O, N), and its cost."""
    ways = spots - thing.place
    lengths = np.linalg.norm(ways, axis=1)
    paths = thing.place + np.linspace(0.15, 1, 7)[:, None, None] * ways
    headings = ways / lengths.clip(1e-6)[:, None]
    starts = thing.place - headings * (np.linalg.norm(headings @ thing.axes, axis=1, keepdims=True) + _BEHIND)
    depths = [
        min(separations(thing, thing.place, each) - 2 * _TIGHT, _TIGHT)
        - separations(thing, paths, each).min(axis=0)
        for each in others
    ]
    room, space = np.min([gaps(each, starts) for each in others], axis=0, initial=1.0), rig.space.workspace
    is_outside = ((starts < space.low[:2]) | (starts > space.high[:2])).any(axis=1)
    return np.reshape(depths, (len(others), len(spots))), lengths + 5 * (_HAND - room).clip(0) + is_outside


def _holds(rig: Rig, spot: Spot) -> bool:
    return bool(rig.robot.tabletop.holds(np.array([spot.place]))[0])
