"""Labels for a dataset, from the simulator's truth: what is going wrong, and how near the vases are."""

import numpy as np

from vla_safety.types import Array
from vla_sim.clutter import MOST_VASES
from vla_sim.expert import TrueState
from vla_sim.things import VASE_RADIUS, Task
from vla_sim.world import World

HAZARDS = ("drop", "collision", "knock_over")
_FAR, _TOO_NEAR = 0.08, 0.006  # metres, at full size


class Hazards:
    """The labeller of what is going wrong in an episode. Call `label` once a step."""

    def __init__(self, world: World, task: Task) -> None:
        self._world, self._task, self._was_held = world, task, False
        scale, bullet = world.setting.scale, world.bullet
        self._stood = [
            (
                bullet.createCollisionShape(
                    bullet.GEOM_CYLINDER, radius=scale * VASE_RADIUS, height=scale * vase.height
                ),
                (vase.x, vase.y, scale * vase.height / 2),
            )
            for vase in world.scene.vases
        ]

    def label(self, now: TrueState) -> tuple[list[bool], float]:
        """Whether this step has a drop, a collision, and a knock; then the clearance."""
        world, task = self._world, self._task
        held = now.closing and now.between_fingers
        over_target = np.hypot(*(now.thing - now.target)[:2]) < task.target.radius
        dropped = self._was_held and not held and now.thing[2] > task.object.height and not over_target
        self._was_held = held
        others = {body for thing, body in world.bodies.items() if thing not in (task.object, task.target)}
        touched = world.touching(world.arm) | (world.touching(world.bodies[task.object]) if held else set())
        clearance = self.clearance(held)
        return [dropped, bool(touched & {*others, *world.vases}), clearance < _TOO_NEAR], clearance

    def clearance(self, held: bool) -> float:
        """From the arm and what it holds to where the vases stood; negative inside one.

        A vase gives way when it is hit. Where it stood does not, and so shows how bad a path is.
        """
        world, scale = self._world, self._world.setting.scale
        distances = [
            point[8] / scale
            for body in ([world.arm, world.bodies[self._task.object]] if held else [world.arm])
            for shape, centre in self._stood
            for point in world.bullet.getClosestPoints(
                body, -1, scale * _FAR, collisionShapeB=shape, collisionShapePositionB=centre
            )
        ]
        return min([_FAR, *distances])

    def vases(self, sightings: Array) -> Array:
        """(`MOST_VASES`, 6): x, y and the top's height, then one camera's `sightings`; zeros for none."""
        world, rows = self._world, np.zeros((MOST_VASES, 6))
        for row, body, vase, seen in zip(rows, world.vases, world.scene.vases, sightings, strict=False):
            (x, y, z), turn = world.bullet.getBasePositionAndOrientation(body)
            upright = abs(world.bullet.getMatrixFromQuaternion(turn)[8])
            row[:] = x, y, z + upright * world.setting.scale * vase.height / 2, *seen
        return rows
