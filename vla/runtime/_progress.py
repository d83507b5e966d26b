"""Notices a policy that is getting nowhere, from its own motion and pointing. It needs no world model."""

import numpy as np

from vla.runtime._spec import PolicySpec
from vla.runtime.types import ActionChunk, Policy
from vla_drivers.rig import Rig
from vla_safety.types import Decision

USUAL_SECONDS = 4.0  # for a task, where a bundle does not say
# As shares of a task's usual time:
_OVERDUE, _STALLED, _BLOCKED = 1.5, 0.3, 0.15
_NEAR = 0.025  # seconds at the tool's top speed; staying within that far is standing still
_MOST_GRASPS = 2
_SETTLING = 0.6  # seconds
_TOGETHER = 0.13  # in u and v, which run from -1 to 1


def usual_seconds(policy: Policy | None) -> float:
    """How long its tasks take, which for one that learnt from people is as long as they took."""
    spec = getattr(policy, "spec", None)
    return max(spec.task_seconds or 0.0, USUAL_SECONDS) if isinstance(spec, PolicySpec) else USUAL_SECONDS


class ProgressWatch:
    """For one spell of autonomy."""

    def __init__(self, rig: Rig, now: float, decision: Decision, usual_seconds: float) -> None:
        self._chain, self._near = rig.chain, _NEAR * rig.config.limits.tool_speed
        self._usual = usual_seconds / rig.pace
        self._began = self._moved = self._free = now
        self._place, self._closed = self._tool(decision), decision.command.gripper < 0.5
        self._done_since = np.inf
        self._grasps, self._cameras = 0, rig.config.cameras

    def trouble(self, now: float, decision: Decision) -> str | None:
        """Call every tick, with the gate's last decision."""
        place, closed = self._tool(decision), decision.command.gripper < 0.5
        if np.linalg.norm(place - self._place) > self._near:
            self._place, self._moved = place, now
        if not decision.blocked:
            self._free = now
        self._done_since = np.inf if closed else self._done_since
        self._grasps, self._closed = self._grasps + (closed and not self._closed), closed

        if now - self._free > _BLOCKED * self._usual:
            return f"the gate blocks my way ({', '.join(reason.value for reason in decision.obstacles)})"
        if self._grasps > _MOST_GRASPS:
            return "I keep losing my grip"
        if now - self._moved > _STALLED * self._usual:
            return "I am getting nowhere"
        if now - self._began > _OVERDUE * self._usual:
            return "this is taking too long"
        return None

    def settled(self, now: float, chunk: ActionChunk) -> bool:
        """Call for each chunk that says that it is done. What was let go of may yet fall or roll away."""
        self._done_since = min(self._done_since, now)
        return not chunk.points or now - self._done_since >= _SETTLING

    def doubt(self, chunk: ActionChunk) -> str | None:
        """Why not to believe a chunk that says that it is done: its own pointing disagrees."""
        views = [points for name, points in chunk.points.items() if self._cameras[name].link is None]
        if views and all(np.linalg.norm(points[0, :2] - points[1, :2]) > _TOGETHER for points in views):
            return "I have let go, but I do not see the object at the target"
        return None

    def _tool(self, decision: Decision) -> np.ndarray:
        return self._chain.tool_pose(decision.command.joints)[:3, 3]
