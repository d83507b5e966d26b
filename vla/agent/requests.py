"""What an agent can be asked for. Each kind is checked as it is made, and raises `InputError`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vla.agent.plans import Point
from vla.runtime.ways import rotation_matrix, rotation_vector
from vla_safety.errors import InputError
from vla_safety.types import Array

MOST_POINTS = 16
_EXACT = 0.01  # by which a quaternion's length, or a matrix, may miss being a rotation's


class Sentence:
    """A task in words. `points` are x and y on the table, and say which is "this" and where "there" is."""

    def __init__(self, text: str, points: ArrayLike = ()) -> None:
        if not isinstance(text, str):
            raise InputError(f"a request is text, a MoveTo, a Grip or Home(), and this is {text!r:.60}")
        pairs = _numbers(points, advice := f"give up to {MOST_POINTS} points, each as [x, y] in metres")
        if pairs.size and (pairs.shape[1:] != (2,) or len(pairs) > MOST_POINTS):
            raise InputError(f"the points have the shape {pairs.shape}; {advice}")
        self.text = text
        self.points: tuple[Point, ...] = tuple((x, y) for x, y in pairs.reshape(-1, 2).tolist())

    def __str__(self) -> str:
        return self.text


class MoveTo:
    """A straight move of the tool: to x, y, z; to those and a quaternion xyzw; or to a 4x4 transform."""

    def __init__(self, pose: ArrayLike) -> None:
        advice = "give [x, y, z] in metres, those and a unit quaternion xyzw, or a 4x4 transform"
        values = _numbers(pose, advice)
        self.position: Array = values[:3, 3] if values.shape == (4, 4) else values.ravel()[:3]
        self.rotation: Array | None = None
        if values.shape == (7,) and abs(np.linalg.norm(values[3:]) - 1) < _EXACT:
            half = np.arctan2(sine := np.linalg.norm(values[3:6]), values[6])
            self.rotation = rotation_matrix(2 * half * values[3:6] / (sine or 1.0))
        elif values.shape == (4, 4) and _is_transform(values):
            self.rotation = values[:3, :3]
        elif values.shape != (3,):
            raise InputError(f"these numbers, of shape {values.shape}, are not a pose; {advice}")

    def __str__(self) -> str:
        place = ", ".join(f"{axis} {value:.3f}" for axis, value in zip("xyz", self.position, strict=True))
        return f"move the tool to {place}" + ", and turn it" * (self.rotation is not None)


class Grip:
    """A request to open or close the gripper: 0 is closed, and 1 open."""

    def __init__(self, opening: float) -> None:
        value = _numbers(opening, advice := "give an opening from 0, closed, to 1, open")
        if value.shape or not 0 <= value <= 1:
            raise InputError(f"the gripper cannot go to {opening!r:.60}; {advice}")
        self.opening = float(value)

    def __str__(self) -> str:
        ends = {0.0: "close the gripper", 1.0: "open the gripper"}
        return ends.get(self.opening, f"set the gripper to {self.opening:.0%} open")


@dataclass(frozen=True)
class Home:
    """A move to the pose that tasks start from. The gripper stays as it is."""

    def __str__(self) -> str:
        return "go home"


Move = MoveTo | Grip | Home
Request = Sentence | Move


def quaternion(rotation: Array) -> tuple[float, ...]:
    """In the order xyzw."""
    vector = rotation_vector(rotation)
    half = float(np.linalg.norm(vector)) / 2
    return tuple(np.append(vector * np.sinc(half / np.pi) / 2, np.cos(half)).tolist())


def _numbers(given: ArrayLike, advice: str) -> Array:
    try:
        values = np.array(given)
    except ValueError:  # rows of different lengths
        values = np.array(None)
    if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise InputError(f"{given!r:.60} is not made of finite numbers; {advice}")
    return values.astype(float)


def _is_transform(matrix: Array) -> bool:
    rotation = matrix[:3, :3]
    is_rigid = np.allclose(rotation @ rotation.T, np.eye(3), atol=_EXACT) and np.linalg.det(rotation) > 0
    return bool(is_rigid and np.allclose(matrix[3], (0, 0, 0, 1)))
