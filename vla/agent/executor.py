"""Has a station carry out skills. The agent never commands a joint: it hands over, as an operator does."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vla.agent import _clearing, _pushes, _spots
from vla.agent._in_hand import InHand
from vla.agent._vantage import vantage
from vla.agent.planning import Placement
from vla.agent.targets import ROUGHER, Aloft, Area, Spot, in_words, is_at
from vla.agent.viewpoint import Viewpoint
from vla.language import Goal, Name, Refusal
from vla.perception.table import Eyes, Object, Table
from vla.runtime.access import hand_at, limits_along, limits_at
from vla.runtime.bounds import Bounds, Crowd
from vla.runtime.expert.legs import arc
from vla.runtime.handoff import Control, Event, Handoff
from vla.runtime.monitor import TOUCHED
from vla.runtime.skill import Move, Skill, Sweep
from vla.runtime.world.pushing import Pusher
from vla.runtime.world.strokes import SEQUENCE
from vla.station import Station
from vla_safety.types import Array, Reason

_LIFTED = 0.16  # metres over a full-sized table
_NEAR, _LOW = 0.025, 0.1  # how far aside, and how far up, the tool is still at its place
_SETTLING = 0.3  # seconds
_RESUMPTIONS = 2
_MISSES = 2  # grasps, after which a thing that need not leave the table is pushed
_JAMS, _BUDGED = 2, 0.01  # jammed strokes, after which a thing is left; metres, under which it has not moved
_FALLEN = 0.6  # the share of its height that a thing has, once it has been pushed over


class Interrupted(Exception):
    """A person or the gate has taken the arm."""


@dataclass(frozen=True)
class Manner:
    """How a skill is to be tried: how fast, and after how many misses."""

    pace: float = 1.0
    attempt: int = 0  # how many grasps have missed

    def __str__(self) -> str:
        return ", ".join(["slowly"] * (self.pace < 1) + ["with another grasp"] * bool(self.attempt))


class Executor:
    """The agent's hold on a station: it looks, and turns each placement of a plan into skills and moves."""

    def __init__(
        self, station: Station, eyes: Eyes, takes_skills: bool, pusher: Pusher, cautious: bool = True
    ) -> None:
        self.station, self.rig, self._loop = station, station.rig, station.loop
        self.decisions = self.stops = 0
        self.deadline, self.latest, self.eyes = np.inf, Table(), eyes
        self._camera, self._takes_skills = station.camera(eyes.camera, eyes.rows), takes_skills
        self.view, self._interruptions = Viewpoint.of(self.rig, eyes.camera), -1
        self.held: InHand | None = None  # for as long as the gripper does not let go
        self._looking, self._pusher, self._cautious = threading.Lock(), pusher, cautious
        self._loop.attended = True
        self._loop.listeners.append(self._count)
        self._loop.tick_listeners.append(self._feel)

    @property
    def now(self) -> float:
        return self.station.arm.clock.now()

    @property
    def holding(self) -> bool:
        return self.station.arm.holding

    @cached_property
    def _vantage(self) -> Array:
        return vantage(self.rig, self.eyes.camera)

    def look(self, names: Collection[Name] | None, before: Table = Table()) -> Table:
        """On the caller's thread, so the control loop never waits for it."""
        joints = self.station.measure().joints
        with self._looking:
            table = self.eyes.look(self._camera.read().image, joints, names, before)
        if held := self.held:
            table = held.added_to(table, self.rig.chain.tool_pose(joints)[:3, 3], self.view)
        self.latest = table
        return table

    def look_for(self, goal: Goal, before: Table = Table()) -> Table:
        return self.look(goal.names(), before)

    def rehearse(self, plan: Sequence[Placement], table: Table, may_clear: bool = False) -> list[Skill]:
        """A plan's skills, if all goes well. Raises `Refusal` for one with no room, or out of reach."""
        skills, cleared = [], set[Object]()
        while plan:
            plan = self.settled(plan, table, cleared if may_clear else None)
            skills.append(skill := self.skill_for(plan, table))
            step, *plan = plan
            self._check_access(step, skill, table)
            if not skill.keep:
                support = step.target if isinstance(step.target, Object) else None
                table = table.including(
                    step.thing, skill.thing.set_down(skill.place[:2], skill.place[2]), support
                )
            table = replace(table, held=step.thing if skill.keep else None)
        return skills

    def settled(
        self, plan: Sequence[Placement], table: Table, cleared: set[Object] | None, misses: int = 0
    ) -> Sequence[Placement]:
        """With its first step as it is to be done: by a push, if no grasp will do.

        If something is in the way, the step that moves it aside comes before that, and it joins `cleared`.
        With None for that, or a second time, it raises `InTheWay`.
        """
        step = self._by_push_or_grasp(plan[0], table, misses)
        try:
            skill = self.skill_for(plan := [step, *plan[1:]], table)
            if step.pushed:
                _pushes.stroke_for(self._pusher, self._pusher.unfelt, step.thing, skill, table, self.rig.home)
            elif self._cautious:
                _clearing.check_room(step, skill, table, self.rig)
        except _pushes.InTheWay as trouble:
            if cleared is None or trouble.blocker in cleared:
                raise
            cleared.add(trouble.blocker)
            return [self._by_push_or_grasp(_clearing.aside(trouble, step, table, self.rig), table, 0), *plan]
        return plan

    def _by_push_or_grasp(self, step: Placement, table: Table, misses: int) -> Placement:
        thing, target = step.thing, step.target
        if not isinstance(target, Spot | Area) or table.on.get(thing) or table.held:
            if thing != table.held and table.bounds[thing].height > _pushes.TALLEST:
                raise Refusal(f"the {thing} is too tall for me to lift; I can only push it along the table")
            return step
        resists = misses >= _MISSES or _pushes.cannot_be_grasped(table.bounds[thing], self.rig)
        return replace(step, pushed=target.pushed or resists)

    def _check_access(self, step: Placement, skill: Skill, table: Table) -> None:
        start, target = np.append(skill.thing.place, skill.thing.top), step.target
        if isinstance(target, Object):
            goal, end = f"the {target}", np.append(skill.place[:2], table.bounds[target].top)
        else:
            goal, end = f"its place {in_words(target)}", np.add(skill.place, (0, 0, skill.thing.height))
        for name, top in ((f"the {step.thing}", start), (goal, end)):
            if limits := limits_at(self.rig, top[None]):
                raise Refusal(f"the gate keeps me from {name} ({limits[0].value})")
            if np.linalg.norm(self.rig.chain.tool_pose(hand_at(self.rig, top[None])[0])[:3, 3] - top) > _NEAR:
                raise Refusal(f"{name} is out of my reach; move it closer")
        if Reason.KEEP_OUT in limits_along(self.rig, arc(start, end)):
            raise Refusal(f"the gate keeps me from carrying it to {goal} (keep_out)")

    def take(self) -> None:
        """From now until anyone else touches the arm, it is the agent's. It gets power only now."""
        self.station.power()
        self._interruptions = self._loop.interruptions

    def rest(self) -> None:
        """Waits for the arm to brake, unless someone else is driving it."""
        loop, arm = self._loop, self.station.arm
        if self.station.powered:
            loop.wait(lambda: arm.resting or (loop.handoff.driven and not arm.stopped))

    def attempt(self, plan: Sequence[Placement], table: Table, manner: Manner) -> Handoff:
        """Runs a plan's first placement. However that ends, it notes what is left in the hand."""
        try:
            return self.put(self.skill_for(plan, table, manner))
        finally:
            if self.holding and self._takes_skills:
                self.held = InHand(plan[0].thing, table)

    def push(self, step: Placement, table: Table, look: Callable[[Object, Bounds], Table]) -> Handoff:
        """Stroke by stroke, with a `look` for the thing where each should have left it.

        Raises `Refusal` if it imagines no safe one.
        """
        thing, feel, ending, stuck = step.thing, self._pusher.unfelt, self._loop.handoff, 0
        for _ in range(SEQUENCE):
            try:
                skill, joints = self.skill_for([step], table), self.station.arm.decision.command.joints
                imagined, index, sweep = _pushes.stroke_for(self._pusher, feel, thing, skill, table, joints)
            except Refusal:
                if is_at(table, thing, step.target):
                    break
                raise
            for listener in self._pusher.listeners:
                listener(imagined)
            ending = self._stroke(sweep)
            jammed, table = ending.reason == TOUCHED, look(thing, imagined.foreseen(index))
            if thing not in table.bounds or is_at(table, thing, step.target, 1.0 if jammed else 1 / ROUGHER):
                break
            if (
                skill.thing.height > _pushes.TALLEST
                and table.bounds[thing].height < _FALLEN * skill.thing.height
            ):
                raise Refusal(f"the {thing} has fallen over")
            stuck += jammed and math.dist(table.bounds[thing].place, skill.thing.place) < _BUDGED
            if stuck >= _JAMS:
                raise Refusal(f"the {thing} does not move; it is stuck, or too heavy for me")
            feel = feel if jammed else self._pusher.felt(imagined, index, table.bounds[thing])
        return ending

    def _stroke(self, sweep: Sweep) -> Handoff:
        if (ending := self._run(sweep)).reason == TOUCHED:
            self._run(sweep.retraced(self.station.arm.state.joints))
        self.withdraw()
        return ending

    def put(self, skill: Skill, persist: bool = False) -> Handoff:
        """Runs a skill, and says how the policy ended.

        After a call for help it goes on if it holds the object, if it only touched something, or `persist`.
        An object that has come down on others, just where it was to go, is let go of, as is one in a jam.
        """
        resumed = Counter[bool]()  # with an empty hand, and with a full one
        while True:
            ending = self._run(skill)
            touched = self._takes_skills and ending.reason == TOUCHED  # the expert then tries another way
            if ending.cause is Event.FINISH or not (persist or self.holding or touched):
                return ending
            sent = self.station.arm.decision.command  # it may be pressing on something
            tool, scale = self.rig.chain.tool_pose(sent.joints), self.rig.robot.tabletop.scale
            heaped = self.holding and not skill.keep and self._is_at(skill.place)
            snagged = ending.reason == TOUCHED and self._may_hold_a_rim(skill)
            tool[2, 3] = max(tool[2, 3], self.rig.config.table_height + scale * _LIFTED)
            lifted = self.rig.joints_for(tool[None], sent.joints, rounds=20)[0]
            self._move(lifted, 1.0 if heaped or snagged else sent.gripper)
            if heaped:
                return replace(ending, cause=Event.FINISH)
            resumed[self.holding] += 1
            if snagged or resumed[self.holding] > _RESUMPTIONS:
                return ending

    def _may_hold_a_rim(self, skill: Skill) -> bool:
        """A stiff arm that lifted with a dish's rim between its fingers would be stopped for overload."""
        in_a_dish = any(
            at.gap_to(skill.thing.place) < 0 and at.top > skill.thing.centre[2] for at in skill.others
        )
        return self.holding and in_a_dish and not self.rig.has_play and self._is_at(skill.thing.centre)

    def _is_at(self, place: Array) -> bool:
        """A hand with a fixed finger holds its load to one side of the tool."""
        tabletop = self.rig.robot.tabletop
        x, y, above = self.rig.chain.tool_pose(self.station.arm.state.joints)[:3, 3] - place
        return bool(np.hypot(x, y) < _NEAR + (tabletop.fixed_finger or 0.0) and above < tabletop.scale * _LOW)

    def skill_for(self, plan: Sequence[Placement], table: Table, manner: Manner = Manner()) -> Skill:
        """The first of a plan's placements, with a place that leaves room for the later ones."""
        thing, target, later = plan[0].thing, plan[0].target, [each.target for each in plan[1:]]
        if plan[0].pushed and isinstance(target, Spot | Area):
            place = np.append(_pushes.place_for(thing, target, table, self.rig), self.rig.config.table_height)
        elif isinstance(target, Object) or self._takes_skills:
            place = _spots.choose(thing, target, table, later, self.rig)
        else:
            raise Refusal(f"this policy cannot {plan[0]}; leave out --bundle")
        return Skill(
            words=str(plan[0]),
            thing=table.bounds[thing],
            place=place,
            others=Crowd(bounds for each, bounds in table.bounds.items() if each != thing),
            pace=manner.pace,
            attempt=manner.attempt,
            in_hand=thing == table.held,
            keep=isinstance(target, Aloft),
        )

    def withdraw(self, fully: bool = False) -> None:
        """Goes home, or `fully` out of the camera's way, and lets things come to rest."""
        self._move(self._vantage if fully else self.rig.home)
        self.pause(self.now + _SETTLING)

    def pause(self, until: float) -> None:
        self._await(lambda: self.now >= until)

    def _move(self, joints: Array, gripper: float = 1.0) -> None:
        """After a touch the hand still presses, unless its joints have play and it has flinched."""
        presses = self._loop.handoff.reason == TOUCHED and not self.rig.has_play
        self._run(Move(joints, gripper, backs_off=presses))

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

    def _feel(self) -> None:
        self.held = self.held if self.held and self.holding else None

    def _count(self, *_: object) -> None:
        self.decisions += 1
