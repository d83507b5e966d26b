"""What a job believes: the table at its start and now, and the stages of its goal that are left."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from vla.agent.grounding import ground
from vla.agent.planning import Placement, plan
from vla.agent.targets import Stage, describe
from vla.agent.viewpoint import Viewpoint
from vla.language import Goal, Refusal
from vla.perception.table import Object, Table
from vla.runtime.bounds import Bounds
from vla.runtime.result import Outcome
from vla.runtime.world.clearance import TALL, in_words

_SURELY_TALL, _SAME_PLACE = 0.16, 0.04  # metres


class JobState:
    """A goal, grounded on the table as it was at first, as later looks bear that out or correct it.

    `glimpse` is the look from before the hand withdrew, and `seen` the one from after.
    """

    def __init__(self, goal: Goal, glimpse: Table, seen: Table, view: Viewpoint) -> None:
        self._goal, self._view, self.table = goal, view, glimpse
        self._start = self._believe(seen)
        self.stages: Sequence[Stage] = ground(goal, self._start, view)
        self._written_off: list[Object] = []
        self.moved = set[Object]()  # on purpose

    def next_steps(self, failed: Sequence[Object]) -> Sequence[Placement]:
        while len(self.stages) > 1 and not plan(self.stages[:1], self.table):
            self.stages = self.stages[1:]
        return plan(self.stages, self.table, failed)

    def see(self, seen: Table, finished: Placement | None = None, uncovered: Object | None = None) -> Table:
        known = {*self.table.bounds, *self._start.bounds}
        return self._believe(seen.without_strangers(known, but_in=uncovered), finished)

    def _believe(self, seen: Table, finished: Placement | None = None) -> Table:
        """What is out of sight, as under others in a bowl, is taken to be where it was left, in doubt."""
        last = self.table
        on = {t: under for t, under in last.on.items() if t not in (*seen.bounds, last.held) and under}
        if finished and isinstance(finished.target, Object) and finished.thing not in seen.bounds:
            on[finished.thing] = finished.target
        on = {thing: support for thing, support in on.items() if support in seen.bounds}
        below = {thing: seen.bounds[support] for thing, support in on.items()}
        hidden = {t: last.bounds[t].set_down(under.place, under.bottom) for t, under in below.items()}
        self.hidden = frozenset(hidden)  # those of `table` that the last look did not show
        self.table = replace(
            seen, bounds={**seen.bounds, **hidden}, on={**seen.on, **on}, doubtful=seen.doubtful | self.hidden
        )
        return self.table

    def take_in_what_was_hidden(self, source: Object) -> None:
        """What comes to light where an object was taken from has been there all along, and counts so."""
        now, maybe_misread = self.table, any(self.table.on[t] == source for t in self.table.doubtful)
        if not maybe_misread and (found := [t for t in self._come_to_light() if now.on[t] == source]):
            self._start, self.stages = self._had_it_seen(found)

    def write_off(self, thing: Object) -> bool:
        """Gives up on a hidden thing that could not be fetched: a heap can look like one more than it is.

        False if the request names that very thing, or would without it mean another.
        """
        start, source = self._start.without({thing}), self.table.on[thing]
        rest = [{t: at for t, at in stage.items() if t != thing} for stage in self.stages]
        if self._grounded_on(start) != rest or source is None or self._start.on.get(thing) != source:
            return False
        self._written_off.append(thing)
        self._start, self.table, self.stages = start, self.table.without({thing}), rest
        self.take_in_what_was_hidden(source)
        return True

    def verdict(self) -> tuple[Outcome, str]:
        """For when there is nothing left to do, and all lies still."""
        table = self.table
        seen = {thing: describe(table, thing, target) for thing, target in self.stages[-1].items()}
        unclear = [words for thing, words in seen.items() if thing in table.doubtful]
        unclear += [f"I cannot find the {t} that I seemed to see" for t in self._written_off if t not in seen]
        unclear += [f"{table.describe(thing)}, which was not asked for" for thing in self._strayed()]
        unclear += [f"{in_words(at)} may have fallen over" for at in self._fallen()]
        if not unclear and (found := self._come_to_light()):
            meant = self._had_it_seen(found)[1][-1]
            unclear = [table.describe(thing) for thing in found if thing in meant]
        if unclear:
            return Outcome.UNVERIFIED, "; ".join(unclear)
        return Outcome.SUCCESS, "; ".join(seen.values()) or "there was nothing to move"

    def _strayed(self) -> list[Object]:
        """What has clearly gone into a dish unasked, as when the hand took a neighbour for its object."""
        start, now = self._start, self.table
        planned = {thing for stage in self.stages for thing in stage}
        return [
            thing
            for thing, on in now.on.items()
            if on and on.is_dish and on in start.bounds and thing not in planned
            if start.shows(thing, None)
            and now.shows(thing, on)
            and start.bounds[on].gap_to(start.bounds[thing].place) > 0
        ]

    def _fallen(self) -> list[Bounds]:
        """The tall bystanders of the first look, in whose place nothing tall is seen now."""
        tall = [at.place for at in self.table.bounds.values() if at.height > TALL]
        return [
            at
            for thing, at in self._start.bounds.items()
            if at.height > _SURELY_TALL and thing not in self.moved
            if all(at.gap_to(place) > _SAME_PLACE for place in tall)
        ]

    def _come_to_light(self) -> list[Object]:
        """What now lies where something was taken from, and was not seen at first, or not clearly."""
        start, planned = self._start, {thing for stage in self.stages for thing in stage}
        sources = {start.on.get(thing) for thing in planned} - {None}
        return [
            thing
            for thing, on in self.table.on.items()
            if on in sources
            and thing not in planned
            and (thing not in start.bounds or (thing in start.doubtful and start.on[thing] != on))
        ]

    def _had_it_seen(self, things: Sequence[Object]) -> tuple[Table, Sequence[Stage]]:
        """The first look with those things as they are now, and the stages that the goal then has left."""
        start = self._start
        for thing in things:
            start = start.including(thing, self.table.bounds[thing], self.table.on[thing])
        start = replace(start, doubtful=start.doubtful.difference(things))
        return start, self._grounded_on(start) or self.stages  # "the ball" still means the one in sight

    def _grounded_on(self, start: Table) -> list[Stage] | None:
        with suppress(Refusal):
            return ground(self._goal, start, self._view)[-len(self.stages) :]
        return None
