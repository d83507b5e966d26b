"""A goal says what should go where. It is all that a request can become, whoever reads it."""

from typing import Literal

from pydantic import Field

from vla.perception.view import Arrangement, View, preposition
from vla_configs import Config
from vla_configs.solids import Solid

Colour = Literal["red", "green", "blue", "yellow", "purple", "orange"]
Shape = Literal["block", "cylinder", "ball", "bowl", "plate"]
MOST_STEPS = 20


class Refusal(Exception):
    """The request cannot be done, and why."""


class Question(Refusal):
    """The request could mean several things."""


class Things(Config):
    """With no shape, any object that can be picked up."""

    colour: Colour | None = None
    shape: Shape | None = None
    amount: Literal["the", "any", "every"] = "the"
    at: "Things | Literal['table'] | None" = None

    def __str__(self) -> str:
        where = f" that is {'in' if getattr(self.at, 'shape', '') == 'bowl' else 'on'} the {self.at}" * bool(
            self.at
        )
        return " ".join(filter(None, [self.colour, self.shape or "object"])) + where


class Step(Config):
    move: list[Things] = Field(min_length=1, max_length=10)
    but: list[Things] = Field(default_factory=list, max_length=10)
    to: Things | Literal["table", "own colour"]

    def __str__(self) -> str:
        move, but = (" and ".join(f"{each.amount} {each}" for each in part) for part in (self.move, self.but))
        move += f" except {but}" * bool(but)
        if isinstance(self.to, Things):
            return f"put {move} {'in' if self.to.shape == 'bowl' else 'on'} {self.to.amount} {self.to}"
        return f"put {move} on the table" if self.to == "table" else f"sort {move} by colour"


class Goal(Config):
    steps: list[Step] = Field(min_length=1, max_length=MOST_STEPS)

    def __str__(self) -> str:
        return ", then ".join(map(str, self.steps))


def named(thing: Solid) -> Things:
    return Things.model_validate(vars(thing))


def ground(goal: Goal, view: View) -> list[Arrangement]:
    """For each step, all that should hold by then. Earlier steps' work stays, unless this one undoes it."""
    stages, wanted, on = list[Arrangement](), dict[Solid, Solid | None](), dict(view.on)
    for step in goal.steps:
        left = {thing for things in step.but for thing in _matching(things, view, on)}
        chosen = [thing for things in step.move for thing in _chosen(things, view, on, left)]
        moves = _destinations(step, list(dict.fromkeys(chosen)), view, on)
        wanted = {thing: support for thing, support in wanted.items() if support not in moves} | moves
        on = {thing: None if support in moves else support for thing, support in on.items()} | moves
        stages.append(wanted)
    return stages


def _matching(things: Things, view: View, on: Arrangement) -> list[Solid]:
    found = [
        thing
        for thing in view.places
        if things.colour in (None, thing.colour)
        and (thing.shape == things.shape if things.shape else not thing.is_dish)
    ]
    if things.at is None:
        return found
    supports = [None] if things.at == "table" else _chosen(things.at, view, on, set())
    return [thing for thing in found if on.get(thing) in supports]


def _chosen(things: Things, view: View, on: Arrangement, left: set[Solid]) -> list[Solid]:
    found = [thing for thing in _matching(things, view, on) if thing not in left]
    if not found and not (things.amount == "every" and (things.at or _matching(things, view, on))):
        raise Refusal(f"I see no {things}")
    if len(found) > 1 and things.amount == "the":
        raise Question(f"which {things} do you mean: {' or '.join(f'the {thing}' for thing in found)}?")
    return found if things.amount == "every" else found[:1]


def _destinations(step: Step, things: list[Solid], view: View, on: Arrangement) -> dict[Solid, Solid | None]:
    if dish := next((thing for thing in things if thing.is_dish), None):
        raise Refusal(f"I cannot move the {dish}")
    if step.to == "table":
        return dict.fromkeys(things)
    if step.to == "own colour":
        return _sorted(things, view)
    if step.to.amount == "every":
        raise Question(f"which {step.to} should it go to?")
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
