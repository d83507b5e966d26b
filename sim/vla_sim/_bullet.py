"""One PyBullet connection, without a client id at every call."""

from functools import partial
from typing import Any

import pybullet


class Bullet:
    """Has PyBullet's functions and constants as attributes."""

    failure = pybullet.error

    def __init__(self, gui: bool = False) -> None:
        self._client = pybullet.connect(pybullet.GUI if gui else pybullet.DIRECT)

    def __getattr__(self, name: str) -> Any:
        found = getattr(pybullet, name)
        if callable(found):
            found = partial(found, physicsClientId=self._client)
        setattr(self, name, found)
        return found
