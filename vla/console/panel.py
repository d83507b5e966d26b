"""Where people meet the control loop: one of them has the seat, and any of them may stop the arm."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from vla.console._controls import MOVE_THIS, Button
from vla.runtime.handoff import Control, Event, Handoff
from vla.runtime.loop import ControlLoop
from vla.runtime.preprocess import instruction_words
from vla_drivers.jog import Jog, PoseTour
from vla_drivers.lens import projection
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import pose

if TYPE_CHECKING:
    from vla.agent.plans import Point
    from vla.console._jobs import JobProgress, Jobs
    from vla.console._recorder import RecordingControls
    from vla_drivers.so101.leader import Leader

SILENCE = 1.0  # seconds without a word, after which the operator counts as gone
_AT_HOME = 0.1  # radians


class Panel:
    """The operator's controls. Any thread may work them. All but a stop act as the next tick begins."""

    def __init__(self, loop: ControlLoop, leader: "Leader | None" = None) -> None:
        self.loop, self.leader = loop, leader
        self.seat: object | None = None
        self.is_away = False  # whether the page that has the seat is hidden, so that another may take it
        self.outdated: Handoff | None = None  # one whose reason is of an earlier table or instruction
        self.recorder: RecordingControls | None = None
        self.jobs: Jobs | None = None
        self.is_job = False  # whether the instruction is for the agent
        self.new_scene: Callable[[], None] | None = None  # only a simulator has one
        self._jog, self._errand, self._turn = Jog(loop.arm.rig), PoseTour(), view_to_base(loop.arm.rig)
        self._heard: float | None = None
        self._placed = not loop.arm.rig.is_real  # a real arm is found wherever it was left, often folded
        loop.attended = True
        loop.teleops += [self._jog, *filter(None, [leader]), self._errand]
        loop.tick_listeners.append(self._watch)

    @property
    def has_policy(self) -> bool:
        return self.loop.inference is not None or self.jobs is not None

    @property
    def is_moving(self) -> bool:
        """Whether the arm moves, or may at any moment with no word from the operator."""
        is_automatic = self.loop.handoff.control is Control.AUTONOMY or bool(self.jobs and self.jobs.running)
        return is_automatic or not self.loop.arm.resting

    @property
    def is_placed(self) -> bool:
        """Whether the arm is home, or has been driven or handed over since it got power."""
        rig, joints = self.loop.arm.rig, self.loop.arm.state.joints
        return self._placed or bool(np.abs(joints - rig.nearest(rig.home, joints)).max() <= _AT_HOME)

    def sit(self, who: object) -> None:
        """Take the seat if it is free. `hear` or `steer` must then be called every `SILENCE`."""

        def take() -> None:
            if self.seat is None or self.is_away:
                self.seat, self._heard, self.is_away = who, self._now(), False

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

        def note() -> None:
            self._heard, self.is_away = now, False

        self._order(who, note)

    def lose(self, who: object, why: str) -> None:
        """The operator can no longer see the arm."""
        self._order(who, lambda: self._lose(why))

    def read(self, text: str, points: "Sequence[Point]" = ()) -> bool:
        """Whether an instruction is a job. Raises `InputError` for one that nothing could take.

        It reads the memory's file, so it is not for the control thread.
        """
        if points and not (self.jobs and self.jobs.takes_points):
            raise InputError("this policy takes no pointing; say it in words")
        with suppress(InputError):
            if self.jobs and (self.jobs.takes(text) or points):
                return True
        instruction_words(text)
        return False

    def instruct(self, who: object, text: str) -> None:
        self._order(who, self._instructing(text, ()))

    def press(
        self, who: object, button: Button, text: str | None = None, points: "Sequence[Point]" = ()
    ) -> None:
        """`text` is the instruction that the operator has in view. If it is not taken, nor is the press."""
        if button is Button.STOP:
            self._stop()
            return self.loop.order(self._stop)  # again in its turn, lest an earlier re-arm undo it
        instruct = None if text is None else self._instructing(text, points)

        def act() -> None:
            if instruct:
                instruct()
            self._carry_out(button, points)

        self._order(who, act)

    def look(self) -> None:
        """Keeps what the agent sees current. It can take seconds, so it is for a worker thread."""
        if self.jobs and self.jobs.sight.refresh():
            self.loop.order(self._outdate)

    def refuse(self, who: object, why: str) -> None:
        self._order(who, lambda: setattr(self.loop, "notice", why))

    def _order(self, who: object, action: Callable[[], None]) -> None:
        self.loop.order(lambda: action() if who is self.seat else None)

    def _instructing(self, text: str, points: "Sequence[Point]") -> Callable[[], None]:
        """An instruction that cannot be taken clears the one before, lest that be run by mistake."""
        sentence, is_job, rejection = " ".join(text.split()), False, None
        try:
            is_job = self.read(text, points)
        except InputError as error:
            sentence, rejection = "", error

        def change() -> None:
            self.loop.notice = ""
            if sentence != self.loop.instruction:
                self._change_to(sentence)
            self.is_job = is_job
            if rejection:
                raise rejection

        return change

    def _change_to(self, sentence: str) -> None:
        loop = self.loop
        if self.jobs and self.jobs.running:
            raise InputError("a job is running; press Hold, and end it first")
        if self.recorder and self.recorder.state == "recording":
            raise InputError("an attempt has one instruction; keep or discard this one first")
        self._outdate()
        if loop.handoff.control is Control.WAITING:
            loop.switch(Event.HOLD, "the instruction has changed")
        loop.instruct(sentence)

    def _outdate(self) -> None:
        """A result belongs to its run, and goes when the table or the instruction changes."""
        if self.loop.handoff.control is Control.IDLE or (self.jobs and self.jobs.has_run):
            self.outdated = self.loop.handoff
        if self.jobs:
            self.jobs.forget()

    def _stop(self) -> None:
        self.loop.arm.stop("the emergency stop was pressed")

    def _carry_out(self, button: Button, points: "Sequence[Point]") -> None:
        loop, arm = self.loop, self.loop.arm
        if button is Button.AWAY:
            self.is_away = True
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
        elif button is Button.HAND_OVER:
            self._hand_over(points)
        elif button in (Button.OPEN, Button.CLOSE):
            self._jog.grip(float(button is Button.OPEN))
        elif button is Button.CLUTCH:
            self._clutch()
        elif button is Button.NEW_SCENE:
            self._lay_out_anew()
        elif button is Button.HOLD:
            loop.switch(Event.HOLD)
            self._end_attempt("Hold was pressed")
        else:
            loop.switch(Event.HOLD)
            self._errand.go(arm.way_to(getattr(arm.rig.robot, button.value)))

    def _hand_over(self, points: "Sequence[Point]") -> None:
        if self.jobs and (self.is_job or self.jobs.running):
            return self.jobs.start(self.loop.instruction, points, self._after_job)
        if not self.is_placed:
            raise InputError("the arm is not where tasks start; press Home first, or drive it there")
        self._placed = True
        self._outdate()
        self.loop.hand_over()

    def _after_job(self, job: "JobProgress") -> None:
        """Words that point mean nothing later: not to the next press, and not as an episode's label."""
        if self.loop.instruction != MOVE_THIS:
            return
        self.loop.instruct("")
        self.is_job = False
        if self.recorder and job.steps:
            self.recorder.rename(", then ".join(dict.fromkeys(row.words for row in job.steps)))

    def _lay_out_anew(self) -> None:
        if self.new_scene is None:
            raise InputError("only a simulated table can be laid out anew; move the things by hand")
        if self.recorder and self.recorder.begun:
            raise InputError(
                "a new scene would put a jump in the recording; save or discard the attempt first"
            )
        self.loop.switch(Event.HOLD)
        self.new_scene()
        self._outdate()

    def _end_attempt(self, why: str) -> None:
        if self.recorder:
            self.recorder.end(why)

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
        if self.loop.handoff.control is Control.TELEOP and self.loop.request:
            self._placed = True
            self._outdate()
        if self._heard is not None and self._now() - self._heard > SILENCE:
            self._lose("the operator's connection is lost")

    def _lose(self, reason: str) -> None:
        self._jog.hold(np.zeros(6), self._now())
        self.loop.switch(Event.LEAVE, reason)
        self._end_attempt(reason)

    def _now(self) -> float:
        return self.loop.arm.clock.now()


def view_to_base(rig: Rig) -> np.ndarray:
    """(6, 6), so that "left" is to the left in the first fixed camera's picture."""
    fixed = [camera for camera in rig.config.cameras.values() if camera.link is None]
    right = projection(fixed[0])[0] if fixed else (0.0, -1.0)
    turn = pose((0, 0, 0), (0, 0, np.arctan2(right[1], right[0]) + np.pi / 2))[:3, :3]
    return np.kron(np.eye(2), turn) * (1, 1, 1, 1, -1, 1)
