"""Tables in the middle of a long task, where things are in or on others, and how the expert works on them."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from vla_configs.solids import Solid
from vla_drivers.finger_room import roomy_heading
from vla_safety.poses import pose
from vla_safety.types import Array, Command
from vla_sim.disturbance import Disturbance, draw_disturbance
from vla_sim.expert import Situation
from vla_sim.scene import tasks_among
from vla_sim.supports import HEAP, as_it_stands, fill_a_bowl, jumble, supports
from vla_sim.things import Task, Thing
from vla_sim.world import POINTING_DOWN, World

_OFF_CENTRE = {"bowl": 0.036, "plate": 0.042}  # metres from a dish's middle, where it holds something
_LET_GO = 0.045  # the height of an object's underside, at which the fingers pass over what lies there
_SET_DOWN, _CLEARLY_ABOVE = 0.018, 0.05  # the same height at a dot: with room for the fingers, and without
_HIGHER, _INWARD = (
    0.011,
    0.2,
)  # a grasp in a bowl, to clear its wall: metres; a share of the way to its middle
_APART = 0.055  # two objects' centres, with room between
_COVERS = 0.015  # an object that is this much higher than its neighbour lies on it
_FROM_A_BOWL = 8.0  # how much more such a pick is wanted than one from the table
_FILLED = 0.45  # the share of the tables that have a full bowl, and are otherwise tidy
_NEARNESS = 0.1  # what a metre of the way counts for, against one of overlap
_ANGLES = np.linspace(0, 2 * np.pi, 36, endpoint=False)
_RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def situation(world: World, task: Task, commanded: Command, widest: float) -> Situation:
    """In a dish that holds something, the object goes to the nearest place that has room.

    The hand opens no further than `widest`, a share of its travel.
    """
    now = replace(Situation.of(world, task, commanded), keeps_heading=True)
    if not now.closing:
        now = replace(now, opening=min(now.opening / widest, now.widest))
    places = {thing: world.place_of(thing) for thing in world.bodies}

    def inside(thing: Thing, dish: Thing) -> bool:
        x, y, z = places[thing] - places[dish]
        return dish.is_dish and not thing.is_dish and bool(np.hypot(x, y) < dish.radius and z < HEAP)

    for dish, at in places.items():
        if dish.shape == "bowl" and inside(task.object, dish):
            x, y, _ = _INWARD * (at - now.thing)
            now = replace(now, grasp_at=(x, y, _HIGHER))
    if not (held := [at[:2] for t, at in places.items() if t != task.object and inside(t, task.target)]):
        return now
    spots = now.target[:2] + _OFF_CENTRE[task.target.shape] * _RING
    overlap = np.maximum(_APART - np.linalg.norm(spots[:, None] - held, axis=-1), 0).sum(axis=1)
    best = (overlap + _NEARNESS * np.linalg.norm(spots - now.thing[:2], axis=1)).argmin()
    return replace(now, place=np.append(spots[best], _LET_GO))


def situation_at(
    world: World, task: Task, commanded: Command, widest: float, spot: Array, high: bool
) -> Situation:
    """The object goes to the x and y of `spot`: in the task's dish, or else on the table."""
    now, place = (
        situation(world, task, commanded, widest),
        np.append(spot, _CLEARLY_ABOVE if high else _SET_DOWN),
    )
    in_dish = np.hypot(*(spot - now.target[:2])) < task.target.radius
    return replace(now, target=now.target if in_dish else np.append(spot, 0), place=place, exact=True)


def crowd(world: World, rng: Generator) -> tuple[Task, Disturbance | None]:
    """Jumbles the table, draws a skill that an agent might ask for there, and starts the hand as it would."""
    (fill_a_bowl if rng.random() < _FILLED else jumble)(world, rng)
    while not (tasks := _skills(world)):
        jumble(world, rng)
    weights = np.array(list(tasks.values()))
    task, setting = list(tasks)[rng.choice(len(tasks), p=weights / weights.sum())], world.setting
    places: dict[Solid, Array] = {
        thing: world.place_of(thing)[:2] + rng.normal(0, 0.004, 2) for thing in world.bodies
    }
    if (heading := roomy_heading(task.object, places, setting)) or rng.random() < 0.2:
        above = setting.scale * np.append(places[task.object], rng.uniform(0.17, 0.24))
        hand = pose(above, (*POINTING_DOWN[:2], heading or rng.uniform(-1, 1)))
        world.place_arm(world.rig.joints_for(hand[None], world.rig.home, rounds=20)[0])
    kind = {0: "slip", 1: "object"}.get(int(rng.integers(8)))
    return task, draw_disturbance(kind, as_it_stands(world), task, rng, setting) if kind else None


def _skills(world: World) -> dict[Task, float]:
    """Those that can be done, and how much each is wanted."""
    on, things = supports(world), list(world.bodies)
    loads = Counter(on.values())

    def worth_taking(thing: Thing) -> float:
        """Picks from a bowl are the hardest. What lies under another object is left there."""
        if (below := on[thing]) is None or not below.is_dish:
            return 2.0 if below else 1.0
        offsets = (world.place_of(other) - world.place_of(thing) for other in on if on[other] == below)
        buried = any(z > _COVERS and np.hypot(x, y) < _APART for x, y, z in offsets)
        return 0.0 if buried else (_FROM_A_BOWL if below.shape == "bowl" else 1.0) / loads[below]

    return {
        task: (3.0 if not task.target.is_dish else 2.0 if loads[task.target] else 1.0) * worth
        for task in tasks_among(things)
        if task.object in on
        and not (task.held_out or loads[task.object] or on.get(task.target))
        and on[task.object] != task.target
        and (worth := worth_taking(task.object))
        and loads[task.target] < (3 if task.target.is_dish else 1)
    }
