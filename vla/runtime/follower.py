"""From action chunks to one joint target a tick: anchored, aligned by time, and blended."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from vla.runtime.types import ActionChunk, ActionSpace
from vla_drivers.rig import Rig
from vla_safety.monitors import is_sane
from vla_safety.poses import follow_steps
from vla_safety.types import Array, Command

MAX_CHUNK_LENGTH = 1000
_BLEND = 0.15  # seconds over which the gap between two chunks closes
_RAMP_IN = 1.0  # seconds over which a run's speed rises from nothing to the joints' limits
# On an arm that lags:
_LEAD = 0.8  # the share of the lag by which the targets run ahead of the plan
_CRUISE = 0.75  # of a joint's speed limit that a plan may use; the rest is for taking up its play
_NEXT_STEPS, _MOST_STRETCH = 2, 4.0  # which steps set a plan's pace, and by how much they may slow it


class InvalidChunk(ValueError):
    """A chunk that cannot be executed at all."""


@dataclass(frozen=True)
class JointPlan:
    """A chunk in joint space: the anchor and then each waypoint, (K + 1, n)."""

    chunk: ActionChunk
    joints: Array

    @staticmethod
    def of(chunk: ActionChunk, rig: Rig, pace: float = 1.0) -> "JointPlan":
        """Solves inverse kinematics, so it belongs off the control thread.

        A slow pace stretches time. So do steps that an arm with lag could not keep up with.
        """
        check_chunk(chunk, len(rig.home))
        anchor, waypoints = chunk.anchor.joints, chunk.actions[:, :-1]
        if chunk.space is ActionSpace.TOOL_STEPS:
            poses = follow_steps(rig.chain.tool_pose(anchor), waypoints)
            swings = 0.0 if chunk.swing is None else np.outer(np.arange(1, len(poses) + 1), chunk.swing)
            waypoints = rig.joints_for(poses, anchor + swings)
        joints, period = np.concatenate([anchor[None], waypoints]), chunk.period / pace
        if rig.limits.lag:
            speeds = _CRUISE * rig.limits.velocity * pace / rig.pace
            needed = float(np.abs(np.diff(joints[: _NEXT_STEPS + 1], axis=0) / speeds).max())
            period = min(max(needed, period), _MOST_STRETCH * period)
        return JointPlan(replace(chunk, period=period), joints)

    @property
    def duration(self) -> float:
        return len(self.chunk.actions) * self.chunk.period

    def at(self, elapsed: float) -> Command:
        """Joints move evenly through each step. The gripper acts when its step begins."""
        position = min(elapsed, self.duration) / self.chunk.period
        step = min(max(int(position - 1e-6), 0), len(self.joints) - 2)
        start, end = self.joints[step : step + 2]
        return Command(start + (position - step) * (end - start), float(self.chunk.actions[step, -1]))


class Follower:
    """The source of each tick's target. It follows the newest plan, and rests where that runs out.

    It counts time in ticks that were really sent, so a stalled loop leaves nothing to catch up.
    Where the joints lag, their targets lead the plan, so that the arm meets it as the gripper acts.
    """

    def __init__(self, start: Command, now: float, rig: Rig, pace: float) -> None:
        self.target, self.finished = start, True
        self._tick, self._max_age = rig.limits.tick, rig.config.limits.max_chunk_age
        self._largest_step = rig.limits.velocity * (pace / rig.pace) * self._tick
        self._plan: JointPlan | None = None
        self._newest = float(np.nextafter(now, -np.inf))  # nothing from before this may run
        self._moving_ticks: deque[float] = deque(maxlen=round(self._max_age / self._tick) + 1)
        self._elapsed = self._began = self._moved_for = 0.0
        self._gap = np.zeros_like(start.joints)
        ahead = round(_LEAD * rig.limits.lag / self._tick)
        self._lead, self._unblended = ahead * self._tick, deque([start.joints], maxlen=ahead + 1)

    @property
    def anchor(self) -> Command:
        """Where the plan has the arm now. A blend is left out, or its gap would echo in later chunks."""
        return Command(self._unblended[0], self.target.gripper)

    def hurry(self) -> None:
        """Start at full speed."""
        self._moved_for = _RAMP_IN

    def offer(self, plan: JointPlan, now: float) -> str | None:
        """Switch to `plan`, or say why it will never run.

        It is entered as far in as the arm has moved since its observation: part way if an
        earlier plan kept the arm going, and at its start if the arm has been waiting.
        """
        observed = plan.chunk.time
        if not self._newest < observed <= now:
            return "repeated, out of order, or from before the start"
        if now - observed > self._max_age:
            return "older than max_chunk_age"
        self._newest = observed
        elapsed = (len(self._moving_ticks) - bisect_left(self._moving_ticks, observed)) * self._tick
        if elapsed >= plan.duration:
            return "over before it arrived"
        self._plan, self._elapsed, self._began, self.finished = plan, elapsed, elapsed, False
        self._gap = self.target.joints - plan.at(elapsed + self._lead).joints
        return None

    def advance(self, now: float) -> Command:
        """The target for the tick that starts at `now`."""
        if self._plan is None or self.finished:
            self._unblended.append(self.target.joints)
            return self.target
        self._moving_ticks.append(now)
        self._elapsed += self._tick
        self._moved_for += self._tick
        wanted, gripper = self._plan.at(self._elapsed + self._lead), self._plan.at(self._elapsed).gripper
        share = min((self._elapsed - self._began) / _BLEND, 1.0)
        gap = (1 - share**2 * (3 - 2 * share)) * self._gap
        step = wanted.joints + gap - self.target.joints
        excess = np.abs(step / self._largest_step).max() / min(self._moved_for / _RAMP_IN, 1.0)
        self.target = Command(self.target.joints + step / max(excess, 1.0), gripper)
        self._unblended.append(self.target.joints - gap)
        self.finished = self._elapsed > self._plan.duration - 1e-9 and share == 1 and excess <= 1
        return self.target


def check_chunk(chunk: ActionChunk, joints: int) -> None:
    actions, width = chunk.actions, 7 if chunk.space is ActionSpace.TOOL_STEPS else joints + 1
    shape: tuple[int, ...] = getattr(actions, "shape", ())
    if shape[1:] != (width,) or not 0 < shape[0] <= MAX_CHUNK_LENGTH:
        raise InvalidChunk(f"its actions are not an array of 1 to {MAX_CHUNK_LENGTH} rows of {width}")
    if not (is_sane(actions, shape) and is_sane(chunk.anchor.joints, (joints,)) and 0 < chunk.period <= 1):
        raise InvalidChunk("its actions, anchor or period are not finite, or absurdly large")
