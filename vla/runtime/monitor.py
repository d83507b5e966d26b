"""The failure monitor: every reason to doubt that the policy will finish its task."""

from collections import Counter, deque

import numpy as np

from vla.runtime.inference import Answer
from vla.runtime.result import Alarm
from vla.runtime.thresholds import SIGNALS, Thresholds
from vla.runtime.types import ActionChunk, Policy
from vla_drivers.arm import GatedArm
from vla_drivers.lens import project
from vla_safety.errors import InputError
from vla_safety.types import Array, Command, Reason

TOUCHED = "I am pushing against something"
FALLEN = "something that stood on the table has fallen over, or gone"

_USUAL_SECONDS = 4.0  # for a task, where a bundle does not say
_STALLED, _BLOCKED = 0.3, 0.15  # shares of that time
_MOSTLY = 0.5  # the share of a run for which one that claims to be done may have been blocked
_NEAR = 0.025  # seconds at the tool's top speed; staying within that far is standing still
_PUSHING = 0.1  # of the time for which the gate lets a joint strain
_BACKING_OFF = 2.0  # and the same, for which a spell that begins with a strain may strain again
_MOST_GRASPS = 2
_LATELY, _SHUTTING = 0.06, 0.04  # seconds; fingers that shut by so much in that time have nothing in them
_SETTLING, _AT_REST = 0.6, 0.15  # seconds from when it first says that it is done
_SURE, _FOUND = 0.8, 0.5  # probabilities
_CALM = 0.5  # the risk below which a world model's warning is over
_TOGETHER = 0.13  # in u and v, which run from -1 to 1


def usual_seconds(policy: Policy) -> float:
    """How long its tasks take, which for one that learnt from people is as long as they took."""
    return max(getattr(getattr(policy, "spec", policy), "task_seconds", None) or 0.0, _USUAL_SECONDS)


