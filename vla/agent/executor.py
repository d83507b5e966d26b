"""Has a session carry out skills. The agent never commands a joint: it hands over, as an operator does."""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vla.agent._skills import ABOVE, Asked, Skills
from vla.agent.goal import Refusal
from vla.agent.planning import Skill
from vla.agent.spot import Spot
from vla.perception.view import Eyes, View
from vla.runtime._session import Session
from vla.runtime.handoff import Control, Event, Handoff
from vla.runtime.monitor import is_holding
from vla_configs.solids import Solid
from vla_drivers.finger_room import opening_for, roomy_heading
from vla_safety.poses import pose
from vla_safety.types import Array

# Returns once the condition holds. Meanwhile the session ticks: here, or on another thread.
Wait = Callable[[Callable[[], bool]], None]

_TRAVEL = "move clear of the table"
_LIFTED = 0.16  # metres over a full-sized table
_SETTLING = 0.3  # seconds
_RESUMPTIONS = 2


class Interrupted(Exception):
    """A person or the gate has taken the arm, or time is up."""


@dataclass(frozen=True)
class Manner:
    pace: float = 1.0
    from_above: bool = False  # start over the object, where the camera on the hand sees it

    def __str__(self) -> str:
        return ", ".join(["slowly"] * (self.pace < 1) + ["from straight above"] * self.from_above)


class Executor:
    """`wake` powers an arm that has no power yet."""

    def __init__(
        self, session: Session, skills: Skills, eyes: Eyes, wait: Wait, wake: Callable[[], None] | None = None
    ) -> None:
        self.session, self.rig, self.decisions = session, session.arm.rig, 0
        self.deadline, self.awake, self.latest = np.inf, wake is None, View({}, {})
        self._skills, self._eyes, self._wait, self._wake = skills, eyes, wait, wake
        self.halted: str | None = None
        self._interruptions, self._widest = -1, 1.0
        session.answer_listeners.append(self._count)

    @property
    def now(self) -> float:
        return self.session.arm.clock.now()

    @property
    def holding(self) -> bool:
        return is_holding(self.session.arm)

    def look(self, known: Collection[Solid] = ()) -> View:
        self.latest = self._eyes.look(self.session.cameras[self._eyes.camera].read().image, known)
        return self.latest

    def stop(self, why: str) -> None:
        """From any thread. It outlasts the first arming, which would clear it."""
        self.halted = None if self.awake else why
        self.session.arm.stop(why)

    def rest(self) -> None:
        """Waits for the arm to brake, unless someone else is driving it."""
        session, arm, ordered = self.session, self.session.arm, threading.Event()
        if self.awake:
            session.order(ordered.set)  # after those that end the last skill
            self._wait(lambda: ordered.is_set() or arm.stopped is not None)
            self._wait(lambda: arm.resting or (session.handoff.driven and not arm.stopped))

    def take(self) -> None:
        """From now until anyone else touches the arm, it is the agent's."""
        if self._wake and not self.awake:
            self._wake()
            self.awake = True
        if halted := self.halted:
            self.stop(halted)
        self._interruptions = self.session.interruptions

    def put(self, skills: Sequence[Skill], view: View, manner: Manner, persist: bool = False) -> Handoff:
        """Runs the first of a plan's skills, and says how the policy ended.

        After a call for help it goes on if it holds the object, or `persist`.
        An object that has come down on others, just where it was to go, is let go of.
        """
        skill, spot, tabletop = skills[0], self.spot_for(skills, view), self.rig.robot.tabletop
        sentence = spot.sentence(skill.thing) if spot else str(skill)
        in_dish = bool((source := view.on[skill.thing]) and source.is_dish)
        self._widest = opening_for(skill.thing, view.places, tabletop)
        asked = Asked(spot=spot, pace=manner.pace, widest=self._widest, pointed_out=in_dish)
        if (heading := roomy_heading(skill.thing, view.places, tabletop)) or manner.from_above or in_dish:
            above = pose(np.append(tabletop.scale * view.places[skill.thing], 0), (np.pi, 0, heading))
            self._run(_TRAVEL, Asked(self._raised(above, ABOVE, self.rig.home)))
        for _ in range(1 + _RESUMPTIONS):
            ending = self._run(sentence, asked)
            if ending.cause is Event.FINISH or not (persist or self.holding):
                break
            sent = self.session.arm.decision.command  # it may be pressing on something
            tool = self.rig.chain.tool_pose(sent.joints)
            heaped = spot and spot.high and self.holding and spot.is_under(tool[:3, 3], self.rig)
            self._run(
                _TRAVEL, Asked(self._raised(tool, _LIFTED, sent.joints), 1.0 if heaped else sent.gripper)
            )
            if heaped:
                return replace(ending, cause=Event.FINISH)
        return ending

    def withdraw(self) -> None:
        """Go home, out of the camera's way, and let things come to rest."""
        self._run(_TRAVEL, Asked(self.rig.home, widest=self._widest))
        self.pause(self.now + _SETTLING)

    def pause(self, until: float) -> None:
        self._await(lambda: self.now >= until)

    def spot_for(self, skills: Sequence[Skill], view: View) -> Spot | None:
        """With none, the policy is told the target's name, and goes to its middle."""
        (skill, *later), dots = skills, self._skills.follows_dots
        thing, target = skill.thing, skill.target
        if target:
            shared = target in (*view.on.values(), *(each.target for each in later))
            aside = dots and target.is_dish and (shared or not skill.topples)
            return Spot.in_dish(thing, target, view.places) if aside else None
        if not dots:
            raise Refusal(
                f"this policy has not learnt to set the {thing} down on the table; see `make skills`"
            )
        return Spot.on_table(thing, view.places, self.rig.robot.tabletop)

    def _raised(self, tool: Array, height: float, near: Array) -> Array:
        """The joints that hold the tool so, at this height over a full-sized table."""
        tool[2, 3] = self.rig.config.table_height + self.rig.robot.tabletop.scale * height
        return self.rig.joints_for(tool[None], near, rounds=20)[0]

    def _run(self, sentence: str, asked: Asked) -> Handoff:
        session, skills, begun = self.session, self._skills, threading.Event()

        def begin() -> None:
            if not self._lost:  # on the control thread, so that a takeover cannot slip in between
                skills.asked = asked
                session.instruct(sentence)
                session.hand_over()
            begun.set()

        session.order(begin)
        try:
            self._await(lambda: begun.is_set() and session.handoff.control is not Control.AUTONOMY)
        finally:
            session.order(self._put_down)
        return session.handoff

    def _put_down(self) -> None:
        """Leaves the session as it was found: with no pilot of ours, and the plain policy."""
        if (
            self.session.handoff.control is Control.AUTONOMY
            and self._interruptions == self.session.interruptions
        ):
            self.session.switch(Event.HOLD, "the job has ended")
        self._skills.asked = None

    @property
    def _lost(self) -> bool:
        return self.session.interruptions != self._interruptions or self.session.arm.stopped is not None

    def _await(self, condition: Callable[[], bool]) -> None:
        self._wait(lambda: condition() or self._lost or self.now >= self.deadline)
        if stop := self.session.arm.stopped:
            raise Interrupted(f"{stop.reason.value}: {stop.detail}")
        if self._lost:
            raise Interrupted("the operator has taken the arm, or left it")
        if self.now >= self.deadline:
            raise TimeoutError

    def _count(self, *_: object) -> None:
        self.decisions += 1
