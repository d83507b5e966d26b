"""The plain pick-and-place sentences that the reader writes, for a policy that takes only those."""

from dataclasses import dataclass

from vla.language._names import Name
from vla.language._reader import read
from vla.language._request import Meant, Refusal, Request, RequestStep
from vla.language._things import Things
from vla_configs.solids import DISH_SHAPES, Solid


@dataclass(frozen=True)
class PickAndPlace:
    """A step in which one thing goes in or on one other, and their names alone say which."""

    thing: Name
    target: Name
    step: RequestStep

    def sentence(self) -> str:
        """In the built-in solids' usual words. Raises `Refusal` if no such solids could do it."""
        self.step.check_built_in()
        thing, target = (Name.of(name.colour, name.shape) for name in (self.thing, self.target))
        if thing.shape in DISH_SHAPES:
            raise Refusal(f"I cannot move the {self.thing}")
        moved, below = (Solid(name.colour or "", name.noun) for name in (thing, target))
        if not moved.can_rest_on(below):
            raise Refusal(f"the {self.thing} would not stay {target.preposition} the {self.target}")
        return f"put the {thing} {target.preposition} the {target}"


def pick_and_place(meant: Meant) -> PickAndPlace | None:
    """None unless one such step says all that was asked."""
    if not isinstance(meant, Request) or meant.timing or meant.delay or len(meant.goal.steps) > 1:
        return None
    if meant.goal.may_clear:
        return None
    (step,) = meant.goal.steps
    if len(step.move) > 1 or step.but or not isinstance(step.to, Things):
        return None
    plain = _is_plain(step.move[0]) and _is_plain(step.to)
    return PickAndPlace(step.move[0].name, step.to.name, step) if plain else None


def plain_sentence(text: str) -> str:
    """What a policy that takes only plain sentences is told for `text`. Raises `Refusal`."""
    if plain := pick_and_place(read(text)):
        return plain.sentence()
    raise Refusal("that is more than one plain pick and place; give it to the agent, as `vla run` does")


def _is_plain(things: Things) -> bool:
    """The table adds nothing to a colour and a shape, since no two solids share both."""
    name = things.name
    by_place = things.at and not (things.at == "table" and name.solid)
    return not (
        things.several or things.unlike or things.rank or by_place or (name.built_in and not name.shape)
    )
