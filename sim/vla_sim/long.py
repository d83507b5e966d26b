"""The suite `long`: a request of three to five skills, what it should lead to, and a mishap on the way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from vla_sim.disturbance import Disturbance, Disturber, draw_disturbance
from vla_sim.grammar import pick
from vla_sim.referee import STILL_FOR
from vla_sim.scene import draw_things
from vla_sim.supports import Supports, as_it_stands, supports
from vla_sim.things import Task, Thing
from vla_sim.world import World

TIME_LIMIT = 120.0
_FEWEST, _MOST, _DISH_HOLDS = 3, 5, 3
_MISHAPS = ("slip", "object", "undone")


@dataclass(frozen=True)
class LongTask:
    """A request of several skills, with the goal that it was written from."""

    things: tuple[Thing, ...]
    start: Supports  # of the objects that do not begin on the table
    request: str
    goal: Supports
    mishap: str | None = None
    during: int = 0  # which skill, from 0

    @property
    def skills(self) -> int:
        """One for each object out of place, and one for each that lies on a block that is needed."""
        moved = {thing for thing, support in self.goal.items() if self.start.get(thing) != support}
        needed = moved | {self.goal[thing] for thing in moved}
        in_the_way = {t for t, below in self.start.items() if below and not below.is_dish and below in needed}
        return len(moved | in_the_way)


def draw_long(rng: Generator) -> LongTask:
    while True:
        things = draw_things(rng)
        start, clauses, goal = _draw_start(things, rng), list[str](), dict[Thing, Thing | None]()
        for _ in range(rng.integers(1, 4)):
            text, moves = _draw_clause(things, start, rng)
            bases = {*moves.values(), *goal.values()}
            if moves and not (moves.keys() & goal.keys() or bases & {*moves, *goal}):
                clauses, goal = [*clauses, text], goal | moves
        request = pick((", then ", ", and then ", ". Then ", "; after that, "), rng).join(clauses)
        task = LongTask(tuple(things), start, request, goal, pick(_MISHAPS, rng), int(rng.integers(_FEWEST)))
        loads = Counter(filter(None, ({**start, **goal}).values()))
        fits = all(count <= _DISH_HOLDS and not start.get(support) for support, count in loads.items())
        if fits and _FEWEST <= task.skills <= _MOST:
            return task


def _draw_start(things: Sequence[Thing], rng: Generator) -> dict[Thing, Thing | None]:
    start: dict[Thing, Thing | None] = {}
    for _ in range(rng.integers(3)):
        task = Task(pick(things, rng), pick(things, rng))
        if task.possible and not {task.object, task.target} & {*start, *start.values()}:
            start[task.object] = task.target
    return start


def _draw_clause(
    things: Sequence[Thing], start: Supports, rng: Generator
) -> tuple[str, dict[Thing, Thing | None]]:
    objects, dishes = ([thing for thing in things if thing.is_dish == kind] for kind in (False, True))
    one, dish, other, kind = pick(objects, rng), pick(dishes, rng), pick(objects, rng), rng.integers(7)
    into = f"{'in' if dish.shape == 'bowl' else 'on'} the {dish}"
    if kind == 0:
        words = pick((f"every {one.shape}", f"all the {one.shape}s"), rng)
        return f"put {words} {into}", {thing: dish for thing in objects if thing.shape == one.shape}
    if kind == 1:
        return f"put all the {one.colour} things {into}", {t: dish for t in objects if t.colour == one.colour}
    if kind == 2:
        return f"put everything except the {one} {into}", {thing: dish for thing in objects if thing != one}
    if kind == 3:
        return f"stack the {one} on the {other}", {one: other} if Task(one, other).possible else {}
    if kind == 4:
        return f"take the {one} off the {start.get(one)}", {one: None} if start.get(one) else {}
    if kind == 5 and len({each.colour for each in dishes}) == len(dishes):
        return "sort by colour", {t: each for t in objects for each in dishes if each.colour == t.colour}
    return f"move the {one} to the {dish}", {one: dish}


def achieved(task: LongTask, world: World) -> bool:
    """The goal's objects are in place, let go of and still, and nothing else has gone in or on anything."""
    on, before = supports(world), {thing: world.place_of(thing) for thing in world.bodies}
    arranged = not misplaced(task, world) and task.goal.items() <= on.items()
    world.sleep_until(world.now() + STILL_FOR)
    return arranged and all(np.linalg.norm(world.place_of(t) - before[t]) < 0.005 for t in task.goal)


def misplaced(task: LongTask, world: World) -> bool:
    """Whether any object lies in or on something where it neither began nor is wanted."""
    return any(on not in (None, task.start.get(t), task.goal.get(t)) for t, on in supports(world).items())


class Mishap:
    """What goes wrong in a long task.

    Call `watch` every tick. During one skill its object slips or is moved; or after it, that is undone.
    """

    def __init__(self, world: World, task: LongTask, rng: Generator) -> None:
        self._world, self._task, self._rng = world, task, rng
        self._handled: list[Thing] = []  # in the order that the hand came to them
        self._disturber: Disturber | None = None
        self._undone = False

    @property
    def happened(self) -> bool:
        return self._undone or (self._disturber is not None and self._disturber.acted_at is not None)

    def watch(self) -> None:
        if self._disturber:
            self._disturber.watch()
        if self.happened or self._task.mishap is None:
            return
        world, task = self._world, self._task
        tool = world.link_pose("tool")[:3, 3] / world.setting.scale
        gaps = {t: np.linalg.norm(tool - world.place_of(t)) for t in world.bodies if not t.is_dish}
        nearest = min(gaps, key=gaps.__getitem__)
        if gaps[nearest] < 0.08 and world.measure()[1] > 0.9 and nearest not in self._handled:
            self._handled.append(nearest)
            if task.mishap != "undone" and len(self._handled) > task.during:
                moved = self._moved(nearest) if task.mishap == "object" else None
                self._disturber = Disturber(
                    world, Task(nearest, nearest), moved or Disturbance("slip", self._rng.random())
                )
        if task.mishap == "undone" and len(self._handled) > min(task.during, 1) and tool[2] > 0.2:
            self._undo()

    def _undo(self) -> None:
        world, on = self._world, supports(self._world)
        placed = [t for t, to in self._task.goal.items() if to and on.get(t) == to != self._task.start.get(t)]
        if placed and (moved := self._moved(placed[0])):
            self._undone = True
            Disturber(world, Task(placed[0], placed[0]), moved).act()

    def _moved(self, thing: Thing) -> Disturbance | None:
        world = self._world
        drawn = draw_disturbance("object", as_it_stands(world), Task(thing, thing), self._rng, world.setting)
        return drawn and replace(drawn, when=0.0)
