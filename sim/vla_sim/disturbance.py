"""Something goes wrong in mid-task: the object or the target is moved, or the object slips."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from vla_sim.scene import Scene
from vla_sim.settings import Setting
from vla_sim.things import Task
from vla_sim.world import World

KINDS = ("object", "target", "slip")
_MOVED_BY = 0.06, 0.15
_SLIPPING_FOR = 0.3  # seconds


@dataclass(frozen=True)
class Disturbance:
    """Something that is to go wrong during an episode."""

    kind: str
    when: float  # 0 as early as it can happen, to 1 as late
    to: tuple[float, float] = (0.0, 0.0)  # where the thing is moved


def draw_disturbance(
    kind: str, scene: Scene, task: Task, rng: Generator, setting: Setting
) -> Disturbance | None:
    """None if there is no free place to move the thing to."""
    if kind == "slip":
        return Disturbance(kind, rng.random())
    moved, spots = getattr(task, kind), rng.uniform(*setting.area, (200, 2))
    spots = spots[setting.holds(spots)]
    for other in scene.things:
        distance = np.hypot(*(spots - (other.x, other.y)).T) / setting.scale
        if other.thing == moved:
            spots = spots[(distance > _MOVED_BY[0]) & (distance < _MOVED_BY[1])]
        else:
            gap = 0.015 if moved.is_dish and other.thing.is_dish else setting.gap / setting.scale
            spots = spots[distance > moved.radius + other.thing.radius + gap]
    return Disturbance(kind, rng.random(), tuple(spots[0].tolist())) if len(spots) else None


class Disturber:
    """What brings a `Disturbance` about, once. Call `watch` every tick."""

    def __init__(self, world: World, task: Task, disturbance: Disturbance) -> None:
        self._world, self._task, self._disturbance = world, task, disturbance
        self._slipping = False
        self.acted_at: float | None = None

    def watch(self) -> None:
        if self.acted_at is None and self._is_due():
            self.act()
        elif (
            self._slipping and self.acted_at is not None and self._world.now() > self.acted_at + _SLIPPING_FOR
        ):
            self._let_slip(False)

    def act(self) -> None:
        world, bullet = self._world, self._world.bullet
        self.acted_at = world.now()
        if self._disturbance.kind == "slip":
            self._let_slip(True)
        else:
            body = world.bodies[getattr(self._task, self._disturbance.kind)]
            (_, _, z), turn = bullet.getBasePositionAndOrientation(body)
            bullet.resetBasePositionAndOrientation(body, (*self._disturbance.to, z), turn)

    def _let_slip(self, slipping: bool) -> None:
        """The pads lose their touch on the object. With no friction alone, PyBullet's would still hold it."""
        world, self._slipping = self._world, slipping
        for pad in world.pads:
            world.bullet.setCollisionFilterPair(
                world.arm, world.bodies[self._task.object], pad, -1, not slipping
            )

    def _is_due(self) -> bool:
        """The object is moved as the hand comes down on it. The rest happen as it is lifted."""
        world, when = self._world, self._disturbance.when
        place = world.place_of(self._task.object)
        if self._disturbance.kind == "object":
            tool = world.link_pose("tool")[:3, 3] / world.setting.scale
            return bool(np.linalg.norm(tool - place) < 0.16 - 0.09 * when)
        return bool(place[2] > 0.06 + 0.05 * when)
