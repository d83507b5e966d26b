"""Grounding: from a goal's steps to where each of the things that the camera shows is wanted."""

from dataclasses import replace

import numpy as np

from vla.agent.choosing import Chooser, NotSeen, Which, colour_of
from vla.agent.targets import ROUGHER, TOLERANCE, Aloft, Area, Spot, Stage, Target, anchors
from vla.agent.viewpoint import Viewpoint
from vla.language import Goal, Point, Pointed, Question, Refusal, Relation, RequestStep, Things
from vla.perception.table import Object, Table, preposition

Moves = dict[Object, Target]


def ground(goal: Goal, table: Table, view: Viewpoint) -> list[Stage]:
    return Grounding(table, view, goal.points).stages(goal)


class Grounding(Chooser):
    """A `Chooser` that is taken through a goal, step by step."""

    def stages(self, goal: Goal) -> list[Stage]:
        """For each step, all that should hold by then. Earlier work stays, unless this one undoes it."""
        stages, wanted = list[Stage](), Moves()
        for step in goal.steps:
            moves = self._moves(step, self._things(step))
            moves = {thing: self._pushed(thing, at) for thing, at in moves.items()} if step.push else moves
            if held := next(
                (t for t, at in self.on.items() if isinstance(at, Aloft) and t not in moves), None
            ):
                raise Question(f"the {held} would still be in my hand; where should it go first?")
            wanted = {
                thing: at for thing, at in wanted.items() if moves.keys().isdisjoint(anchors(at))
            } | moves
            self.on = {thing: None if at in moves else at for thing, at in self.on.items()} | moves
            self.moved = list(moves)
            stages.append(wanted)
        return stages

    def _things(self, step: RequestStep) -> list[Object]:
        left, chosen = self._left_out(step), list[Object]()
        for things in step.move:
            taken = left.union(chosen if things.amount == "any" else ())
            chosen += self.chosen(things, taken, last=self._already_there(step))
        if dish := next((thing for thing in chosen if thing.is_dish), None):
            raise Refusal(f"I cannot move the {dish}")
        return list(dict.fromkeys(chosen))

    def _left_out(self, step: RequestStep) -> set[Object]:
        """In "the red things except the ball", only a red ball can be meant."""
        named, left = {thing for things in step.move for thing in self.matching(things)}, set[Object]()
        for things in step.but:
            if things.amount != "every" and not any(
                each.answers_to(things.name) for each in self.table.bounds
            ):
                raise NotSeen(f"I see no {things.name}")  # it may be there unrecognised, and would be moved
            found = [thing for thing in self.matching(things) if thing in named]
            if things.rank or (things.amount == "the" and len(found) > things.count):
                found = self.chosen(things, self.table.bounds.keys() - named)
            elif things.amount == "any" and len(found) > things.count:
                raise Which(things, found, self.table)
            left.update(found)
        return left

    def _already_there(self, step: RequestStep) -> list[Object]:
        """Asked to move "a ball", these come last. So does what could be the target."""
        if not isinstance(step.to, Things):
            return [thing for thing, at in self.on.items() if step.to == "table" and at is None]
        targets = self.matching(step.to)
        return [thing for thing, at in self.on.items() if at in targets or thing in targets]

    def _moves(self, step: RequestStep, things: list[Object]) -> Moves:
        alone = things if len(things) == 1 else []  # so it is neither its own target nor its own landmark
        match step.to:
            case "table":
                return dict.fromkeys(things)
            case "own colour":
                return self._sorted(things)
            case "hand":
                return {_only(things): Aloft()}
            case "down":
                return _resting({t: at.over if isinstance(at := self.on[t], Aloft) else None for t in things})
            case "back":
                return {thing: self._origin(thing) for thing in things}
            case "swap":
                return self._swapped(things)
            case Pointed(point):
                return _resting({_only(things): self._pointed_at(point, things)})
            case Relation("over", (below,)):
                return {_only(things): Aloft(self.one(below, things))}
            case Relation(_, ()) as shift:
                return {thing: self._shifted(thing, shift) for thing in things}
            case Relation() as relation:
                area = self.area(relation, alone)
                return {thing: area for thing in things if thing not in area.anchors}
            case named:
                target = self.one(named, alone, near=next(iter(alone), None))
                if step.way == "in" and not target.is_dish:
                    raise Question(f"nothing goes in {named}, which looks solid; do you mean on top of it?")
                return _resting({thing: target for thing in things if thing != target})

    def _pushed(self, thing: Object, target: Target) -> Target:
        if not isinstance(target, Spot | Area) or self.on[thing] is not None:
            raise Refusal(f"I can push the {thing} only along the table; ask me to put it there")
        if isinstance(target, Spot):
            target = replace(target, tolerance=ROUGHER * target.tolerance)
        return replace(target, pushed=True)

    def _sorted(self, things: list[Object]) -> Moves:
        """An object with no bowl or plate of its colour stays where it is."""
        moves, table = Moves(), self.table
        for thing in things:
            dishes = [dish for dish in table.bounds if dish.is_dish and colour_of(dish) == colour_of(thing)]
            if len(dishes) > 1 and table.on[thing] not in dishes:
                raise Question(f"should {thing.colour} things go {' or '.join(map(preposition, dishes))}?")
            moves |= {thing: dishes[0] if len(dishes) == 1 else table.on[thing]} if dishes else {}
        if not moves:
            raise Refusal("I see no object with a bowl or plate of its colour")
        return moves

    def _origin(self, thing: Object) -> Target:
        if thing not in self.moved and self.on[thing] == self.table.on[thing]:
            raise Question(f"I do not know where the {thing} was; say where it should go")
        return self._start_of(thing, "where it was")

    def _swapped(self, things: list[Object]) -> Moves:
        if len(things) != 2:
            raise Question("which two things should change places? Name them")
        moves = Moves()
        for thing, other in (things, things[::-1]):
            now = self.on[other]
            if now == thing or isinstance(now, Aloft):
                raise Refusal(f"the {other} has no place of its own to swap; set it down first")
            moves[thing] = (
                now if now != self.table.on[other] else self._start_of(other, f"where the {other} was")
            )
        if len(set(moves.values())) == 1:
            raise Refusal("those two are in the same place")
        return _resting(moves)

    def _start_of(self, thing: Object, words: str) -> Target:
        x, y = self.table.bounds[thing].place.tolist()
        return self.table.on[thing] or Spot(words, (x, y))

    def _pointed_at(self, point: Point, moved: list[Object]) -> Target:
        return self.table.holder_at(point, moved) or Spot(str(Pointed(point)), point)

    def _shifted(self, thing: Object, shift: Relation) -> Spot:
        now, start = self.on[thing], self.table.bounds[thing].place
        if not isinstance(now, Spot | Aloft) and now != self.table.on[thing]:
            raise Question(f"where the {thing} will be by then is not settled; give a place by another thing")
        assert shift.distance
        start = np.array(now.place) if isinstance(now, Spot) else start
        x, y = (start + shift.distance * np.array(self.view.heading(shift.side))).tolist()
        return Spot(str(shift), (x, y), min(TOLERANCE, shift.distance / 2))


def _only(things: list[Object]) -> Object:
    if len(things) != 1:
        raise Refusal("that takes exactly one thing; name it")
    return things[0]


def _resting(moves: Moves) -> Moves:
    for thing, target in moves.items():
        if isinstance(target, Object) and not thing.can_rest_on(target):
            raise Refusal(f"the {thing} would not stay {preposition(target)}")
    return moves
