"""A scripted operator. It sees the simulator's truth, and has only a gamepad's controls."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from vla.runtime.handoff import Control, Event
from vla.runtime.loop import ControlLoop
from vla.runtime.skill import AJAR
from vla_drivers.jog import Jog, top_speeds
from vla_safety.types import Array
from vla_sim.expert import PERIOD, TrueState, plan, scaled
from vla_sim.things import Task
from vla_sim.world import World

_TREMOR = np.array([1, 1, 0.7, 1.5, 1.5, 5]) * 0.002  # of a step, on each axis
_TREMOR_MEMORY = 0.6
_LINGERS = 3  # steps, once the task is done
_STILL = 0.0005  # metres in a step
_FORESIGHT = 2.0  # steps
_BACKING, _CATCH = 0.015, 0.022  # metres: a step up out of a jam; how near a rolling thing is caught
_PINCHED = 0.01  # metres between the fingers
_LIFTED = 0.08  # metres
_LOOSE = 0.02  # metres by which a swinging jaw opens past what it lets go of
_LATE = 5.0  # seconds; asked after that, it finishes the task


class ScriptedOperator:
    """A scripted operator. With a policy it hands over at once, and touches nothing unless it is asked.

    Asked early, and for the first time, it lifts an upright object and hands back. Otherwise it finishes.
    """

    def __init__(self, loop: ControlLoop, jog: Jog, world: World, task: Task, rng: Generator) -> None:
        self.finished = False
        self.ticks: Counter[Control] = Counter()
        self.requests: Counter[str] = Counter()  # for help, by reason
        self._loop, self._jog, self._world, self._task, self._rng = loop, jog, world, task, rng
        self._began, self._tremor = loop.arm.clock.now(), np.zeros(6)
        self._driving, self._hands_back, self._lingered = loop.inference is None, False, 0
        self._place, self._still, self._just_asked = np.zeros(3), 0, True
        self._backs_off_until = -np.inf
        self._period, self._ticks_left = round(PERIOD / loop.arm.rig.limits.tick), 0
        loop.attended = True
        if not self._driving:
            loop.order(loop.hand_over)

    def work(self, time_limit: float) -> None:
        """Acts before each tick, until it has finished or the time is up."""
        loop, arm = self._loop, self._loop.arm
        end, over = arm.clock.now() + time_limit, False

        def turn() -> None:
            if not over:
                self._act()
                self.ticks[loop.handoff.control] += 1
                loop.order(turn)

        loop.order(turn)
        loop.wait(lambda: self.finished or arm.interrupted or arm.clock.now() >= end)
        over = True

    def _act(self) -> None:
        loop, handoff, now = self._loop, self._loop.handoff, self._loop.arm.clock.now()
        self._ticks_left -= 1
        if handoff.cause is Event.FINISH:
            self.finished = True
        elif handoff.control is Control.STOPPED:
            self._jog.hold(np.zeros(6), now)
            if loop.arm.resting:
                self._answer(handoff.reason.partition(":")[0], now)
                loop.order(loop.rearm)
        elif handoff.control is Control.WAITING and not self._driving:
            self._answer(handoff.reason, now)
        elif self._driving and self._ticks_left <= 0:
            self._ticks_left = self._period
            hanging = replace(loop.goal, joints=loop.goal.joints + loop.arm.sag)  # it steers what it sees
            self._steer(TrueState.of(self._world, self._task, hanging).among_neighbours(self._world), now)

    def _step(self, situation: TrueState, motion: Array, tipped: bool, now: float) -> Array:
        """The expert's, but for what only a policy's mistakes lead to: jams, bad grips and rolling."""
        if now < self._backs_off_until:
            return np.array([[0, 0, _BACKING, 0, 0, 0, not situation.closing]])
        dangles = situation.closing and situation.opening > _PINCHED and not situation.between_fingers
        if (
            dangles and situation.thing[2] > self._task.object.height / 2 + _BACKING / 2
        ):  # it is set down first
            return np.array([[0, 0, -_BACKING, 0, 0, 0, 0]])
        if not (situation.closing or situation.placed):
            offset = (situation.thing + _FORESIGHT * motion.clip(-0.02, 0.02) - situation.tool) * (1, 1, 0)
            within_reach = tipped and np.linalg.norm(offset) < _CATCH
            place = situation.tool + offset * (0.4 if within_reach else 1)
            situation = replace(situation, thing=np.append(place[:2], situation.thing[2]))
        step = plan(situation, 1)
        if situation.fixed_jaw and situation.placed and not situation.done:  # wide open, it wedges in a bowl
            enough = (2 * self._task.object.radius + _LOOSE) / situation.widest
            step[:, 6] = step[:, 6].clip(None, max(enough, AJAR))
        return step

    def _answer(self, reason: str, now: float) -> None:
        self._hands_back = not (self._driving or self.requests) and now - self._began < _LATE
        self._driving, self._ticks_left = True, 0
        self.requests[reason] += 1
        self._just_asked = True
        jammed = self._loop.handoff.control is Control.STOPPED or "pushing" in reason
        self._backs_off_until = now + 3 * PERIOD * jammed

    def _steer(self, situation: TrueState, now: float) -> None:
        loop, held = self._loop, situation.closing and situation.between_fingers
        first, self._just_asked = self._just_asked, False
        tipped = self._task.object.shape == "cylinder" and abs(situation.thing_axes[2, 2]) < 0.7
        self._hands_back &= not (tipped or (first and held))  # the trouble is not with the grasp
        if self._hands_back and held and situation.thing[2] > _LIFTED:
            self._driving = False
            self._jog.hold(np.zeros(6), now)
            loop.order(loop.hand_over)
            return
        self._lingered = self._lingered + 1 if situation.done else 0
        motion, self._place = situation.thing - (situation.thing if first else self._place), situation.thing
        if self._lingered > _LINGERS:  # it watches, hands off, until the object has stopped rolling
            self._jog.hold(np.zeros(6), now)
            loop.order(lambda: loop.switch(Event.HOLD))
            self._still = self._still + 1 if np.linalg.norm(motion) < _STILL else 0
            self.finished = self._still >= _LINGERS
            return
        fresh = np.sqrt(1 - _TREMOR_MEMORY**2) * _TREMOR * self._rng.normal(size=6)
        self._tremor = _TREMOR_MEMORY * self._tremor + fresh
        (step,) = scaled(
            self._step(situation, motion, tipped, now) + np.append(self._tremor, 0), self._world.setting.scale
        )
        self._jog.hold(step[:6] / PERIOD / top_speeds(loop.arm.rig), now)
        self._jog.grip(step[6])
