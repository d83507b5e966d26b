"""Everything that the gate enforces. No value means "off"."""

from dataclasses import dataclass, fields, replace

import numpy as np

from vla_safety.errors import InputError
from vla_safety.types import Array


@dataclass(frozen=True)
class Box:
    """An axis-aligned box in the base frame."""

    name: str
    low: Array
    high: Array

    def __post_init__(self) -> None:
        _require_range(self.name, self.low, self.high)


@dataclass(frozen=True)
class Attachment:
    """Something that rides on a link, such as a camera. It may touch what that link never does."""

    name: str
    link: str
    spheres: Array  # as a link's


@dataclass(frozen=True)
class Body:
    """Spheres that enclose each link, as rows of x, y, z, radius in the link's frame."""

    spheres: dict[str, Array]
    never_touch: frozenset[frozenset[str]]  # pairs of links that the joint limits keep apart
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class Space:
    """Where the arm may be."""

    workspace: Box  # holds the tool point
    keep_out: tuple[Box, ...]  # hold no part of the arm
    table_height: float
    table_clearance: float
    clearance: float  # from keep-out zones, and between links

    def __post_init__(self) -> None:
        _require_positive("table_clearance", self.table_clearance)
        _require_positive("clearance", self.clearance)
        if not np.isfinite(self.table_height):
            raise InputError(f"table_height is {self.table_height}; give a height in metres")


@dataclass(frozen=True)
class Limits:
    """How the arm may move, and when it counts as faulty. Arrays have one value for each joint."""

    tick: float
    lower: Array
    upper: Array
    velocity: Array
    acceleration: Array
    jerk: Array
    tool_speed: float
    slow_factor: float  # the share of each speed limit left in slow mode
    tracking_error: float  # between a joint's measurement and where its commands should have put it
    load: float  # as a fraction of a joint's maximum effort
    load_time: float  # how long the load may stay above that
    command_timeout: float
    state_timeout: float
    camera_timeout: float
    lag: float = 0.0  # by which the joints trail their commands
    sag: Array | float = 0.0  # the furthest that a sound joint stands from its command, by load and play

    def __post_init__(self) -> None:
        _require_range("joint range", self.lower, self.upper)
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in ("lag", "sag"):
                _require_not_negative(field.name, value)
            elif field.name not in ("lower", "upper"):
                _require_positive(field.name, value)
        if self.slow_factor > 1:
            raise InputError(f"slow_factor is {self.slow_factor}; it must be at most 1")

    def slowed(self) -> "Limits":
        """Slow mode: lower speeds, with the same power to brake."""
        factor = self.slow_factor
        return replace(self, velocity=self.velocity * factor, tool_speed=self.tool_speed * factor)


def _require_positive(name: str, value: float | Array) -> None:
    if not (np.all(np.isfinite(value)) and np.all(np.greater(value, 0))):
        raise InputError(f"{name} is {value}; it must be finite and above zero")


def _require_not_negative(name: str, value: float | Array) -> None:
    if not (np.all(np.isfinite(value)) and np.all(np.greater_equal(value, 0))):
        raise InputError(f"{name} is {value}; it must be finite, and zero or more")


def _require_range(name: str, low: Array, high: Array) -> None:
    if not (np.isfinite([low, high]).all() and (low < high).all()):
        raise InputError(f"{name} runs from {low} to {high}; each low end must be below its high end")
