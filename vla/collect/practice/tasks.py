"""A task that the robot sets itself, one attempt at it, and the reward that its own senses give."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from vla.agent.executor import Executor, Interrupted
from vla.agent.planning import Placement
from vla.agent.targets import Spot, describe, is_at
from vla.language import Name, Refusal
from vla.perception.table import Object, Table
from vla.runtime.skill import Skill
from vla.runtime.style import Style
from vla.station import Station
from vla_drivers.rig import Rig

NAMES = (Name("bowl"),)  # to look for: only by its name is a bowl known to be deep

_IN_A_DISH, _DRAWS = 0.5, 40  # the share of tasks, where there is an empty one; tries at drawing a task
_GRASPABLE = 0.95  # of the gripper's opening
_FAR, _ROOM, _ASTRAY = 0.1, 0.04, 0.05  # metres on a full-sized table: a way; round a spot; a miss
_UNMOVED, _ALIKE = 0.015, 1.7  # metres between two looks; and the most that a size may seem to change by
_LONGEST = 180.0  # seconds for one attempt, even on a first run's slow pace


@dataclass(frozen=True)
class PracticeTask:
    """One pick and place, and the look that it was planned on."""

    placement: Placement
    table: Table
    skill: Skill


@dataclass(frozen=True)
class Appraisal:
    """How an attempt went, by the camera, the gripper and the gate alone."""

    success: bool
    seen: str  # the same, in words
    nearness: float = 0.0  # 1 if the thing lies just where it was to go, and 0 from 5 cm off
    lifted: bool = False
    grasps: int = 0
    seconds: float = 0.0
    stopped: bool = False

    @property
    def reward(self) -> float:
        """Success outweighs the rest, which tells apart attempts that all succeed, or all fail."""
        gained = self.success + 0.5 * self.nearness + 0.25 * self.lifted
        return (
            gained
            - 0.15 * min(max(self.grasps - 1, 0), 3)
            - 0.5 * self.stopped
            - 0.005 * min(self.seconds, 30)
        )


def draw_task(executor: Executor, rng: Generator, spots: bool) -> PracticeTask | None:
    """Looks, and picks a thing to go into an empty dish or, with `spots`, to a free spot on the table."""
    executor.take()
    with _in_time(executor):
        executor.withdraw()
    table, rig = executor.look((*NAMES, Name())), executor.rig
    things = [thing for thing in table.on if _is_free(thing, table, rig)]
    things = [thing for thing in things if table.on[thing] is None] or things
    dishes = [each for each in table.bounds if each.is_dish and each not in table.on.values()]
    for _ in range(_DRAWS if things and (dishes or spots) else 0):
        thing = things[rng.integers(len(things))]
        to_dish = dishes and (not spots or rng.random() < _IN_A_DISH)
        if target := dishes[rng.integers(len(dishes))] if to_dish else _free_spot(thing, table, rig, rng):
            with suppress(Refusal):
                return planned(executor, Placement(thing, target), table)
    return None


def planned(executor: Executor, placement: Placement, table: Table) -> PracticeTask:
    """Raises `Refusal` if there is no room, or it is out of reach."""
    if placement.thing not in table.bounds or not (
        isinstance(placement.target, Spot) or placement.target in table.bounds
    ):
        raise Refusal(f"I do not see what it takes to {placement}")
    return PracticeTask(placement, table, executor.rehearse([placement], table)[0])


def way_back(task: PracticeTask) -> Placement:
    """What undoes it."""
    thing = task.placement.thing
    x, y = task.table.bounds[thing].place.tolist()
    return Placement(thing, task.table.on[thing] or Spot("back", (x, y)))


def attempt(executor: Executor, task: PracticeTask, style: Style | None) -> Appraisal:
    """One try, with no retry by the agent. The arm then goes home, and the camera looks."""
    thing, target = task.placement.thing, task.placement.target
    executor.take()
    with _feeling(executor.station) as felt:
        began = executor.now
        try:
            with _in_time(executor):
                executor.put(replace(task.skill, style=style))
                seconds = executor.now - began
                if executor.holding:
                    return Appraisal(False, "I still hold something", 0.0, felt.lifted, felt.grasps, seconds)
                executor.withdraw()
        except Interrupted as why:
            return Appraisal(
                False, str(why), 0.0, felt.lifted, felt.grasps, executor.now - began, stopped=True
            )
    after, nearness = executor.look(NAMES, task.table), 0.0
    start = task.skill.thing
    has_left = thing not in after.bounds or start.gap_to(after.bounds[thing].place) > _UNMOVED
    carried = felt.lifted or bool(felt.grasps and has_left)  # not every gripper can feel what it holds
    executor.latest = after = with_arrival(task, after) if carried else after
    if carried and thing in after.bounds:
        miss = float(np.linalg.norm(after.bounds[thing].place - task.skill.place[:2]))
        nearness = max(1 - miss / (_ASTRAY * executor.rig.robot.tabletop.scale), 0.0)
    success = carried and is_at(after, thing, target) and thing not in after.doubtful
    return Appraisal(success, describe(after, thing, target), nearness, felt.lifted, felt.grasps, seconds)


def with_arrival(task: PracticeTask, after: Table) -> Table:
    """Of all that is newly seen somewhere, the carried thing is the one of its size nearest to its goal.

    Practice has no name to know it by, and a detector's stray box could otherwise take its identity.
    """
    thing, before = task.placement.thing, task.table.bounds
    others = [at.place for each, at in before.items() if each != thing and not each.is_dish]
    arrivals = {
        each: float(np.linalg.norm(at.place - task.skill.place[:2]))
        for each, at in after.bounds.items()
        if not each.is_dish
        and 1 / _ALIKE < at.radii[1] / before[thing].radii[1] < _ALIKE
        and all(np.linalg.norm(at.place - place) > _UNMOVED for place in others)
    }
    found = min(arrivals, key=arrivals.__getitem__, default=thing)
    if found == thing or not isinstance(found.identity, int):  # a built-in solid is known by its looks
        return after
    table = after.without({thing, found}).including(thing, after.bounds[found], after.on[found])
    return replace(table, doubtful=table.doubtful | ({thing} if found in after.doubtful else set()))


def _is_free(thing: Object, table: Table, rig: Rig) -> bool:
    """What overlaps another may be only a part of it."""
    own = table.bounds[thing]
    narrow = 2 * own.radii[0] < _GRASPABLE * rig.robot.tabletop.opening
    alone = all(table.bounds[each].gap_to(own.place) > own.radii[0] / 2 for each in table.on if each != thing)
    return bool(narrow and alone and thing not in (*table.doubtful, *table.on.values()))


def _free_spot(thing: Object, table: Table, rig: Rig, rng: Generator) -> Spot | None:
    tabletop, own = rig.robot.tabletop, table.bounds[thing]
    spots = rng.uniform(*tabletop.area, (50, 2))
    room = np.min([each.gap_to(spots) for each in table.bounds.values()], axis=0) - own.radii[1]
    far = np.linalg.norm(spots - own.place, axis=1) > _FAR * tabletop.scale
    for x, y in spots[tabletop.holds(spots) & far & (room > _ROOM * tabletop.scale)][:1].round(3).tolist():
        return Spot(f"at x {x:g}, y {y:g}", (x, y))
    return None


@dataclass
class _Felt:
    closed: bool = False
    grasps: int = 0
    lifted: bool = False


@contextmanager
def _feeling(station: Station) -> Iterator[_Felt]:
    felt, arm, loop = _Felt(), station.arm, station.loop

    def feel() -> None:
        closed = arm.decision.command.gripper < 0.5
        felt.grasps += closed and not felt.closed
        felt.closed, felt.lifted = closed, felt.lifted or bool(arm.carrying)

    loop.call(lambda: loop.tick_listeners.append(feel))
    try:
        yield felt
    finally:
        loop.call(lambda: loop.tick_listeners.remove(feel))


@contextmanager
def _in_time(executor: Executor) -> Iterator[None]:
    executor.deadline = executor.now + _LONGEST
    try:
        yield
    except TimeoutError:
        raise Interrupted(f"not done after {_LONGEST:g} s") from None
