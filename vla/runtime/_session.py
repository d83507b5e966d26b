"""An operator and a policy share one gated arm."""

import math
import queue
from collections.abc import Callable, Mapping
from contextlib import suppress

from vla.runtime._pilot import AnswerListener, Pilot, await_frames, frame_time
from vla.runtime.handoff import Control, Event, Handoff
from vla.runtime.inference import Answer, Inference
from vla.runtime.monitor import USUAL_SECONDS, ProgressWatch
from vla.runtime.types import Observation
from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Camera, Teleop
from vla_safety.errors import InputError
from vla_safety.types import Command

_PREVIEW = 0.2  # seconds between two


class Session:
    """Call `tick` on the control thread. Other threads may `order`, stop the arm, and read attributes.

    With no `inference` there is no policy to hand over to. With `preview`, the policy is also asked while
    it does not have the arm, so that people can see what it would do.
    """

    def __init__(
        self,
        arm: GatedArm,
        cameras: Mapping[str, Camera],
        inference: Inference | None = None,
        usual_seconds: float = USUAL_SECONDS,
        preview: bool = False,
    ) -> None:
        self.arm, self.cameras, self.inference = arm, cameras, inference
        self.handoff, self.instruction = Handoff(), ""
        self.notice = ""  # why the last order was not carried out
        self.interruptions = 0  # by the operator, also where they switched nothing; an agent must notice each
        self.request: Command | None = None  # of the last tick
        self.listeners: list[Callable[[], None]] = []  # called before each command, once `handoff` is settled
        self.answer_listeners: list[AnswerListener] = [lambda answer, _: setattr(self, "answer", answer)]
        self.teleops: list[Teleop] = []  # the first that is in use wins
        self.answer: Answer | None = None  # the newest, for people to see
        self._usual_seconds, self._next_preview = usual_seconds, -math.inf if preview else math.inf
        self._previewing = False
        self._orders: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._policy: tuple[Pilot, ProgressWatch] | None = None
        self._accepted = False

    @property
    def goal(self) -> Command:
        """Where the arm is being sent: the request, unless there is none or the gate blocks it."""
        decision = self.arm.decision
        return decision.command if self.request is None or decision.blocked else self.request

    def order(self, action: Callable[[], None]) -> None:
        """Have the next tick begin with `action`. An `InputError` from it becomes the notice."""
        self._orders.put(action)

    def tick(self) -> None:
        arm = self.arm
        for _ in range(self._orders.qsize()):
            try:
                self._orders.get()()
            except InputError as error:
                self.notice = str(error)
        if stop := arm.stopped:
            self.switch(Event.STOP, f"{stop.reason.value}: {stop.detail}")
        now = arm.clock.now()
        if request := self._operators_request(now):
            self.switch(Event.DRIVE)
        elif self._policy:
            request = self._policys_request(*self._policy, now)
        if self.inference and self.instruction and not self._policy:
            self._preview(self.inference, now)
        for listener in self.listeners:
            listener()
        self.request = request if self.handoff.driven else None
        arm.tick(self.request, frame_time(self.cameras) if self.request else None)

    def switch(self, event: Event, reason: str = "") -> None:
        """Whatever the policy had planned goes with its pilot, and whatever was asked of a control too."""
        self.interruptions += event in (Event.DRIVE, Event.HOLD, Event.LEAVE)
        before, self.handoff = self.handoff, self.handoff.after(event, reason)
        if self.handoff is before:
            return
        if self._policy:
            self._accepted, self._policy = self._policy[0].accepted, None
        if self.handoff.cause in (Event.FINISH, Event.HOLD):
            self._accepted = False
        if self.handoff.control is not Control.TELEOP:
            for teleop in self.teleops:
                teleop.let_go()

    def instruct(self, instruction: str) -> None:
        if instruction != self.instruction:
            if self._policy:
                self.switch(Event.HOLD, "the instruction has changed")
            self.instruction, self._accepted = instruction, False

    def hand_over(self) -> None:
        if self.inference is None:
            raise InputError("there is no policy for this rig; start again with --bundle")
        if not self.instruction:
            raise InputError("the policy needs an instruction; give one first")
        self.switch(Event.HAND_OVER)
        if self.handoff.control is Control.AUTONOMY and not self._policy:
            arm = self.arm
            pilot = Pilot(arm, self.cameras, self.inference, self.instruction, self.answer_listeners)
            pilot.accepted, self._previewing = self._accepted, False
            self._policy = pilot, ProgressWatch(arm, self._usual_seconds)

    def rearm(self) -> None:
        if self.handoff.control is not Control.STOPPED:
            return
        for teleop in self.teleops:
            teleop.let_go()
        if self._operators_request(self.arm.clock.now()):
            raise InputError("a control is still held; let go of it before you re-arm")
        self.arm.arm()
        await_frames(self.arm, self.cameras)
        self.switch(Event.REARM)

    def _preview(self, inference: Inference, now: float) -> None:
        if self._previewing and (answer := inference.poll(now)):
            self.answer, self._previewing, self._next_preview = answer, False, now + _PREVIEW
        if now >= self._next_preview and not self._previewing:
            with suppress(OSError):  # a lost camera stops the arm as soon as anyone drives
                images = {name: camera.read().image for name, camera in self.cameras.items()}
                inference.submit(Observation(now, self.instruction, images, self.arm.state, self.goal, now))
                self._previewing = True

    def _operators_request(self, now: float) -> Command | None:
        request = None
        for teleop in self.teleops:
            if request:
                teleop.let_go()
            else:
                request = teleop.read(now, self.arm.decision)
        return request

    def _policys_request(self, pilot: Pilot, watch: ProgressWatch, now: float) -> Command | None:
        result, answer = pilot.think(now), self.answer
        if answer and isinstance(answer.plan, InputError) and answer.observation.time >= pilot.started:
            self.switch(Event.ASK, str(answer.plan))
        elif result and pilot.plan:
            if watch.settled(now, pilot.plan.chunk):
                doubt = watch.doubt(pilot.plan.chunk)
                self.switch(Event.ASK if doubt else Event.FINISH, doubt or result.reason)
        elif result:  # a refusal
            self.switch(Event.ASK, result.reason)
        elif pilot.alarms:
            self.switch(Event.ASK, pilot.alarms[0].reason)
        elif trouble := watch.trouble(now):
            self.switch(Event.ASK, trouble)
        request = pilot.follower.advance(now)
        if pilot.plan and (doubt := watch.before_sending(request, pilot.plan.chunk)):
            self.switch(Event.ASK, doubt)
        return request if self._policy else None
