"""Where people meet the control loop: one of them has the seat, and any of them may stop the arm."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from vla.console._controls import Button
from vla.runtime.handoff import Control, Event
from vla.runtime.loop import ControlLoop
from vla.runtime.preprocess import instruction_words
from vla_drivers.jog import Errand, Jog
from vla_drivers.lens import projection
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import pose

if TYPE_CHECKING:
    from vla.console._jobs import Jobs
    from vla.console._recorder import Recorder
    from vla_drivers.so101.leader import Leader

SILENCE = 1.0  # seconds without a word, after which the operator counts as gone
_AT_HOME = 0.1  # radians


class Panel:
    """The operator's controls. Any thread may work them. All but a stop act as the next tick begins."""

    def __init__(self, loop: ControlLoop, leader: "Leader | None" = None) -> None:
        self.loop, self.leader = loop, leader
        self.seat: object | None = None
        self.recorder: Recorder | None = None
        self.jobs: Jobs | None = None
        self.is_job = False  # whether the instruction is for the agent
        self.new_scene: Callable[[], None] | None = None  # only a simulator has one
        self._jog, self._errand, self._turn = Jog(loop.arm.rig), Errand(), _view_to_base(loop.arm.rig)
        self._heard: float | None = None
        self._placed = not loop.arm.rig.is_real  # a real arm is found wherever it was left, often folded
        loop.attended = True
        loop.teleops += [self._jog, *filter(None, [leader]), self._errand]
        loop.tick_listeners.append(self._watch)

    def sit(self, who: object) -> None:
        """Take the seat if it is free. `hear` or `steer` must then be called every `SILENCE`."""

        def take() -> None:
            if self.seat is None:
                self.seat, self._heard = who, self._now()

        self.loop.order(take)

    def leave(self, who: object) -> None:
        def give_up() -> None:
            self.seat = self._heard = None
            self._lose("the operator has left")

        self._order(who, give_up)

    def steer(self, who: object, axes: Sequence[float]) -> None:
        """Six numbers from -1 to 1, in the order of `AXES`."""
        now = self._now()
        self.hear(who)
        self._order(who, lambda: self._jog.hold(self._turn @ axes, now))

    def hear(self, who: object) -> None:
        """A sign that the operator's controls still reach the arm."""
        now = self._now()
        self._order(who, lambda: setattr(self, "_heard", now))

    def instruct(self, who: object, text: str) -> None:
        try:  # here, since it reads the memory's file
            is_job = self.jobs is not None and self.jobs.takes(text)
        except InputError:
            is_job = False
        sentence = " ".join(text.split())

        def change() -> None:
            self.loop.notice = ""
            if not is_job:
                instruction_words(text)
            if self.jobs and self.jobs.running:
                raise InputError("a job is running; press Hold, and end it first")
            if self.recorder and self.recorder.state == "recording":
                raise InputError("an attempt has one instruction; keep or discard this one first")
            if self.loop.handoff.control is Control.WAITING and sentence != self.loop.instruction:
                self.loop.switch(Event.HOLD, "the instruction has changed")
            self.loop.instruct(sentence)
            self.is_job = is_job

        self._order(who, change)

    def press(self, who: object, button: Button) -> None:
        if button is Button.STOP:
            self._stop()
            self.loop.order(self._stop)  # again in its turn, lest an earlier re-arm undo it
        else:
            self._order(who, lambda: self._carry_out(button))

    def refuse(self, who: object, why: str) -> None:
        self._order(who, lambda: setattr(self.loop, "notice", why))

    def _order(self, who: object, action: Callable[[], None]) -> None:
        self.loop.order(lambda: action() if who is self.seat else None)

    def _stop(self) -> None:
        self.loop.arm.stop("the emergency stop was pressed")

    def _carry_out(self, button: Button) -> None:
        loop, arm = self.loop, self.loop.arm
        if button is Button.AWAY:
            return self._lose("the operator's page is hidden")
        loop.notice = ""
        if button in (Button.RECORD, Button.SUCCESS, Button.KEEP, Button.DISCARD):
            self._record(button)
        elif button in (Button.YES, Button.NO):
            if self.jobs:
                self.jobs.answer(button is Button.YES)
        elif button is Button.REARM:
            loop.rearm()
        elif loop.handoff.control is Control.STOPPED:
            raise InputError("the arm is stopped; re-arm it first")
        elif button is Button.HAND_OVER and self.jobs and (self.is_job or self.jobs.running):
            self.jobs.start(loop.instruction)
        elif button is Button.HAND_OVER:
            self._check_placed()
            loop.hand_over()
        elif button in (Button.OPEN, Button.CLOSE):
            self._jog.grip(float(button is Button.OPEN))
        elif button is Button.CLUTCH:
            self._clutch()
        else:
            loop.switch(Event.HOLD)
            if button is Button.NEW_SCENE and self.new_scene:
                self.new_scene()
            elif button in (Button.HOME, Button.PARK):
                self._errand.go(arm.way_to(getattr(arm.rig.robot, button.value)))

    def _check_placed(self) -> None:
        rig, joints = self.loop.arm.rig, self.loop.arm.state.joints
        if not self._placed and np.abs(joints - rig.nearest(rig.home, joints)).max() > _AT_HOME:
            raise InputError("the arm is not where tasks start; press Home first, or drive it there")
        self._placed = True

    def _record(self, button: Button) -> None:
        if self.recorder is None:
            raise InputError("there is no dataset to record into; start again with --record FOLDER")
        if button is Button.RECORD:
            return self.recorder.start()
        self.recorder.discard() if button is Button.DISCARD else self.recorder.keep(button is Button.SUCCESS)
        self.loop.switch(Event.HOLD)

    def _clutch(self) -> None:
        if self.leader is None:
            raise InputError("there is no leader arm; start again with --leader")
        if self.leader.engaged:
            self.leader.let_go()
        else:
            self.leader.engage(self.loop.arm.decision.command)

    def _watch(self) -> None:
        self._placed |= self.loop.handoff.control is Control.TELEOP
        if self._heard is not None and self._now() - self._heard > SILENCE:
            self._lose("the operator's connection is lost")

    def _lose(self, reason: str) -> None:
        self._jog.hold(np.zeros(6), self._now())
        self.loop.switch(Event.LEAVE, reason)

    def _now(self) -> float:
        return self.loop.arm.clock.now()


def _view_to_base(rig: Rig) -> np.ndarray:
    """(6, 6), so that "left" is to the left in the first fixed camera's picture."""
    fixed = [camera for camera in rig.config.cameras.values() if camera.link is None]
    right = projection(fixed[0])[0] if fixed else (0.0, -1.0)
    turn = pose((0, 0, 0), (0, 0, np.arctan2(right[1], right[0]) + np.pi / 2))[:3, :3]
    return np.kron(np.eye(2), turn) * (1, 1, 1, 1, -1, 1)
