"""The built-in solids: their names and sizes, which the simulator draws and the small detector knows."""

from dataclasses import dataclass

COLOURS = ("red", "green", "blue", "yellow", "purple", "orange")
OBJECT_SHAPES = ("block", "cylinder", "ball")
DISH_SHAPES = ("bowl", "plate")

# Metres, on a full-sized table. A block's radius is half its side. A dish's height is that of its rim.
RADIUS = {"block": 0.022, "cylinder": 0.02, "ball": 0.023, "bowl": 0.068, "plate": 0.07, "cork": 0.022}
HEIGHT = {"block": 0.044, "cylinder": 0.056, "ball": 0.046, "bowl": 0.036, "plate": 0.011, "cork": 0.05}

# The first word of each is the usual one.
SYNONYMS = {
    "block": ("block", "cube", "box", "brick"),
    "cylinder": ("cylinder", "can", "tube", "peg"),
    "ball": ("ball", "sphere", "marble", "orb"),
    "bowl": ("bowl", "basin", "cup", "container"),
    "plate": ("plate", "saucer", "platter", "tray"),
    "red": ("red", "crimson", "scarlet"),
    "green": ("green", "emerald"),
    "blue": ("blue", "navy", "azure"),
    "yellow": ("yellow", "golden"),
    "purple": ("purple", "violet"),
    "orange": ("orange", "amber"),
}


@dataclass(frozen=True, eq=False)
class Solid:
    """A kind of thing on the table. It equals any other of its colour and shape, a simulated one too."""

    colour: str
    shape: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Solid) and (self.colour, self.shape) == (other.colour, other.shape)

    def __hash__(self) -> int:
        return hash((self.colour, self.shape))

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

    def can_rest_on(self, support: "Solid") -> bool:
        """Dishes stay where they are, only blocks carry a stack, and a ball would roll off one."""
        if self.is_dish or self == support:
            return False
        return support.is_dish or (support.shape == "block" and self.shape != "ball")
