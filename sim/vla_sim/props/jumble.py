"""Tables of generated shapes, in and on each other, under any light."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from vla_drivers.rig import Rig
from vla_sim._bullet import paint, position_and_turn
from vla_sim.arm import SimArm
from vla_sim.props.bulky import draw_bulky, lying, standing
from vla_sim.props.generated import draw_container, draw_object, draw_texture
from vla_sim.props.layout import come_to_rest, spread
from vla_sim.scene import Scene, draw_things, lay_out, shifted_conditions
from vla_sim.settings import setting_for
from vla_sim.world import World

_OBJECTS, _SETTLING = 9, 0.7  # a count; seconds


def jumbled_world(rig: Rig, rng: Generator) -> World:
    """Up to four objects lie in or on others. The caller closes it."""
    setting, placed = setting_for(rig), None
    spots = rng.uniform(*setting.area, (500, 2)) * (1.1, 1.2)
    while placed is None:
        size = rng.uniform(setting.scale, 1.0) if setting.scale < 1 else 1.0
        containers = [draw_container(rng, size) for _ in range(rng.integers(1, 3))]
        objects = [draw_object(rng, max(size, 0.6)) for _ in range(round(_OBJECTS * np.sqrt(setting.scale)))]
        rests, loose = come_to_rest(containers + objects, rng), int(rng.integers(5))
        below, gap = rests[: len(rests) - loose], rng.choice([0.003, 0.02, 0.04]) * setting.scale
        placed = spread(below, [spots] * len(below), gap, rng)
    tops = [rest.points[:, 2].max() for rest in below]
    for rest in rests[len(below) :]:
        under = rng.integers(len(containers) if rng.random() < 0.75 else len(below))
        aside = rng.normal(size=2) * below[under].outline.min() * (0.3 if under < len(containers) else 0.08)
        x, y = placed[under].frame[:2, 3] + aside
        placed.append(rest.at(x, y, raised=tops[under] + 0.002))
        tops[under] += rest.points[:, 2].max() / 2

    conditions = replace(shifted_conditions(rng), camera_offset=(0, 0, 0), noise=0.0, table_texture=None)
    light = rng.uniform(-1.2, 1.2), rng.uniform(-1.2, 1.2), 1.0
    world = World(rig, Scene((), conditions=replace(conditions, light_direction=light), props=tuple(placed)))
    if rng.random() < 0.7:
        world.bullet.changeVisualShape(world.table, -1, rgbaColor=(1, 1, 1, 1))
        paint(world.bullet, world.table, np.tile(draw_texture(rng, 128, rng.uniform(0, 0.6)), (4, 4, 1)))
    SimArm(world)
    world.sleep_until(_SETTLING)
    return world


class Shuffler:
    """A world whose bulky things, small ones and dishes are set down anew for each picture."""

    BULKY = 8  # they come first among the props

    def __init__(self, rig: Rig, rng: Generator) -> None:
        self._rng, setting = rng, setting_for(rig)
        self._spots = rng.uniform(*setting.area, (500, 2)) * (1.05, 1.15)
        self._props = [draw_bulky(rng) for _ in range(self.BULKY)]
        self._props += [draw_container(rng), *(draw_object(rng) for _ in range(5))]
        conditions = replace(shifted_conditions(rng), camera_offset=(0, 0, 0), noise=0.0)
        if rng.random() < 0.6:
            grey = (rng.uniform(0.35, 0.8) + 0.03 * rng.normal(size=3)).tolist()
            conditions = replace(conditions, table_texture=None, table_colour=tuple(grey))
        scene = lay_out(draw_things(rng) if rng.random() < 0.4 else [], rng, conditions, setting)
        self.world = World(rig, replace(scene, props=tuple(standing(p).at(0, 0) for p in self._props)))

    def shuffle(self) -> list[int]:
        """The bulky things that are now on the table. Among the built-in solids, they may stand anywhere."""
        rng, world, placed = self._rng, self.world, None
        while placed is None:
            chosen = rng.permutation(self.BULKY)[: rng.integers(2, 6)].tolist()
            chosen += [
                i for i in range(self.BULKY, len(self._props)) if rng.random() < 0.65 and not world.bodies
            ]
            upright = [self._props[i].role != "object" and rng.random() < 0.6 for i in chosen]
            rests = [
                (standing if up else lying)(self._props[i]) for i, up in zip(chosen, upright, strict=True)
            ]
            placed = spread(rests, [self._spots] * len(rests), 0.01, rng)
        frames = {index: each.frame for index, each in zip(chosen, placed, strict=True)}
        for index, body in enumerate(world.props):
            where = position_and_turn(frames[index]) if index in frames else ((0, 0, -9), (0, 0, 0, 1))
            world.bullet.resetBasePositionAndOrientation(body, *where)
        light = rng.uniform(-0.3, 1.2), rng.uniform(-1.2, 1.2), 1.0
        world.scene = replace(world.scene, conditions=replace(world.scene.conditions, light_direction=light))
        return [index for index in chosen if index < self.BULKY]
