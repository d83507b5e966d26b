"""What each object is in or on, by the simulator's truth, and tables on which some are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from vla_sim.grammar import pick
from vla_sim.referee import lies_in
from vla_sim.scene import Conditions, Placed, Scene, lay_out
from vla_sim.settings import Setting
from vla_sim.things import DISH_FLOOR, Task, Thing
from vla_sim.world import World

Supports = Mapping[Thing, Thing | None]  # None is the table

_HEAP = 0.1  # metres; an object on others in a dish is in that dish, up to here
_SETTLING = 0.45  # seconds
_CORNER, _AIM, _DROP = 0.029, 0.003, 0.04  # metres: from a bowl's middle, give or take; and above its floor


def supports(world: World) -> dict[Thing, Thing | None]:
    """An object that touches the arm, or nothing at all, is left out."""
    found: dict[Thing, Thing | None] = {}
    for thing, body in world.bodies.items():
        touching = world.touching(body)
        if thing.is_dish or not touching or world.arm in touching:
            continue
        offsets = {other: world.place_of(thing) - world.place_of(other) for other in world.bodies}
        dishes = [
            d for d, (x, y, z) in offsets.items() if d.is_dish and np.hypot(x, y) < d.radius and z < _HEAP
        ]
        blocks = [
            b
            for b, to in offsets.items()
            if b.shape == "block" and lies_in(thing, b, to) and world.bodies[b] in touching
        ]
        found[thing] = None if world.table in touching else next(iter(dishes + blocks), None)
    return found


def as_it_stands(world: World) -> Scene:
    return Scene(tuple(Placed(thing, *world.pose_of(thing)[:2]) for thing in world.bodies))


def lay_out_with(
    things: Sequence[Thing], on: Supports, rng: Generator, conditions: Conditions, setting: Setting
) -> Scene:
    """As `lay_out`, with at most one object in or on each support."""
    scene = lay_out([thing for thing in things if not on.get(thing)], rng, conditions, setting)
    below, raised = {placed.thing: placed for placed in scene.things}, []
    for thing, support in on.items():
        if support:
            x, y = setting.scale * rng.uniform(-1, 1, 2) * (0.012 if support.is_dish else 0.004)
            base, height = below[support], DISH_FLOOR if support.is_dish else support.height
            raised.append(Placed(thing, base.x + x, base.y + y, rng.uniform(-np.pi, np.pi), height))
    return replace(scene, things=(*scene.things, *raised))


def jumble(world: World, rng: Generator) -> None:
    """Drop the objects as a careless hand would: in dishes, on blocks, and just beside them."""
    scale, bullet = world.setting.scale, world.bullet
    placed = {
        each.thing: each for each in lay_out(list(world.bodies), rng, Conditions(), world.setting).things
    }
    heights = dict.fromkeys(placed, 0.0)
    for thing in sorted(
        placed, key=lambda thing: (not thing.is_dish, rng.random() - 0.6 * (thing.shape == "block"))
    ):
        (x, y, z), tilt = (placed[thing].x, placed[thing].y, 0.0), np.zeros(2)
        targets = [target for target, used in heights.items() if used and Task(thing, target).possible]
        is_first = not any(used and not each.is_dish for each, used in heights.items())
        if targets and (chance := rng.random()) < (0.4 if is_first and thing.shape == "block" else 0.75):
            target = pick(targets + 5 * [each for each in targets if not each.is_dish], rng)
            angle = rng.uniform(0, 2 * np.pi)
            beside = chance < 0.2
            reach = (
                target.radius + thing.radius + rng.uniform(0.002, 0.025)
                if beside
                else (0.6 if target.is_dish else 0.4) * target.radius * rng.random()
            )
            x, y, _ = world.pose_of(target)[:3] + scale * reach * np.array([np.cos(angle), np.sin(angle), 0])
            z = 0.0 if beside else heights[target]
            heights[target] += 0.0 if beside else thing.height + 0.003
            heights[target] *= target.is_dish or beside  # a block carries one thing
        if thing.shape == "cylinder" and rng.random() < 0.2:
            tilt[0] = np.pi / 2
        if thing.is_dish or (thing.shape == "block" and not z):
            heights[thing] = 0.002 + (DISH_FLOOR if thing.is_dish else thing.height)
        position = x, y, 0.0 if thing.is_dish else scale * (z + thing.height / 2)
        turn = bullet.getQuaternionFromEuler((*tilt, placed[thing].yaw))
        bullet.resetBasePositionAndOrientation(world.bodies[thing], position, turn)
    world.sleep_until(world.now() + _SETTLING)


def fill_a_bowl(world: World, rng: Generator) -> None:
    """Drop up to three objects in one, if there is one, at the corners of a triangle."""
    if not (bowls := [thing for thing in world.bodies if thing.shape == "bowl"]):
        return
    objects = [thing for thing in world.bodies if not thing.is_dish]
    middle, angle = world.place_of(pick(bowls, rng)), rng.uniform(0, 2 * np.pi)
    for index in rng.permutation(len(objects))[: rng.choice([1, 2, 2, 3, 3])]:
        thing, angle = objects[index], angle + 2 * np.pi / 3
        x, y = rng.normal(_CORNER * np.array([np.cos(angle), np.sin(angle)]), _AIM)
        place = world.setting.scale * (middle + np.array([x, y, _DROP + thing.height / 2]))
        world.bullet.resetBasePositionAndOrientation(world.bodies[thing], place, world.pose_of(thing)[3:])
        world.sleep_until(world.now() + _SETTLING)