class Monitor:
    """The failure monitor for one spell of autonomy. Each doubt is added to `alarms`.

    It heeds the world model's risk, and the policy's own motion and pointing. `peaks` has the highest value
    of each signal whose threshold is fitted to outcomes. `presses` says that the spell begins in a jam.
    """

    def __init__(self, arm: GatedArm, policy: Policy, presses: bool) -> None:
        self.alarms: list[Alarm] = []
        self.peaks = dict.fromkeys(SIGNALS, 0.0)
        self._thresholds = getattr(policy, "thresholds", Thresholds())
        self._detours, self._is_detour = 0.0, False  # seconds that the planner has had the arm; and has it
        self._arm, self._usual = arm, usual_seconds(policy) / arm.pace
        self._fixed = {name: c for name, c in arm.rig.config.cameras.items() if c.link is None}
        self._began = self._moved = self._free = arm.clock.now()
        self._strained = -np.inf  # ticks in a row; a spell that begins so may be the way out, and counts none
        limits = arm.rig.limits  # on that way the load comes and goes, and a doubt would cut it short
        self._freed_by = self._began + _BACKING_OFF * limits.load_time * presses
        self._place, self._closed, self._grasps = self._tool(), arm.decision.command.gripper < 0.5, 0
        self._targets: dict[str, Array] = {}  # where each camera last showed it clearly
        self._gaps = deque(
            [arm.state.gripper], maxlen=round(_LATELY / limits.tick) + 1
        )  # between the fingers
        self._blocked_by, self._ticks, self._blocked_ticks = Counter[Reason](), 0, 0
        self._warned, self._done_since = False, np.inf
        self._seen_at_target = -np.inf  # when any camera last showed the object there

    def hear(self, answer: Answer) -> None:
        """Call with each of the policy's answers. A world model's risk gives one alarm for each rise."""
        if isinstance(answer.plan, InputError):
            self.doubt(str(answer.plan))
        if isinstance(answer.plan, Exception) or not (ahead := answer.plan.chunk.foresight):
            return
        self.doubt(answer.plan.chunk.impasse)
        self._is_detour = ahead.choice != "policy"
        self._reaches("crowding", ahead.risk * self._thresholds.crowding)
        self.doubt(FALLEN if self._reaches("fall", ahead.fall) else None)
        if ahead.warning and not self._warned:
            self.alarms.append(Alarm(self._arm.clock.now() - self._began, ahead.risk, ahead.warning))
        self._warned = ahead.warning is not None or (self._warned and ahead.risk > _CALM)

    def watch(self, now: float, chunk: ActionChunk | None, request: Command) -> None:
        """Call every tick, before `request` is sent."""
        self._follow_motion(now)
        self.doubt(self._trouble(now))
        self.doubt(self._misplacing(chunk, request) if chunk else None)

    def settled(self, now: float, chunk: ActionChunk) -> bool:
        """Call for each chunk that says that it is done. What was let go of may yet fall or roll away."""
        self._done_since = min(self._done_since, now)
        if any(_together(points) and points[:, 2].min() > _FOUND for points in chunk.points.values()):
            self._seen_at_target = now
        if chunk.points and now - self._done_since < _SETTLING:
            return False
        views = [name for name in chunk.points if name in self._fixed]
        astray = min((self._astray(name, chunk.points[name]) for name in views), default=0.0)
        if self._seen_at_target < now and self._reaches("astray", astray):
            self.doubt("I have let go, but I do not see the object at the target")
        return True

    def limits_in_the_way(self, done: bool) -> tuple[str, ...]:
        """Those that kept it from its task, the most frequent first. Brushing past one does not count."""
        tick = self._arm.rig.limits.tick
        tolerated = max(_BLOCKED * self._usual / tick, _MOSTLY * self._ticks if done else 0)
        blocked = self._blocked_by.most_common() if self._blocked_ticks > tolerated else []
        return tuple(reason.value for reason, _ in blocked)

    def doubt(self, reason: str | None) -> None:
        if reason and all(alarm.reason != reason for alarm in self.alarms):
            self.alarms.append(Alarm(self._arm.clock.now() - self._began, 1.0, reason))

    def _reaches(self, signal: str, value: float) -> bool:
        self.peaks[signal] = max(self.peaks[signal], value)
        return bool(value > getattr(self._thresholds, signal))

    def _follow_motion(self, now: float) -> None:
        arm, limits, decision = self._arm, self._arm.rig.config.limits, self._arm.decision
        place, closed = self._tool(), decision.command.gripper < 0.5
        if np.linalg.norm(place - self._place) > _NEAR * limits.tool_speed:
            self._place, self._moved = place, now
        self._detours += self._is_detour * arm.rig.limits.tick
        self._free = self._free if decision.blocked else now
        self._blocked_by.update(decision.obstacles)
        self._ticks, self._blocked_ticks = self._ticks + 1, self._blocked_ticks + decision.blocked
        self._strained = self._strained + 1 if arm.state.strains(limits.load) else 0
        self._gaps.append(arm.state.gripper)
        self._done_since = np.inf if closed else self._done_since
        self._grasps, self._closed = self._grasps + (closed and not self._closed), closed

    def _trouble(self, now: float) -> str | None:
        limits, obstacles = self._arm.rig.limits, self._arm.decision.obstacles
        if self._strained * limits.tick > _PUSHING * limits.load_time and now > self._freed_by:
            return TOUCHED
        if now - self._free > _BLOCKED * self._usual:
            where = "".join(f": {block}" for block in self._arm.decision.blocks[:1])
            return f"the gate blocks my way ({', '.join(reason.value for reason in obstacles)}){where}"
        if self._grasps > _MOST_GRASPS:
            return "I keep losing my grip"
        if now - self._moved > _STALLED * self._usual:
            return "I am getting nowhere"
        if self._reaches("overdue", (now - self._began - self._detours) / self._usual):
            return "this is taking too long"
        return None

    def _misplacing(self, chunk: ActionChunk, request: Command) -> str | None:
        """It should not let go anywhere but over the target. Only a calibrated camera can tell."""
        for name, camera in self._fixed.items():
            if camera.calibrated and name in chunk.points and chunk.points[name][1, 2] > _SURE:
                self._targets[name] = chunk.points[name][1, :2]
        has_it = self._closed and self._arm.holding and self._gaps[0] - self._gaps[-1] < _SHUTTING
        if not (self._targets and request.gripper >= 0.5 and has_it):
            return None
        rig, below = self._arm.rig, self._tool()
        below[2] = (below[2] + 3 * rig.config.table_height) / 4  # near a target's middle
        distances = []
        for name, target in self._targets.items():
            camera = self._fixed[name]
            (seen,) = project(camera, rig.chain, rig.home, below[None])
            distances.append(float(np.linalg.norm((seen - target) * (camera.width / camera.height, 1))))
        is_aside = self._reaches("aside", min(distances))
        return "I am about to let go, and I am not over the target" if is_aside else None

    def _astray(self, name: str, points: Array) -> float:
        """How far from the target a fixed camera shows the object.

        The rising hand hides the object, and draws the pointing up after it. That is no news of one that has
        been seen to lie at the target.
        """
        rig, camera = self._arm.rig, self._fixed[name]
        if not camera.calibrated or self._seen_at_target - self._done_since < _AT_REST:
            return float(np.linalg.norm(points[0, :2] - points[1, :2]))
        (hand,) = project(camera, rig.chain, rig.home, self._tool()[None])
        way_up = np.linspace(points[1, :2], np.where(np.isnan(hand), points[1, :2], hand))
        return float(np.linalg.norm(way_up - points[0, :2], axis=1).min())

    def _tool(self) -> Array:
        return self._arm.rig.chain.tool_pose(self._arm.decision.command.joints)[:3, 3]


def _together(points: Array) -> bool:
    """Whether one camera's points, for the object and the target, are at one place."""
    return bool(np.linalg.norm(points[0, :2] - points[1, :2]) <= _TOGETHER)
