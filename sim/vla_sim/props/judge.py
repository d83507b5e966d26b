"""Scores an errand from the simulator's truth."""

import numpy as np

from vla_sim.props.errands import Errand
from vla_sim.props.layout import gaps_between, outline_of
from vla_sim.referee import STILL_FOR
from vla_sim.world import World

TIME_LIMIT = 60.0  # seconds for each step
_LIFTED, _STILL, _PUSHED_TO = 0.02, 0.005, 0.04  # metres
_LEANING = np.sqrt(0.5)  # the cosine of the tilt at which a thing has fallen


class Judge:
    """The judge of an `Errand`.

    Success: each thing lies still in or on its target, off the table and let go, and no other was taken. A
    pushed thing must lie within 4 cm of its goal instead. No obstacle may fall. Call `watch` every tick.
    """

    def __init__(self, world: World, errand: Errand) -> None:
        self._world, self._wanted = world, {step.thing: step.target for step in errand.steps}
        self._loose = [index for index, each in enumerate(world.scene.props) if each.prop.role != "container"]
        self._lifted: set[int] = set()
        self._arrived: set[int] = set()
        self._errand, self._began = errand, world.now()
        self._ups = {index: world.prop_pose(index)[2, :3] for index in self._loose if self._stands(index)}
        self.knocked_at: float | None = None

    def watch(self) -> None:
        world, wanted = self._world, self._wanted
        if self.knocked_at is None and any(
            world.prop_pose(i)[2, :3] @ up < _LEANING for i, up in self._ups.items()
        ):
            self.knocked_at = round(world.now() - self._began, 2)
        touched = world.touching(world.arm)
        for index in self._loose:
            if world.props[index] in touched and world.prop_points(index)[:, 2].min() > _LIFTED:
                self._lifted.add(index)
                if index in wanted and self._is_over(index, wanted[index]):
                    self._arrived.add(index)

    @property
    def wrong_object(self) -> bool:
        others, targets = set(self._loose) - set(self._wanted), set(self._wanted.values())
        return any(i in self._lifted or any(self._lies_in(i, each) for each in targets) for i in others)

    def stage(self) -> str | None:
        """Where it first went wrong, if it did. The world runs on a little, to see that things lie still."""
        world = self._world
        before = {thing: world.prop_pose(thing)[:3, 3] for thing in self._wanted if thing is not None}
        world.sleep_until(world.now() + STILL_FOR)
        if self.wrong_object:
            return "wrong_object"
        if self.knocked_at is not None:
            return "knocked_over"
        for thing, place in before.items():
            still = np.linalg.norm(world.prop_pose(thing)[:3, 3] - place) < _STILL
            if self._errand.push:
                return None if still and self._is_pushed_there(thing) else "misplaced"
            if not (still and self._lies_in(thing, self._wanted[thing])):
                return (
                    "misplaced"
                    if thing in self._arrived
                    else "dropped"
                    if thing in self._lifted
                    else "missed"
                )
        return None

    def _stands(self, index: int) -> bool:
        """An obstacle; or beside a push, any bystander that is taller than it is long."""
        *level, height = np.ptp(self._world.prop_points(index), axis=0)
        prop = self._world.scene.props[index].prop
        is_tall = prop.role == "obstacle" or bool(self._errand.push and height > 1.05 * max(level))
        return is_tall and index not in self._wanted

    def _is_pushed_there(self, index: int) -> bool:
        world, errand = self._world, self._errand
        assert errand.push
        if errand.push.shift is None:
            miss = gaps_between(*(outline_of(world.prop_points(each)) for each in (index, errand.target)))
        else:
            moved = (world.prop_pose(index) - world.scene.props[index].frame)[:2, 3]
            miss = np.hypot(*(moved - errand.push.shift))
        touching = world.touching(world.props[index])
        on_table = world.prop_points(index)[:, 2].min() < _STILL and world.arm not in touching
        return bool(miss <= _PUSHED_TO and on_table and index not in self._lifted)

    def _lies_in(self, index: int, container: int) -> bool:
        """It may rest on another thing that was to go there."""
        world = self._world
        touching = world.touching(world.props[index])
        below = {
            container,
            *(each for each, to in self._wanted.items() if to == container and index in self._wanted),
        }
        borne = any(world.props[each] in touching for each in below if each is not None)
        return borne and not touching & {world.table, world.arm} and self._is_over(index, container)

    def _is_over(self, index: int, container: int) -> bool:
        """Whether its centre of mass is within the container's outline."""
        rim = self._world.prop_points(container)[:, :2]
        outward = self._world.prop_pose(index)[:2, 3] - rim.mean(axis=0)
        return bool(outward @ outward <= ((rim - rim.mean(axis=0)) @ outward).max())
