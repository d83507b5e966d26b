"""The control loop. Simulation, evaluation and hardware differ only in driver and clock."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum

from vla.runtime._follower import Follower, InvalidChunk, Plan
from vla.runtime.inference import Answer, Inference
from vla.runtime.types import Foresight, Observation
from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Camera
from vla_safety.types import Reason

_RETRY = 0.1  # seconds before a policy that failed is asked again
_CATCH_UP = 1.0  # seconds
_CALM = 0.5  # the risk below which an alarm is over


class Outcome(str, Enum):
    SUCCESS = "success"
    FAILED = "failed"
    REFUSED = "refused"
    STOPPED = "stopped"
    UNVERIFIED = "unverified"  # the policy says that it is done, and nothing has checked


@dataclass(frozen=True)
class Alarm:
    """The failure monitor's risk has reached its threshold."""

    time: float  # since the run began
    risk: float
    reason: str


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    reason: str
    steps: int  # the policy's decisions
    alarms: tuple[Alarm, ...] = ()


# Told of each answer, and of why it was not executed, if it was not.
AnswerListener = Callable[[Answer, str | None], None]


class ControlLoop:
    """Runs one instruction on an armed arm, and leaves it at rest under power."""

    def __init__(self, arm: GatedArm, cameras: Mapping[str, Camera], inference: Inference) -> None:
        self.listeners: list[AnswerListener] = []
        self.alarm_listeners: list[Callable[[Alarm], None]] = []  # the run goes on unless one stops it
        self._arm, self._cameras, self._inference = arm, cameras, inference
        self._limits = arm.rig.config.limits

    def run(self, instruction: str, time_limit: float) -> Result:
        self._await_frames()
        arm, started = self._arm, self._arm.clock.now()
        self._follower = Follower(arm.decision.command, started, arm.rig)
        self._steps, self._moving, self._thinking, self._slow = 0, False, False, False
        self._started = self._next_look = self._busy_until = started
        self._rejection: str | None = None  # of the last answer
        self._alarms: list[Alarm] = []
        self._alarmed = False
        try:
            while not arm.stopped:
                now = arm.clock.now()
                if now - started >= time_limit:
                    return self._result(Outcome.FAILED, f"not done after {time_limit:g} s")
                if self._wants_to_look(now):
                    self._look(instruction, now)
                answer = self._inference.poll(now)
                if answer and (result := self._take(answer, now)):
                    return result
                if now - self._busy_until > self._limits.policy_timeout:
                    silence = f"no usable chunk for {self._limits.policy_timeout:g} s"
                    arm.stop("; ".join(filter(None, [silence, self._rejection])), Reason.POLICY_TIMEOUT)
                arm.tick(self._follower.advance(now), self._frame_time())
            return self._result(Outcome.STOPPED, f"{arm.stopped.reason.value}: {arm.stopped.detail}")
        except BaseException as error:
            arm.stop(f"interrupted by {type(error).__name__}")
            raise
        finally:
            arm.hold()

    def _frame_time(self) -> float | None:
        return min((camera.newest_time() for camera in self._cameras.values()), default=None)

    def _await_frames(self) -> None:
        """Arming can hold up the cameras' threads. The arm stands still while they catch up."""
        arm, end = self._arm, self._arm.clock.now() + _CATCH_UP
        while (newest := self._frame_time()) is not None and arm.clock.now() < end and not arm.stopped:
            if arm.clock.now() - newest < self._limits.camera_timeout / 2:
                return
            arm.tick(None)

    def _wants_to_look(self, now: float) -> bool:
        if self._thinking or now < self._next_look:
            return False
        return not self._slow or (self._follower.finished and self._arm.resting)

    def _look(self, instruction: str, now: float) -> None:
        arm = self._arm
        try:
            images = {name: camera.read().image for name, camera in self._cameras.items()}
        except OSError as error:
            arm.stop(f"cannot read a camera: {error}", Reason.CAMERA_TIMEOUT)
            return
        # Anchor on what was sent while the gate blocks, or the target would run off without the arm.
        commanded = arm.decision.command if arm.decision.blocked else self._follower.anchor
        self._inference.submit(Observation(now, instruction, images, arm.state, commanded))
        self._thinking = True

    def _take(self, answer: Answer, now: float) -> Result | None:
        if answer.observation.time < self._started:  # a late answer to an earlier run
            return None
        self._thinking, self._steps, plan = False, self._steps + 1, answer.plan
        result = None
        if isinstance(plan, InvalidChunk):
            self._rejection = f"the policy sent nonsense: {plan}"
            self._arm.stop(self._rejection, Reason.INVALID_COMMAND)
        elif isinstance(plan, Exception):  # as good as silence: the arm rests, and it is asked again
            self._rejection, self._next_look = f"the policy failed: {plan!r}", now + _RETRY
        elif plan.chunk.refusal and not self._moving:
            self._rejection, result = "refused", self._result(Outcome.REFUSED, plan.chunk.refusal)
        else:
            result = self._follow(plan, answer.observation.time, now)
        for listener in self.listeners:
            listener(answer, self._rejection)
        return result

    def _follow(self, plan: Plan, observed: float, now: float) -> Result | None:
        self._heed(plan.chunk.foresight, now)
        self._rejection = self._follower.offer(plan, now)
        # To keep moving, a chunk must last while it is computed and then while the next one is.
        self._slow = 2 * (now - observed) > plan.duration
        self._next_look = observed + plan.chunk.period - self._arm.rig.limits.tick / 2
        if self._rejection:
            return None
        self._moving, self._busy_until = True, now + plan.duration
        return (
            self._result(Outcome.UNVERIFIED, "the policy says that it is done") if plan.chunk.done else None
        )

    def _heed(self, foresight: Foresight | None, now: float) -> None:
        """One alarm for each rise of the risk."""
        if foresight and foresight.warning and not self._alarmed:
            self._alarms.append(Alarm(now - self._started, foresight.risk, foresight.warning))
            for listener in self.alarm_listeners:
                listener(self._alarms[-1])
        if foresight:
            self._alarmed = foresight.warning is not None or (self._alarmed and foresight.risk > _CALM)

    def _result(self, outcome: Outcome, reason: str) -> Result:
        return Result(outcome, reason, self._steps, tuple(self._alarms))
