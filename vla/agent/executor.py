"""Has a station carry out skills. The agent never commands a joint: it hands over, as an operator does."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vla.agent import spot as spots
from vla.agent._skills import ABOVE
from vla.agent.planning import Placement
from vla.language import Refusal
from vla.perception.view import Eyes, View
from vla.runtime.handoff import Control, Event, Handoff
from vla.runtime.skill import Move, Skill, Spot
from vla.station import Station
from vla_configs.solids import Solid
from vla_drivers.finger_room import opening_for, roomy_heading
from vla_safety.poses import pose
from vla_safety.types import Array, Reason

_LIFTED = 0.16  # metres over a full-sized table
_SETTLING = 0.3  # seconds
_RESUMPTIONS = 2


class Interrupted(Exception):
    """A person or the gate has taken the arm."""


@dataclass(frozen=True)
class Manner:
    pace: float = 1.0
    from_above: bool = False  # start over the object, where the camera on the hand sees it

    def __str__(self) -> str:
        return ", ".join(["slowly"] * (self.pace < 1) + ["from straight above"] * self.from_above)


class Executor:
    """The agent's hold on a station: it looks, and turns each placement of a plan into skills and moves."""

    def __init__(self, station: Station, eyes: Eyes, follows_dots: bool) -> None:
        self.station, self.rig, self._loop = station, station.rig, station.loop
        self.decisions = self.stops = 0
        self.deadline, self.latest = np.inf, View({}, {})
        self._eyes, self._follows_dots = eyes, follows_dots
        self._interruptions, self._opening = -1, 1.0
        self._loop.attended = True
        self._loop.listeners.append(self._count)

    @property
    def now(self) -> float:
        return self.station.arm.clock.now()

    @property
    def holding(self) -> bool:
        return self.station.arm.holding

    def look(self, known: Collection[Solid] = ()) -> View:
        self.latest = self._eyes.look(self.station.cameras[self._eyes.camera].read().image, known)
        return self.latest

    def check_access(self, things: Collection[Solid], view: View) -> None:
        """Raises `Refusal` if a keep-out zone or the workspace would keep the hand from one of `things`."""
        gate = self.rig.gate()
        for thing in things:
            joints = self._raised(self._over(thing, view), thing.height, self.rig.home)
            if limits := {Reason.KEEP_OUT, Reason.WORKSPACE}.intersection(gate.obstacles(joints[None])):
                raise Refusal(f"the gate keeps me from the {thing} ({min(limits).value})")

    def take(self) -> None:
        """From now until anyone else touches the arm, it is the agent's. It gets power only now."""
        self.station.power()
        self._interruptions = self._loop.interruptions

    def rest(self) -> None:
        """Waits for the arm to brake, unless someone else is driving it."""
        loop, arm = self._loop, self.station.arm
        if self.station.powered:
            loop.wait(lambda: arm.resting or (loop.handoff.driven and not arm.stopped))

    def put(self, plan: Sequence[Placement], view: View, manner: Manner, persist: bool = False) -> Handoff:
        """Runs the first of a plan's placements, and says how the policy ended.

        After a call for help it goes on if it holds the object, or `persist`.
        An object that has come down on others, just where it was to go, is let go of.
        """
        thing, target, tabletop = plan[0].thing, self.target_for(plan, view), self.rig.robot.tabletop
        in_dish = bool((source := view.on[thing]) and source.is_dish)
        self._opening = opening_for(thing, view.places, tabletop)
        if (heading := roomy_heading(thing, view.places, tabletop)) or manner.from_above or in_dish:
            self._run(Move(self._raised(self._over(thing, view, heading), ABOVE, self.rig.home)))
        for _ in range(1 + _RESUMPTIONS):
            ending = self._run(Skill(thing, target, self._opening, manner.pace, pointed_out=in_dish))
            if ending.cause is Event.FINISH or not (persist or self.holding):
                break
            sent = self.station.arm.decision.command  # it may be pressing on something
            tool = self.rig.chain.tool_pose(sent.joints)
            heaped = self.holding and spots.may_drop(tool[:3, 3], target, self.rig)
            self._run(Move(self._raised(tool, _LIFTED, sent.joints), 1.0 if heaped else sent.gripper))
            if heaped:
                return replace(ending, cause=Event.FINISH)
        return ending

    def withdraw(self) -> None:
        """Go home, out of the camera's way, and let things come to rest."""
        self._run(Move(self.rig.home, opening=self._opening))
        self.pause(self.now + _SETTLING)

    def pause(self, until: float) -> None:
        self._await(lambda: self.now >= until)

    def target_for(self, plan: Sequence[Placement], view: View) -> Solid | Spot:
        """Told a thing and not a spot, the policy goes to its middle."""
        first, *later = plan
        thing, target, dots = first.thing, first.target, self._follows_dots
        if target:
            shared = target in (*view.on.values(), *(each.target for each in later))
            aside = dots and target.is_dish and (shared or not first.topples)
            return spots.in_dish(thing, target, view.places) if aside else target
        if not dots:
            raise Refusal(
                f"this policy has not learnt to set the {thing} down on the table; see `make skills`"
            )
        return spots.on_table(thing, view.places, self.rig.robot.tabletop)

    def _over(self, thing: Solid, view: View, heading: float = 0.0) -> Array:
        return pose(np.append(self.rig.robot.tabletop.scale * view.places[thing], 0), (np.pi, 0, heading))

    def _raised(self, tool: Array, height: float, near: Array) -> Array:
        """The joints that hold the tool so, at this height over a full-sized table."""
        tool[2, 3] = self.rig.config.table_height + self.rig.robot.tabletop.scale * height
        return self.rig.joints_for(tool[None], near, rounds=20)[0]

    def _run(self, skill: Skill | Move) -> Handoff:
        loop = self._loop
        loop.call(lambda: None if self._lost else loop.hand_over(skill))  # no takeover can slip in between
        try:
            self._await(lambda: loop.handoff.control is not Control.AUTONOMY)
        finally:
            loop.call(self._end_skill)
        return loop.handoff

    def _end_skill(self) -> None:
        loop = self._loop
        if loop.handoff.control is Control.AUTONOMY and self._interruptions == loop.interruptions:
            loop.switch(Event.HOLD, "the job has ended")

    @property
    def _lost(self) -> bool:
        return self._loop.interruptions != self._interruptions or self.station.stopped is not None

    def _await(self, condition: Callable[[], bool]) -> None:
        self._loop.wait(lambda: condition() or self._lost or self.now >= self.deadline)
        if stop := self.station.stopped:
            self.stops += 1
            raise Interrupted(str(stop))
        if self._lost:
            raise Interrupted("the operator has taken the arm, or left it")
        if self.now >= self.deadline:
            raise TimeoutError

    def _count(self, *_: object) -> None:
        self.decisions += 1
