"""One PyBullet connection, without a client id at every call."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from vla_safety.poses import pose, roll_pitch_yaw
from vla_safety.types import Array


@contextmanager
def _without_standard_error() -> Iterator[None]:
    with open(os.devnull, "wb") as nowhere, os.fdopen(os.dup(2), "wb") as real:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(real.fileno(), 2)


with _without_standard_error():  # where it would print its build time, from C
    import pybullet


class Bullet:
    """One PyBullet connection, with PyBullet's functions and constants as attributes."""

    failure = pybullet.error

    def __init__(self, gui: bool = False) -> None:
        self._client = pybullet.connect(pybullet.GUI if gui else pybullet.DIRECT)

    def __getattr__(self, name: str) -> Any:
        found = getattr(pybullet, name)
        if callable(found):
            found = partial(found, physicsClientId=self._client)
        setattr(self, name, found)
        return found


def frame_of(position: ArrayLike, turn: ArrayLike) -> Array:
    """The transform (4, 4) for a position and a quaternion, as PyBullet gives them."""
    frame = pose(position)
    frame[:3, :3] = np.reshape(pybullet.getMatrixFromQuaternion(turn), (3, 3))
    return frame


def position_and_turn(frame: Array) -> tuple[Array, Array]:
    tilted = frame @ pose((0, 0, 0), (0, 1e-6, 0))  # the angles are not unique at a pitch of just 90 degrees
    return frame[:3, 3], np.array(pybullet.getQuaternionFromEuler(roll_pitch_yaw(tilted)))


def paint(bullet: Bullet, body: int, texture: np.ndarray) -> None:
    """Gives a body an RGB texture, which its colour multiplies."""
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(path := f"{folder}/texture.bmp", texture[..., ::-1])
        bullet.changeVisualShape(body, -1, textureUniqueId=bullet.loadTexture(path))
