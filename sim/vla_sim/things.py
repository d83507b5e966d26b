"""What can stand on the simulated table, and what may be asked of it."""

from dataclasses import dataclass
from itertools import product

from vla_configs.solids import COLOURS, DISH_SHAPES, OBJECT_SHAPES, Solid

DISH_FLOOR = 0.004
VASE_RADIUS = 0.018
_PAINTS = {
    "red": (0.85, 0.1, 0.1),
    "green": (0.1, 0.68, 0.18),
    "blue": (0.1, 0.25, 0.9),
    "yellow": (0.95, 0.88, 0.1),
    "purple": (0.58, 0.15, 0.75),
    "orange": (1.0, 0.48, 0.05),
    "tan": (0.9, 0.76, 0.55),
}


class Thing(Solid):
    """A solid as the simulator draws it, such as `Thing("red", "block")`."""

    @property
    def paint(self) -> tuple[float, float, float]:
        return _PAINTS[self.colour]


# Datasets store a thing as its place in this tuple, so new ones go at the end.
THINGS = tuple(Thing(colour, shape) for shape, colour in product(OBJECT_SHAPES + DISH_SHAPES, COLOURS))
CORK = Thing("tan", "cork")  # not among them, so that no shipped policy has met it


@dataclass(frozen=True)
class Task:
    """A pick and place: put `object` in a bowl, on a plate or on a block."""

    object: Thing
    target: Thing

    @property
    def possible(self) -> bool:
        return self.object.can_rest_on(self.target)

    @property
    def held_out(self) -> bool:
        """One pair in seven never occurs in training. Every object and every target has some."""
        return (THINGS.index(self.object) + 3 * THINGS.index(self.target)) % 7 == 1
