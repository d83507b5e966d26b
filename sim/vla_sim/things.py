"""What can stand on the table: colours, shapes and sizes."""

from dataclasses import dataclass
from itertools import product

COLOURS = {
    "red": (0.85, 0.1, 0.1),
    "green": (0.1, 0.68, 0.18),
    "blue": (0.1, 0.25, 0.9),
    "yellow": (0.95, 0.88, 0.1),
    "purple": (0.58, 0.15, 0.75),
    "orange": (1.0, 0.48, 0.05),
}
OBJECT_SHAPES = ("block", "cylinder", "ball")
DISH_SHAPES = ("bowl", "plate")

# A block's radius is half its side. A dish's height is that of its rim.
RADIUS = {"block": 0.022, "cylinder": 0.02, "ball": 0.023, "bowl": 0.068, "plate": 0.07, "cork": 0.022}
HEIGHT = {"block": 0.044, "cylinder": 0.056, "ball": 0.046, "bowl": 0.036, "plate": 0.011, "cork": 0.05}
DISH_FLOOR = 0.004
VASE_RADIUS = 0.018


@dataclass(frozen=True)
class Thing:
    colour: str
    shape: str

    def __str__(self) -> str:
        return f"{self.colour} {self.shape}"

    @property
    def is_dish(self) -> bool:
        return self.shape in DISH_SHAPES

    @property
    def radius(self) -> float:
        return RADIUS[self.shape]

    @property
    def height(self) -> float:
        return HEIGHT[self.shape]


# Datasets store a thing as its place in this tuple, so new ones go at the end.
THINGS = tuple(Thing(colour, shape) for shape, colour in product(OBJECT_SHAPES + DISH_SHAPES, COLOURS))
CORK = Thing("tan", "cork")  # not among them, so that no shipped policy has met it


@dataclass(frozen=True)
class Task:
    """Put `object` in a bowl, on a plate or on a block."""

    object: Thing
    target: Thing

    @property
    def possible(self) -> bool:
        """Dishes stay where they are, only blocks carry a stack, and a ball would roll off one."""
        if self.object.is_dish or self.object == self.target:
            return False
        return self.target.is_dish or (self.target.shape == "block" and self.object.shape != "ball")

    @property
    def held_out(self) -> bool:
        """One pair in seven never occurs in training. Every object and every target has some."""
        return (THINGS.index(self.object) + 3 * THINGS.index(self.target)) % 7 == 1
