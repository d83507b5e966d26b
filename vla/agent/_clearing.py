"""Whether something tall leaves the hand no room for a skill, and where it could go instead."""

import numpy as np

from vla.agent._pushes import InTheWay, obstruction
from vla.agent._spots import grid
from vla.agent.planning import Placement
from vla.agent.targets import Spot, anchors
from vla.language import Refusal
from vla.perception.table import Table
from vla.runtime.bounds import Bounds
from vla.runtime.expert.legs import Gripper
from vla.runtime.skill import Skill
from vla.runtime.world.clearance import TALL, TOUCH, HandShape, separations
from vla_drivers.rig import Rig

_TURNS = np.exp(1j * np.linspace(0, np.pi, 8, endpoint=False))
_HAND = 0.05  # metres: the least radius that is freed
_ROUGHLY = 0.035  # and by how much a blocker may miss its place


def check_room(step: Placement, skill: Skill, table: Table, rig: Rig) -> None:
    """Raises `InTheWay` if the hand would touch something at either end, however it were turned."""
    tall = {
        each: at
        for each, at in table.bounds.items()
        if at.height > TALL and each not in (step.thing, *anchors(step.target))
    }
    if not tall:
        return
    x, y, z, radii = Gripper.of(rig).spheres.T
    turned = (turn * (x - 1j * y) for turn in _TURNS)  # the tool's y and z are turned over
    hands = [HandShape(np.column_stack([each.real, each.imag]), -z - radii, radii) for each in turned]
    ends = [skill.thing.centre] * (not skill.in_hand) + [np.add(skill.place, (0, 0, skill.thing.height / 2))]
    for end in ends:
        depths = min((hand.intrusions(end[None], tall.values()) for hand in hands), key=np.max)
        if depths.max() > TOUCH / 2:
            raise InTheWay(list(tall)[depths.argmax()], table, end[None, :2])


def aside(trouble: InTheWay, step: Placement, table: Table, rig: Rig) -> Placement:
    """The step that takes the blocker to the nearest place where it is none."""
    blocker, own = trouble.blocker, table.bounds[trouble.blocker]
    if blocker.is_dish or blocker in anchors(step.target) or blocker in table.on.values() or table.held:
        raise Refusal(f"the {blocker} is in the way, and I cannot move it now; take it away")
    spots, room = grid(rig, 30), max(table.bounds[step.thing].radii[1], _HAND) + _ROUGHLY
    clear = (
        np.min([separations(own, spots, Bounds.round(at, room, 0, 0)) for at in trouble.needed], axis=0) > 0
    )
    depths, costs = obstruction(own, spots, [at for each, at in table.bounds.items() if each != blocker], rig)
    if not (free := clear & (depths.max(axis=0) <= 0)).any():
        raise Refusal(f"the {blocker} is in the way, and I see no room for it; take it away")
    x, y = spots[free][costs[free].argmin()].tolist()
    return Placement(blocker, Spot("aside", (x, y), _ROUGHLY))
