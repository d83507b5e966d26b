"""Grounding: from the names in a goal to the things that the camera shows."""

from collections.abc import Collection

from vla.language import Goal, Question, Refusal, Step, Things
from vla.perception.view import Arrangement, View, preposition
from vla_configs.solids import Solid


def ground(goal: Goal, view: View) -> list[Arrangement]:
    """For each step, all that should hold by then. Earlier steps' work stays, unless this one undoes it."""
    stages, wanted, on = list[Arrangement](), dict[Solid, Solid | None](), dict(view.on)
    for step in goal.steps:
        step.check_built_in()
        left = _left_out(step, view, on)
        chosen: list[Solid] = []
        for things in step.move:
            taken = left.union(chosen if things.amount == "any" else ())
            chosen += _chosen(things, view, on, taken, _already_there(step, view, on))
        moves = _destinations(step, list(dict.fromkeys(chosen)), view, on)
        wanted = {thing: support for thing, support in wanted.items() if support not in moves} | moves
        on = {thing: None if support in moves else support for thing, support in on.items()} | moves
        stages.append(wanted)
    return stages


def _matching(things: Things, view: View, on: Arrangement) -> list[Solid]:
    found = [thing for thing in view.places if things.name.fits(thing) and thing.colour != things.unlike]
    if things.at is None:
        return found
    supports = [None] if things.at == "table" else _chosen(things.at, view, on, set())
    return [thing for thing in found if on.get(thing) in supports]


def _left_out(step: Step, view: View, on: Arrangement) -> set[Solid]:
    """In "the red things except the ball", only a red ball can be meant."""
    named, left = {thing for things in step.move for thing in _matching(things, view, on)}, set[Solid]()
    for things in step.but:
        found = [thing for thing in _matching(things, view, on) if thing in named]
        if things.amount != "every" and len(found) > things.count:
            raise _which(things, found)
        left.update(found)
    return left


def _already_there(step: Step, view: View, on: Arrangement) -> list[Solid]:
    """Asked to move "a ball", these come last. So does what could be the target."""
    if not isinstance(step.to, Things):
        return [thing for thing in on if step.to == "table" and on[thing] is None]
    targets = _matching(step.to, view, on)
    return [thing for thing in on if on[thing] in targets or thing in targets]


def _chosen(
    things: Things, view: View, on: Arrangement, left: Collection[Solid], last: Collection[Solid] = ()
) -> list[Solid]:
    found = [thing for thing in _matching(things, view, on) if thing not in left]
    if things.amount == "every" and (things.at or _matching(things, view, on)):
        return found
    if len(found) < things.count:
        raise Refusal(f"I see only {len(found)} of {things}" if found else f"I see no {things.kind}")
    if len(found) > things.count and things.amount == "the":
        raise _which(things, found)
    return sorted(found, key=last.__contains__)[: things.count]


def _which(things: Things, found: list[Solid]) -> Question:
    return Question(f"which {things.kind} do you mean: {' or '.join(f'the {thing}' for thing in found)}?")


def _destinations(step: Step, things: list[Solid], view: View, on: Arrangement) -> dict[Solid, Solid | None]:
    if dish := next((thing for thing in things if thing.is_dish), None):
        raise Refusal(f"I cannot move the {dish}")
    if step.to == "table":
        return dict.fromkeys(things)
    if step.to == "own colour":
        return _sorted(things, view)
    if step.to.several:
        raise Question(f"which {step.to.name} should it go to?")
    (target,) = _chosen(step.to, view, on, set(things) if len(things) == 1 else set())
    moves: dict[Solid, Solid | None] = {thing: target for thing in things if thing != target}
    for thing in moves:
        if not thing.can_rest_on(target):
            raise Refusal(f"the {thing} would not stay {preposition(target)}")
    return moves


def _sorted(things: list[Solid], view: View) -> dict[Solid, Solid | None]:
    """An object with no bowl or plate of its colour stays where it is."""
    moves: dict[Solid, Solid | None] = {}
    for thing in things:
        dishes = [dish for dish in view.places if dish.is_dish and dish.colour == thing.colour]
        if len(dishes) > 1 and view.on[thing] not in dishes:
            raise Question(f"should {thing.colour} things go {' or '.join(map(preposition, dishes))}?")
        moves |= {thing: dishes[0] if len(dishes) == 1 else view.on[thing]} if dishes else {}
    if not moves:
        raise Refusal("I see no object with a bowl or plate of its colour")
    return moves
