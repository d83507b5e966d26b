"""A new owner's table. No shipped policy has seen its wood, its camera's place, or its cork."""

import numpy as np
from numpy.random import Generator

from vla_sim.grammar import pick
from vla_sim.scene import CameraPose, Conditions, Scene, lay_out
from vla_sim.settings import Setting
from vla_sim.things import CORK, Task, Thing

_OBJECTS = (CORK, Thing("red", "block"), Thing("green", "ball"))
_DISHES = (Thing("blue", "bowl"), Thing("yellow", "plate"))
_CAMERA = np.array([0.95, 0.42, 0.85])  # from the middle of the table, at full size


def conditions(setting: Setting) -> Conditions:
    middle = np.append(np.mean(setting.area, axis=0), 0.02)
    position = middle + setting.scale * _CAMERA
    return Conditions(
        viewpoint=CameraPose(tuple(position.tolist()), tuple(middle.tolist()), 0.44),
        table_colour=(0.42, 0.27, 0.17),
        table_texture=4,
        light_direction=(0.2, 0.7, 1.0),
        light_colour=(1.0, 0.95, 0.85),
    )


def set_table(rng: Generator, setting: Setting) -> tuple[Scene, str, Task]:
    """The same five things in new places. Half of the tasks are about the cork."""
    scene = lay_out(_OBJECTS + _DISHES, rng, conditions(setting), setting)
    task = Task(pick((CORK, *_OBJECTS), rng), pick(_DISHES, rng))
    name = "cork" if task.object == CORK else task.object
    preposition = "in" if task.target.shape == "bowl" else "on"
    return scene, f"put the {name} {preposition} the {task.target}", task
