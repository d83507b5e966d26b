"""Act, check, retry: one goal, pursued until the cameras show it or a budget ends."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

import numpy as np

from vla.agent._job_state import JobState
from vla.agent.executor import Executor, Interrupted, Manner
from vla.agent.grounding import ground
from vla.agent.memory import Memory
from vla.agent.planning import Placement, plan
from vla.agent.targets import Aloft, describe, is_at
from vla.language import Goal, Question, Refusal, Timing
from vla.perception.table import Object, Table
from vla.runtime.bounds import Bounds
from vla.runtime.handoff import Event, Handoff
from vla.runtime.loop import STILL_HOLDING
from vla.runtime.result import Outcome
from vla_safety.errors import InputError

_MOVED, _ROLLED = 0.03, 0.003  # metres: in a skill, and while the agent waits for rest
_STILL_LOOKS, _MOST_LOOKS, _BETWEEN_LOOKS = 4, 20, 0.3  # what rocks to and fro can pass for still in two
_SLOWLY = 0.7


@dataclass(frozen=True)
class Budget:
    """What one request may spend. A standing order has it anew each time that it finds work."""

    skills: int = 20  # attempts in all
    seconds: float = 300.0
    tries: int = 3  # at one skill, before the operator is asked

    def __post_init__(self) -> None:
        if not (1 <= self.tries <= 10_000 and 1 <= self.skills <= 10_000 and 0 < self.seconds <= 86_400):
            raise InputError("a budget has 1 to 10,000 skills and tries, and up to 86,400 seconds; change it")


@dataclass(frozen=True)
class Step:
    """One attempt of a job, as it is reported."""

    intent: str
    action: str
    observation: str
    success: bool


class Fault(str, Enum):
    """How an attempt went wrong, by the camera."""

    MISSED = "missed"  # the object is where it was
    DROPPED = "dropped"  # it is somewhere else
    LOST = "lost"  # it is not in sight


class GaveUp(Exception):
    """The job has failed, and why."""


class Job:
    """One request at work. `confirm` asks the operator yes or no. `tell` is given each step as it ends."""

    def __init__(
        self,
        executor: Executor,
        memory: Memory,
        budget: Budget,
        confirm: Callable[[str], bool],
        tell: Callable[[Step], None],
    ) -> None:
        self._executor, self._memory = executor, memory
        self._budget, self._confirm, self._tell = budget, confirm, tell
        self.worked = False  # whether any skill has succeeded

    def once(self, goal: Goal) -> tuple[Outcome, str]:
        executor = self._executor
        self._goal, self._left = goal, self._budget.skills
        self._tries, self._manners = Counter[Placement](), dict[Placement, Manner]()
        self._cleared = set[Object]() if goal.may_clear else None
        first, begun = executor.look_for(goal), False
        executor.deadline = executor.now + self._budget.seconds
        while True:
            left = self._left
            try:
                executor.take()
                if not executor.holding:
                    executor.withdraw(goal.counts)
                elif not executor.held:
                    raise GaveUp(STILL_HOLDING)
                if begun:
                    self._look()
                else:  # only now, since the hand may have hidden something
                    glimpse, first = first, executor.look_for(goal, first)
                    self._state, begun = JobState(goal, glimpse, first, executor.view), True
                return self._pursue()
            except TimeoutError:
                return Outcome.FAILED, f"not done after {self._budget.seconds:g} s"
            except (Interrupted, GaveUp, Refusal) as trouble:
                ending = Outcome.STOPPED if isinstance(trouble, Interrupted) else Outcome.FAILED
                asked = executor.now
                if not (
                    self._left and self._confirm(f"{trouble}. Shall I go on, once you have seen to that?")
                ):
                    return ending, str(trouble)
                self._tries.clear()
                self._left -= self._left == left  # or a yes to every question would go on for ever
                executor.deadline += executor.now - asked

    def wait(self, seconds: float) -> None:
        """Holds still. A stop or a takeover meanwhile ends the request."""
        executor = self._executor
        executor.take()
        executor.deadline = np.inf
        executor.pause(executor.now + seconds)

    def standing(self, goal: Goal, timing: Timing) -> tuple[Outcome, str]:
        """Looks on the clock's beat. One that passes during work is skipped, and work is never cut short."""
        executor, began, rounds, idle = self._executor, self._executor.now, Counter[Outcome](), ""
        end = began + timing.duration
        executor.take()
        while executor.now < end:
            table = executor.look_for(goal)
            try:
                work = plan(ground(goal, table, executor.view), table)
            except Question:
                raise
            except Refusal as why:
                if str(why) != idle:
                    self._tell(Step("keep watch", "look", idle := str(why), False))
                work = []
            if work:
                outcome, reason = self.once(goal)
                if outcome in (Outcome.FAILED, Outcome.STOPPED):
                    return outcome, reason
                rounds[outcome] += 1
            executor.deadline = np.inf
            executor.pause(min(began + timing.period * (1 + (executor.now - began) // timing.period), end))
        seen = rounds[Outcome.SUCCESS] and not rounds[Outcome.UNVERIFIED]
        return (
            Outcome.SUCCESS if seen else Outcome.UNVERIFIED,
            f"its time is up; times that it found work: {rounds.total()}",
        )

    def _pursue(self) -> tuple[Outcome, str]:
        """Plans anew after every skill, so whatever has changed on the table is taken in."""
        state = self._state
        while True:
            failed = [skill.thing for skill in self._tries.elements()]
            if not (skills := state.next_steps(failed)):
                rolling = self._wait_for_rest()
                if not (skills := state.next_steps(failed)):
                    break
            if not self._left:
                raise GaveUp(f"not done after {self._budget.skills} attempts")
            misses = self._manners.get(skills[0], Manner()).attempt
            self._attempt(self._executor.settled(skills, state.table, self._cleared, misses))
        if rolling:
            return Outcome.UNVERIFIED, "; ".join(f"the {thing} has not come to rest" for thing in rolling)
        return state.verdict()

    def _wait_for_rest(self) -> list[Object]:
        """Looks until the goal's objects lie still. Gives those that never do."""
        looks, wanted = deque([self._state.table.bounds], maxlen=_STILL_LOOKS), self._state.stages[-1]
        for _ in range(_MOST_LOOKS):
            self._executor.pause(self._executor.now + _BETWEEN_LOOKS)
            looks.append(self._look().bounds)
            paths = {t: [look[t].place for look in looks] for t in wanted if all(t in at for at in looks)}
            rolling = [thing for thing, path in paths.items() if np.ptp(path, axis=0).max() > _ROLLED]
            if len(looks) == _STILL_LOOKS and not rolling:
                break
        return rolling

    def _attempt(self, skills: Sequence[Placement]) -> None:
        executor, state, skill = self._executor, self._state, skills[0]
        before, unseen = state.table, state.hidden
        manner = self._manners.get(skill) or self._remembered_manner(skill)
        self._left -= 1
        state.moved.add(skill.thing)
        ending = (
            executor.push(skill, before, self._look_for_pushed)
            if skill.pushed
            else executor.attempt(skills, before, manner)
        )
        if not executor.holding:
            executor.withdraw(self._goal.counts)
        elif not (isinstance(skill.target, Aloft) and ending.cause is Event.FINISH):
            self._record(skill, manner, Fault.MISSED, note := f"I still hold something: {ending.reason}")
            raise GaveUp(note)
        source = before.on[skill.thing]
        after = self._look(skill if ending.cause is Event.FINISH else None, uncovered=source)
        fault, note = self._check(skill, before, after, ending)
        self._record(skill, manner, fault, note)
        if source and not fault:
            state.take_in_what_was_hidden(source)
        if fault and not (skill.thing in unseen & state.hidden and state.write_off(skill.thing)):
            self._tries[skill] += 1
            self._manners[skill] = _mended(manner, fault)
            if self._tries[skill] >= self._budget.tries:
                raise GaveUp(f"I cannot {skill} in {self._tries[skill]} tries; {note}")

    def _look(self, finished: Placement | None = None, uncovered: Object | None = None) -> Table:
        seen = self._executor.look_for(self._goal, self._state.table)
        return self._state.see(seen, finished, uncovered)

    def _look_for_pushed(self, thing: Object, foreseen: Bounds) -> Table:
        seen = self._executor.look_for(self._goal, self._state.table)
        return self._state.see(seen.recognising(thing, foreseen))

    def _check(
        self, skill: Placement, before: Table, after: Table, ending: Handoff
    ) -> tuple[Fault | None, str]:
        thing, note = skill.thing, describe(after, skill.thing, skill.target)
        if is_at(after, thing, skill.target):
            return None, note
        note += "" if ending.cause is Event.FINISH else f" (the policy said: {ending.reason})"
        if thing not in after.bounds:
            return Fault.LOST, note
        moved = np.linalg.norm(after.bounds[thing].place - before.bounds[thing].place) > _MOVED
        return Fault.DROPPED if moved and not skill.pushed else Fault.MISSED, note

    def _record(self, skill: Placement, manner: Manner, fault: Fault | None, note: str) -> None:
        try:
            self._memory.note(str(skill), fault and fault.value, note)
        except InputError as error:  # the arm has moved, so the job must still end with its outcome
            note = f"{note} (not remembered: {error})"
        self.worked |= fault is None
        action = "push" if skill.pushed else ", ".join(filter(None, ["pick and place", str(manner)]))
        self._tell(Step(str(skill), action, f"{fault.value}: {note}" if fault else note, fault is None))

    def _remembered_manner(self, skill: Placement) -> Manner:
        """What has mostly gone wrong with such skills lately is guarded against from the first try."""
        faults, manner = Counter[str | None](), Manner()
        with suppress(InputError):  # a memory that has become unreadable is named when the attempt is noted
            faults.update(attempt.fault for attempt in self._memory.recall(str(skill)))
        for fault in Fault:
            manner = _mended(manner, fault) if faults[fault.value] > max(faults.total() / 2, 1) else manner
        return manner


def _mended(manner: Manner, fault: Fault) -> Manner:
    """After a miss it tries another grasp, and from then on, as after any other fault, goes slowly."""
    first_miss = fault is Fault.MISSED and not manner.attempt
    return Manner(manner.pace if first_miss else _SLOWLY, manner.attempt + (fault is Fault.MISSED))
