"""Judges a dry run: would a limit keep the policy from its task?

The cameras see an arm that never moves. So a policy steers truly only while it reaches for the object. From
there it overshoots and drifts, into limits that no real run would meet.
"""

from collections import Counter, deque

import numpy as np

from vla.perception.sightlines import position
from vla.runtime.access import limits_along, limits_at
from vla.runtime.inference import Answer
from vla_drivers.arm import Tick
from vla_drivers.rig import Rig
from vla_safety.types import Array, Reason

_WINDOW, _BLOCKED = 0.1, 0.15  # shares of a task's usual time
_ARRIVED = 0.3  # of the fastest that it has gone
_UNDER_WAY = 0.1  # of the tool's top speed
_SURE = 0.8  # a probability
_OVER, _ABOVE = 0.05, 0.02  # metres from a thing, for a full-sized arm


class DryRunJudge:
    """A tally of the limits that block the reach, and that keep the hand from the object or on its way.

    The second needs a policy that points, and a fixed camera that is calibrated. Call `watch` with each tick,
    and `hear` with each answer.
    """

    def __init__(self, rig: Rig, usual_seconds: float) -> None:
        self._rig, self._usual_ticks = rig, usual_seconds / rig.limits.tick
        self._way = deque[Array](maxlen=max(round(_WINDOW * self._usual_ticks), 2))
        self._fastest, self._reached, self._was_over = 0.0, False, False
        self._blocked_by, self._blocked_ticks = Counter[Reason](), 0
        self._heard = False
        self._object: Array | None = None  # where it seems to be
        self._places: list[Array] = []  # of the object and the target, where a calibrated camera shows them

    def hear(self, answer: Answer, rejection: str | None) -> None:
        if self._heard or rejection or isinstance(answer.plan, Exception):
            return
        rig, self._heard = self._rig, True
        for name, points in answer.plan.chunk.points.items():
            camera = rig.config.cameras[name]
            for role, (u, v, found) in enumerate(() if camera.link else points):
                x, y = (u + 1) / 2, (v + 1) / 2
                place = position(rig, name, rig.home, (camera.height, camera.width), (x, y, x, y))
                if found > _SURE and place is not None:
                    self._object = place if role == 0 else self._object
                    self._places += [place] * bool(camera.calibrated)

    def watch(self, tick: Tick) -> None:
        if self._reached or tick.request is None or tick.stop:
            return
        tool = self._rig.chain.tool_pose(tick.decision.command.joints)[:3, 3]
        if self._object is not None:
            aside = np.linalg.norm((tool - self._object)[:2])
            self._was_over |= bool(aside < _OVER * self._rig.robot.tabletop.scale)
        if not tick.decision.blocked:
            return self._follow(tool)
        self._way.clear()
        met = [reason for reason in tick.decision.obstacles if not self._was_over or reason is Reason.TABLE]
        self._blocked_by.update(met)  # once over the object, only its way down is still true
        self._blocked_ticks, self._reached = self._blocked_ticks + bool(met), not met

    def limits_in_the_way(self) -> tuple[str, ...]:
        met = self._blocked_by.most_common() if self._blocked_ticks > _BLOCKED * self._usual_ticks else []
        reasons, rig, places = [reason for reason, _ in met], self._rig, np.array(self._places)
        if len(places):
            reasons += limits_at(rig, places + np.array([0, 0, _ABOVE * rig.robot.tabletop.scale]))
            reasons += limits_along(rig, np.linspace(places[0, :2], places[-1, :2], 16))
        return tuple(dict.fromkeys(reason.value for reason in reasons))

    def _follow(self, tool: Array) -> None:
        """The reach is over when the hand slows down of its own accord."""
        limits, way = self._rig.limits, self._way
        if not way or (tool != way[-1]).any():  # waiting for a slow policy does not count
            way.append(tool)
        if len(way) == way.maxlen:
            speed = float(np.linalg.norm(tool - way[0])) / len(way) / limits.tick
            self._fastest = max(self._fastest, speed)
            self._reached = (
                self._fastest > _UNDER_WAY * limits.tool_speed and speed < _ARRIVED * self._fastest
            )
