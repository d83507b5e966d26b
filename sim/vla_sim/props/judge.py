"""Scores an errand from the simulator's truth."""

import numpy as np

from vla_sim.props.errands import Errand
from vla_sim.referee import STILL_FOR
from vla_sim.world import World

TIME_LIMIT = 60.0
_LIFTED, _STILL = 0.02, 0.005  # metres


class Judge:
    """Success: the thing lies still in or on the target, off the table and let go of, and no other was taken.

    Call `watch` every tick.
    """

    def __init__(self, world: World, errand: Errand) -> None:
        self._world, self._errand = world, errand
        self._loose = [index for index, each in enumerate(world.scene.props) if each.prop.role != "container"]
        self._lifted: set[int] = set()
        self._arrived = False

    def watch(self) -> None:
        world, errand = self._world, self._errand
        touched = world.touching(world.arm)
        for index in self._loose:
            if world.props[index] in touched and world.prop_points(index)[:, 2].min() > _LIFTED:
                self._lifted.add(index)
                self._arrived |= index == errand.thing and self._is_over(index, errand.target)

    @property
    def wrong_object(self) -> bool:
        others = set(self._loose) - {self._errand.thing}
        return any(index in self._lifted or self._lies_in(index, self._errand.target) for index in others)

    def stage(self) -> str | None:
        """Where it went wrong, if it did. The world runs on a little, to see that the thing lies still."""
        world, thing = self._world, self._errand.thing
        assert thing is not None
        before = world.prop_pose(thing)[:3, 3]
        world.sleep_until(world.now() + STILL_FOR)
        if self.wrong_object:
            return "wrong_object"
        if (
            self._lies_in(thing, self._errand.target)
            and np.linalg.norm(world.prop_pose(thing)[:3, 3] - before) < _STILL
        ):
            return None
        return "misplaced" if self._arrived else "dropped" if thing in self._lifted else "missed"

    def _lies_in(self, index: int, container: int) -> bool:
        world = self._world
        touching = world.touching(world.props[index])
        resting = world.props[container] in touching and not touching & {world.table, world.arm}
        return resting and self._is_over(index, container)

    def _is_over(self, index: int, container: int) -> bool:
        """Whether its centre of mass is within the container's outline."""
        rim = self._world.prop_points(container)[:, :2]
        outward = self._world.prop_pose(index)[:2, 3] - rim.mean(axis=0)
        return bool(outward @ outward <= ((rim - rim.mean(axis=0)) @ outward).max())
