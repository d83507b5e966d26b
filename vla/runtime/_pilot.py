"""The policy at work on one instruction, a tick at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from vla.runtime.follower import Follower, InvalidChunk, Plan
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


def frame_time(cameras: Mapping[str, Camera]) -> float | None:
    """When the stalest camera last gave a frame."""
    return min((camera.newest_time() for camera in cameras.values()), default=None)


def await_frames(arm: GatedArm, cameras: Mapping[str, Camera]) -> None:
    """Arming can hold up the cameras' threads. The arm stands still while they catch up."""
    end = arm.clock.now() + _CATCH_UP
    while (newest := frame_time(cameras)) is not None and arm.clock.now() < end and not arm.stopped:
        if arm.clock.now() - newest < arm.rig.limits.camera_timeout / 2:
            return
        arm.tick(None)


class Pilot:
    """It runs nothing that was observed before it was made, so dropping one drops its chunks."""

    def __init__(
        self,
        arm: GatedArm,
        cameras: Mapping[str, Camera],
        inference: Inference,
        instruction: str,
        listeners: Sequence[AnswerListener] = (),
    ) -> None:
        self.started = self._next_look = self._busy_until = arm.clock.now()
        self.follower = Follower(arm.decision.command, self.started, arm.rig)
        self.alarms: list[Alarm] = []
        self.plan: Plan | None = None  # the one being followed
        self.accepted = False  # once it has begun, it goes on while the hand hides the object
        self._arm, self._cameras, self._inference = arm, cameras, inference
        self._instruction, self._listeners = instruction, listeners
        self._steps, self._thinking, self._slow, self._alarmed = 0, False, False, False
        self._rejection: str | None = None  # of the last answer

    def think(self, now: float) -> Result | None:
        """Look if it is time to, and take up any answer. A result means that the policy has ended."""
        if self._wants_to_look(now):
            self._look(now)
        answer = self._inference.poll(now)
        if answer and (result := self._take(answer, now)):
            return result
        timeout = self._arm.rig.config.limits.policy_timeout
        if now - self._busy_until > timeout:
            silence = f"no usable chunk for {timeout:g} s"
            self._arm.stop("; ".join(filter(None, [silence, self._rejection])), Reason.POLICY_TIMEOUT)
        return None

    def result(self, outcome: Outcome, reason: str) -> Result:
        return Result(outcome, reason, self._steps, tuple(self.alarms))

    def _wants_to_look(self, now: float) -> bool:
        if self._thinking or now < self._next_look:
            return False
        return not self._slow or (self.follower.finished and self._arm.resting)

    def _look(self, now: float) -> None:
        arm = self._arm
        try:
            images = {name: camera.read().image for name, camera in self._cameras.items()}
        except OSError as error:
            arm.stop(f"cannot read a camera: {error}", Reason.CAMERA_TIMEOUT)
            return
        # Anchor on what was sent while the gate blocks, or the target would run off without the arm.
        commanded = arm.decision.command if arm.decision.blocked else self.follower.anchor
        self._inference.submit(
            Observation(now, self._instruction, images, arm.state, commanded, self.started)
        )
        self._thinking = True

    def _take(self, answer: Answer, now: float) -> Result | None:
        if answer.observation.time < self.started:  # a late answer to an earlier pilot
            return None
        self._thinking, self._steps, plan = False, self._steps + 1, answer.plan
        result = None
        if isinstance(plan, InvalidChunk):
            self._rejection = f"the policy sent nonsense: {plan}"
            self._arm.stop(self._rejection, Reason.INVALID_COMMAND)
        elif isinstance(plan, Exception):  # as good as silence: the arm rests, and it is asked again
            self._rejection, self._next_look = f"the policy failed: {plan!r}", now + _RETRY
        elif plan.chunk.refusal and not self.accepted:
            self._rejection, result = "refused", self.result(Outcome.REFUSED, plan.chunk.refusal)
        else:
            result = self._follow(plan, answer.observation.time, now)
        for listener in self._listeners:
            listener(answer, self._rejection)
        return result

    def _follow(self, plan: Plan, observed: float, now: float) -> Result | None:
        self._heed(plan.chunk.foresight, now)
        self._rejection = self.follower.offer(plan, now)
        # To keep moving, a chunk must last while it is computed and then while the next one is.
        self._slow = 2 * (now - observed) > plan.duration
        self._next_look = observed + plan.chunk.period - self._arm.rig.limits.tick / 2
        if self._rejection:
            return None
        self.accepted, self.plan, self._busy_until = True, plan, now + plan.duration
        return self.result(Outcome.UNVERIFIED, "the policy says that it is done") if plan.chunk.done else None

    def _heed(self, foresight: Foresight | None, now: float) -> None:
        """One alarm for each rise of the risk."""
        if foresight and foresight.warning and not self._alarmed:
            self.alarms.append(Alarm(now - self.started, foresight.risk, foresight.warning))
        if foresight:
            self._alarmed = foresight.warning is not None or (self._alarmed and foresight.risk > _CALM)
