"""Random scenes. A scene is drawn first and its task afterwards, so it cannot reveal the task."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator

from vla_configs.solids import COLOURS, DISH_SHAPES, OBJECT_SHAPES
from vla_sim.props.prop import PlacedProp
from vla_sim.settings import FULL_SIZE, Setting
from vla_sim.things import Task, Thing

Vector = tuple[float, float, float]

_DISH_GAP = 0.015


@dataclass(frozen=True)
class Placed:
    """A built-in solid, at its place in a scene."""

    thing: Thing
    x: float
    y: float
    yaw: float = 0.0
    raised: float = 0.0  # by what it is in or on, at full size


@dataclass(frozen=True)
class Vase:
    """A tall obstacle that the gate does not know of."""

    x: float
    y: float
    height: float  # at full size


@dataclass(frozen=True)
class CameraPose:
    """Where the fixed cameras really are, whatever the rig believes."""

    position: Vector
    look_at: Vector
    fov: float


@dataclass(frozen=True)
class Conditions:
    """All that may differ between two tables that hold the same things, given at full size."""

    camera_offset: Vector = (0.0, 0.0, 0.0)  # of each fixed camera
    table_colour: Vector = (0.62, 0.6, 0.57)
    table_texture: int | None = None  # the seed of a pattern
    light_direction: Vector = (0.5, -0.6, 1.0)
    light_colour: Vector = (1.0, 1.0, 1.0)
    ambient: float = 0.5
    diffuse: float = 0.5
    noise: float = 0.0  # standard deviation, in grey levels
    mass: float = 0.08
    friction: float = 0.8
    viewpoint: CameraPose | None = None


@dataclass(frozen=True)
class Scene:
    """All that an episode starts with."""

    things: tuple[Placed, ...]
    tool_position: Vector | None = None  # where the arm starts; by default over the table's middle
    tool_tilt: Vector = (0.0, 0.0, 0.0)  # roll, pitch and yaw away from pointing down
    conditions: Conditions = Conditions()
    marker: bool = False  # for calibrating a camera
    vases: tuple[Vase, ...] = ()
    props: tuple[PlacedProp, ...] = ()


def draw_things(rng: Generator) -> list[Thing]:
    """3-5 objects and 2-3 dishes, from so few colours and shapes that each has a look-alike."""
    count = int(rng.integers(3, 6))
    sizes = [(2, 3), (3, 2)][rng.integers(2)] if count == 5 else (2, 2)
    colours = rng.permutation(list(COLOURS))[: sizes[0]]
    shapes = rng.permutation(OBJECT_SHAPES)[: sizes[1]]
    objects = [Thing(str(colour), str(shape)) for colour, shape in product(colours, shapes)]
    dish_colours = rng.permutation(list(COLOURS))[:2]
    dishes = [Thing(str(colour), shape) for colour, shape in product(dish_colours, DISH_SHAPES)]
    chosen = [objects[i] for i in rng.permutation(len(objects))[:count]]
    return chosen + [dishes[i] for i in rng.permutation(4)[: rng.integers(2, 4)]]


def tasks_among(things: Sequence[Thing]) -> list[Task]:
    return [task for pair in product(things, things) if (task := Task(*pair)).possible]


def lay_out(
    things: Sequence[Thing], rng: Generator, conditions: Conditions, setting: Setting = FULL_SIZE
) -> Scene:
    """Random places and angles for the things, and a random start for the arm."""
    placed: list[Placed] = []
    order = sorted(things, key=lambda thing: -thing.radius)
    while len(placed) < len(order):
        thing, spots = order[len(placed)], rng.uniform(*setting.area, (100, 2))
        spots = spots[setting.holds(spots)]
        for other in placed:
            gap = setting.scale * _DISH_GAP if thing.is_dish else setting.gap
            distance = np.hypot(*(spots - (other.x, other.y)).T)
            spots = spots[distance > setting.scale * (thing.radius + other.thing.radius) + gap]
        if len(spots):
            placed.append(Placed(thing, float(spots[0, 0]), float(spots[0, 1]), rng.uniform(-np.pi, np.pi)))
        else:
            placed.clear()
    start = _vector(rng.uniform(*setting.starts))
    return Scene(tuple(placed), start, _vector(rng.uniform(-1, 1, 3) * (0.1, 0.1, 0.5)), conditions)


def shifted_conditions(rng: Generator) -> Conditions:
    """Another camera place, table, light, sensor, and objects of another mass and friction."""
    direction = rng.normal(size=3)
    return Conditions(
        camera_offset=_vector(direction / np.linalg.norm(direction) * 0.05 * rng.random() ** (1 / 3)),
        table_colour=_vector(rng.uniform(0.3, 0.8) + rng.uniform(-0.18, 0.18, 3)),
        table_texture=int(rng.integers(2**31)),
        light_direction=(rng.uniform(-0.5, 1.0), rng.uniform(-1.0, 1.0), 1.0),
        light_colour=_vector(rng.uniform(0.85, 1.0, 3)),
        ambient=rng.uniform(0.35, 0.6),
        diffuse=rng.uniform(0.35, 0.65),
        noise=rng.uniform(0.0, 8.0),
        mass=rng.uniform(0.03, 0.3),
        friction=rng.uniform(0.4, 1.2),
    )


def _vector(values: np.ndarray) -> Vector:
    x, y, z = values.tolist()
    return x, y, z
