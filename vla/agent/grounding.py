"""Grounding: from the names in a goal to the things that the camera shows."""

from collections.abc import Collection

from vla.language import Goal, Question, Refusal, Step, Things
from vla.perception.table import Arrangement, Object, Table, preposition


class NotSeen(Refusal):
    """Something that was named is not on the table."""


def ground(goal: Goal, table: Table) -> list[Arrangement]:
    """For each step, all that should hold by then. Earlier steps' work stays, unless this one undoes it."""
    stages, wanted, on = list[Arrangement](), dict[Object, Object | None](), dict(table.on)
    for step in goal.steps:
        left = _left_out(step, table, on)
        chosen: list[Object] = []
        for things in step.move:
            taken = left.union(chosen if things.amount == "any" else ())
            chosen += _chosen(things, table, on, taken, _already_there(step, table, on))
        moves = _destinations(step, list(dict.fromkeys(chosen)), table, on)
        wanted = {thing: support for thing, support in wanted.items() if support not in moves} | moves
        on = {thing: None if support in moves else support for thing, support in on.items()} | moves
        stages.append(wanted)
    return stages


def _matching(things: Things, table: Table, on: Arrangement) -> list[Object]:
    found = [thing for thing in table.bounds if thing.answers_to(things.name)]
    if things.unlike:
        found = [thing for thing in found if _colour(thing) != things.unlike]
    if things.at is None:
        return found
    supports = [None] if things.at == "table" else _chosen(things.at, table, on, set())
    return [thing for thing in found if on.get(thing) in supports]


def _colour(thing: Object) -> str:
    if thing.colour is None:
        raise Question(f"I cannot tell the colour of the {thing}; which things do you mean?")
    return thing.colour


def _left_out(step: Step, table: Table, on: Arrangement) -> set[Object]:
    """In "the red things except the ball", only a red ball can be meant."""
    named, left = {thing for things in step.move for thing in _matching(things, table, on)}, set[Object]()
    for things in step.but:
        if things.amount != "every" and not any(thing.answers_to(things.name) for thing in table.bounds):
            raise NotSeen(f"I see no {things.name}")  # it may be there unrecognised, and would be moved
        found = [thing for thing in _matching(things, table, on) if thing in named]
        if things.amount != "every" and len(found) > things.count:
            raise _which(things, found, table)
        left.update(found)
    return left


def _already_there(step: Step, table: Table, on: Arrangement) -> list[Object]:
    """Asked to move "a ball", these come last. So does what could be the target."""
    if not isinstance(step.to, Things):
        return [thing for thing in on if step.to == "table" and on[thing] is None]
    targets = _matching(step.to, table, on)
    return [thing for thing in on if on[thing] in targets or thing in targets]


def _chosen(
    things: Things, table: Table, on: Arrangement, left: Collection[Object], last: Collection[Object] = ()
) -> list[Object]:
    found = [thing for thing in _matching(things, table, on) if thing not in left]
    if things.amount == "every" and (things.at or _matching(things, table, on)):
        return found
    if len(found) < things.count:
        raise NotSeen(f"I see only {len(found)} of {things}" if found else f"I see no {things.kind}")
    if len(found) > things.count and things.amount == "the":
        raise _which(things, found, table)
    return sorted(found, key=last.__contains__)[: things.count]


def _which(things: Things, found: list[Object], table: Table) -> Question:
    """Look-alikes are told apart by place."""
    alike = len(set(map(str, found))) < len(found)
    places = (" at x {:.2f} m, y {:.2f} m".format(*table.bounds[thing].place) * alike for thing in found)
    choices = (f"the {thing}{place}" for thing, place in zip(found, places, strict=True))
    return Question(f"which {things.kind} do you mean: {' or '.join(choices)}?")


def _destinations(
    step: Step, things: list[Object], table: Table, on: Arrangement
) -> dict[Object, Object | None]:
    if dish := next((thing for thing in things if thing.is_dish), None):
        raise Refusal(f"I cannot move the {dish}")
    if step.to == "table":
        return dict.fromkeys(things)
    if step.to == "own colour":
        return _sorted(things, table)
    if step.to.several:
        raise Question(f"which {step.to.name} should it go to?")
    (target,) = _chosen(step.to, table, on, set(things) if len(things) == 1 else set())
    moves: dict[Object, Object | None] = {thing: target for thing in things if thing != target}
    if step.way == "in" and not target.is_dish:
        raise Question(f"nothing goes in {step.to}, which looks solid; do you mean on top of it?")
    for thing in moves:
        if not thing.can_rest_on(target):
            raise Refusal(f"the {thing} would not stay {preposition(target)}")
    return moves


def _sorted(things: list[Object], table: Table) -> dict[Object, Object | None]:
    """An object with no bowl or plate of its colour stays where it is."""
    moves: dict[Object, Object | None] = {}
    for thing in things:
        dishes = [dish for dish in table.bounds if dish.is_dish and _colour(dish) == _colour(thing)]
        if len(dishes) > 1 and table.on[thing] not in dishes:
            raise Question(f"should {thing.colour} things go {' or '.join(map(preposition, dishes))}?")
        moves |= {thing: dishes[0] if len(dishes) == 1 else table.on[thing]} if dishes else {}
    if not moves:
        raise Refusal("I see no object with a bowl or plate of its colour")
    return moves
