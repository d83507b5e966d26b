"""Notices a policy in trouble, from its own motion and pointing. It needs no world model."""

import numpy as np

from vla.runtime.spec import PolicySpec
from vla.runtime.types import ActionChunk, Policy
from vla_drivers.arm import GatedArm
from vla_drivers.lens import project
from vla_safety.types import Array, Command

USUAL_SECONDS = 4.0  # for a task, where a bundle does not say
_OVERDUE, _STALLED, _BLOCKED = 1.5, 0.3, 0.15  # shares of that time
_NEAR = 0.025  # seconds at the tool's top speed; staying within that far is standing still
_PUSHING = 0.1  # of the time for which the gate lets a joint strain
_MOST_GRASPS = 2
_HOLDING = 0.15  # of the gripper's travel
_SETTLING = 0.6  # seconds
_SURE = 0.8  # a probability
_TOGETHER, _OVER = 0.13, 0.14  # in u and v, which run from -1 to 1; and in v alone


def usual_seconds(policy: Policy | None) -> float:
    """How long its tasks take, which for one that learnt from people is as long as they took."""
    spec = getattr(policy, "spec", None)
    return max(spec.task_seconds or 0.0, USUAL_SECONDS) if isinstance(spec, PolicySpec) else USUAL_SECONDS


def is_holding(arm: GatedArm) -> bool:
    return arm.decision.command.gripper < 0.5 and arm.state.gripper > _HOLDING


class ProgressWatch:
    """For one spell of autonomy. Each method gives the reason to ask for help, if there is one."""

    def __init__(self, arm: GatedArm, usual_seconds: float) -> None:
        self._arm, self._usual = arm, usual_seconds / arm.rig.pace
        self._fixed = {name: c for name, c in arm.rig.config.cameras.items() if c.link is None}
        self._began = self._moved = self._free = arm.clock.now()
        self._strained = -np.inf  # ticks in a row; a spell that begins so may be the way out, and counts none
        self._place, self._closed, self._grasps = self._tool(), arm.decision.command.gripper < 0.5, 0
        self._targets: dict[str, Array] = {}  # where each camera last showed it clearly
        self._done_since = np.inf

    def trouble(self, now: float) -> str | None:
        """Call every tick."""
        arm, limits, decision = self._arm, self._arm.rig.config.limits, self._arm.decision
        place, closed = self._tool(), decision.command.gripper < 0.5
        if np.linalg.norm(place - self._place) > _NEAR * limits.tool_speed:
            self._place, self._moved = place, now
        self._free = self._free if decision.blocked else now
        self._strained = 0 if np.abs(arm.state.load).max() < limits.load else self._strained + 1
        self._done_since = np.inf if closed else self._done_since
        self._grasps, self._closed = self._grasps + (closed and not self._closed), closed

        if self._strained * arm.rig.limits.tick > _PUSHING * limits.load_time:
            return "I am pushing against something"
        if now - self._free > _BLOCKED * self._usual:
            return f"the gate blocks my way ({', '.join(reason.value for reason in decision.obstacles)})"
        if self._grasps > _MOST_GRASPS:
            return "I keep losing my grip"
        if now - self._moved > _STALLED * self._usual:
            return "I am getting nowhere"
        if now - self._began > _OVERDUE * self._usual:
            return "this is taking too long"
        return None

    def before_sending(self, request: Command, chunk: ActionChunk) -> str | None:
        """It should not let go anywhere but over the target. Only a calibrated camera can tell."""
        for name, camera in self._fixed.items():
            if camera.calibrated and name in chunk.points and chunk.points[name][1, 2] > _SURE:
                self._targets[name] = chunk.points[name][1, :2]
        if not (self._targets and request.gripper >= 0.5 and is_holding(self._arm)):
            return None
        rig, below = self._arm.rig, self._tool()
        below[2] = (below[2] + 3 * rig.config.table_height) / 4  # near a target's middle
        for name, target in self._targets.items():
            camera = self._fixed[name]
            (seen,) = project(camera, rig.chain, rig.home, below[None])
            if np.linalg.norm((seen - target) * (camera.width / camera.height, 1)) < _OVER:
                return None
        return "I am about to let go, and I am not over the target"

    def settled(self, now: float, chunk: ActionChunk) -> bool:
        """Call for each chunk that says that it is done. What was let go of may yet fall or roll away."""
        self._done_since = min(self._done_since, now)
        return not chunk.points or now - self._done_since >= _SETTLING

    def doubt(self, chunk: ActionChunk) -> str | None:
        """A chunk that says that it is done is not believed if its own pointing disagrees."""
        views = [points for name, points in chunk.points.items() if name in self._fixed]
        if views and all(np.linalg.norm(points[0, :2] - points[1, :2]) > _TOGETHER for points in views):
            return "I have let go, but I do not see the object at the target"
        return None

    def _tool(self) -> Array:
        return self._arm.rig.chain.tool_pose(self._arm.decision.command.joints)[:3, 3]
