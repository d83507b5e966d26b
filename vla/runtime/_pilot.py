"""The policy at work on one task, a tick at a time."""

import math
from collections.abc import Callable, Mapping, Sequence

from vla.runtime._flinch import Flinch
from vla.runtime._grasp import GraspWatch
from vla.runtime.compensator import Compensator
from vla.runtime.follower import Follower, InvalidChunk, JointPlan
from vla.runtime.inference import Answer, CameraLost, Inference
from vla.runtime.monitor import TOUCHED, Monitor
from vla.runtime.result import Outcome, Result
from vla.runtime.skill import Move, Skill
from vla.runtime.types import ActionSpace, Observation
from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Camera
from vla_safety.types import Command, Reason

_RETRY = 0.1  # seconds before a policy that failed is asked again
_MOST_FLINCHES = 2  # after which whatever the policy keeps pressing on is left to the gate to stop it for

# Told of each answer, and of why it was not executed, if it was not.
AnswerListener = Callable[[Answer, str | None], None]


class Pilot:
    """One spell of autonomy: it asks the policy for chunks, follows them, and has the monitor watch.

    It runs nothing that was observed before it was made, so dropping a pilot drops its chunks.
    """

    def __init__(
        self,
        arm: GatedArm,
        cameras: Mapping[str, Camera],
        inference: Inference,
        task: str | Skill | Move,
        listeners: Sequence[AnswerListener],
        time_limit: float = math.inf,
    ) -> None:
        self.skill = None if isinstance(task, str) else task
        presses = arm.state.strains(arm.rig.limits.load) or (isinstance(task, Move) and task.backs_off)
        self.monitor = Monitor(arm, inference.policy, presses)
        self.accepted = False  # once it has begun, it goes on while the hand hides the object
        self.ending: Result | None = None  # set when it has no more to do
        self._arm, self._cameras, self._inference = arm, cameras, inference
        self._instruction, self._listeners, self._time_limit = str(task), listeners, time_limit
        self._started = self._next_look = self._busy_until = arm.clock.now()
        self._flinches_left = _MOST_FLINCHES * arm.rig.has_play
        self._set_off(self._started)
        if isinstance(task, Move) and presses:
            self._follower.hurry()  # it backs off from what it presses on, before the gate has to stop it
        self._grasp = GraspWatch(arm, task.thing) if isinstance(task, Skill) else None
        self._steps, self._thinking, self._lagging = 0, False, False
        self._rejection: str | None = None  # of the last answer

    def request(self, now: float) -> Command | None:
        """Where the policy wants the arm in this tick, or None if it has ended."""
        if now - self._started >= self._time_limit:
            self.ending = self._concluded(done=False)
            return None
        if self._flinch and (giving_way := self._flinch.request()):
            if self._flinch.over:
                self.monitor.doubt(TOUCHED)
                self._flinches_left -= 1
                self._set_off(now)
            return giving_way
        if self._wants_to_look(now):
            self._look(now)
        if answer := self._inference.poll(now):
            self._take(answer, now)
        if self.ending:
            return None
        timeout = self._arm.rig.config.limits.policy_timeout
        if now - self._busy_until > timeout:
            silence = f"no usable chunk for {timeout:g} s"
            self._arm.stop("; ".join(filter(None, [silence, self._rejection])), Reason.POLICY_TIMEOUT)
        if self._grasp:
            self._grasp.watch()
        target = self._follower.advance(now)
        if not self._follower.finished:  # or the arm would never quite rest
            self._compensator.aim_at(target.joints)
        request = self._compensator.goal_for(target)
        self.monitor.watch(now, self._plan.chunk if self._plan else None, request)
        return request

    def result(self, outcome: Outcome, reason: str, blocked_by: tuple[str, ...] = ()) -> Result:
        return Result(outcome, reason, self._steps, tuple(self.monitor.alarms), blocked_by)

    def _set_off(self, now: float) -> None:
        """From where the arm is, with no chunk that was observed earlier."""
        arm = self._arm
        self._compensator = Compensator(arm)
        self._follower = Follower(self._compensator.target_of(arm.decision.command), now, arm.rig, arm.pace)
        self._flinch = Flinch(arm) if self._flinches_left else None
        self._plan: JointPlan | None = None  # the one being followed

    def _concluded(self, done: bool) -> Result:
        reason = "the policy says that it is done" if done else f"not done after {self._time_limit:g} s"
        if limits := self.monitor.limits_in_the_way(done):
            reason = f"the gate kept it from its task ({', '.join(limits)}); {reason}"
        return self.result(Outcome.UNVERIFIED if done and not limits else Outcome.FAILED, reason, limits)

    def _wants_to_look(self, now: float) -> bool:
        if self._thinking or now < self._next_look:
            return False
        return not self._lagging or (self._follower.finished and self._arm.resting)

    def _look(self, now: float) -> None:
        arm = self._arm
        # Anchor on what was sent while the gate blocks, or the target would run off without the arm.
        sent = self._compensator.target_of(arm.decision.command)
        commanded = sent if arm.decision.blocked else self._follower.anchor
        unseen = Observation(
            now, self._instruction, {}, arm.state, commanded, self._started, self.skill, arm.pace
        )
        self._inference.submit(unseen, self._cameras)
        self._thinking = True

    def _take(self, answer: Answer, now: float) -> None:
        if answer.observation.time < self._started:  # a late answer to an earlier pilot
            return
        self._thinking, plan = False, answer.plan
        if isinstance(plan, CameraLost):
            return self._arm.stop(f"cannot read a camera: {plan}", Reason.CAMERA_TIMEOUT)
        self._steps += 1
        self.monitor.hear(answer)
        if isinstance(plan, InvalidChunk):
            self._rejection = f"the policy sent nonsense: {plan}"
            self._arm.stop(self._rejection, Reason.INVALID_COMMAND)
        elif isinstance(plan, Exception):  # as good as silence: the arm rests, and it is asked again
            self._rejection, self._next_look = f"the policy failed: {plan!r}", now + _RETRY
        elif not self.accepted and (refusal := plan.chunk.refusal or self._unwinding(plan)):
            self._rejection, self.ending = "refused", self.result(Outcome.REFUSED, refusal)
        else:
            self._follow(plan, answer.observation.time, now)
        for listener in self._listeners:
            listener(answer, self._rejection)

    def _unwinding(self, plan: JointPlan) -> str | None:
        """A policy that gives joint positions would swing a wound joint right round to reach them."""
        rig, (anchor, first) = self._arm.rig, plan.joints[:2]
        wound = rig.nearest(first, anchor) != first
        if plan.chunk.space is not ActionSpace.JOINT_POSITIONS or not wound.any():
            return None
        return (
            f"{rig.chain.names[wound.argmax()]} reads a turn away from where the policy wants it; unwind it"
        )

    def _follow(self, plan: JointPlan, observed: float, now: float) -> None:
        self._rejection = self._follower.offer(plan, now)
        # To keep moving, a chunk must last while it is computed and then while the next one is.
        self._lagging = 2 * (now - observed) > plan.duration
        # A policy that would stall or dither if asked at each step is asked again as late as that allows.
        steps = (
            len(plan.chunk.actions)
            if plan.chunk.whole
            else getattr(self._inference.policy, "open_loop_steps", 1)
        )
        open_loop = steps * plan.chunk.period
        wait = max(min(open_loop, plan.duration - 2 * (now - observed)), plan.chunk.period)
        self._next_look = observed + wait - self._arm.rig.limits.tick / 2
        if self._rejection:
            return
        self.accepted, self._plan, self._busy_until = True, plan, now + plan.duration
        if plan.chunk.impasse:
            self.ending = self.result(Outcome.FAILED, plan.chunk.impasse)
        elif plan.chunk.done and self.monitor.settled(now, plan.chunk):
            self.ending = self._concluded(done=True)
