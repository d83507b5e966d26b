"""Orders the skills, by a breadth-first search over what is in or on what."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from vla.language import Refusal
from vla.perception.table import Arrangement, Form, Object, Table, preposition

DISH_HOLDS, MOST_OBJECTS = 3, 8


@dataclass(frozen=True)
class Placement:
    """One step of a plan. With no target, the object is set down on the table."""

    thing: Object
    target: Object | None

    def __str__(self) -> str:
        return f"put the {self.thing} {preposition(self.target)}"

    @property
    def topples(self) -> bool:
        """Whether the object is likely to fall over, unless it is put in the middle."""
        return self.thing.form is Form.TALL and self.target is not None and self.target.form is Form.VESSEL


def plan(stages: Sequence[Arrangement], table: Table, failed: Sequence[Object] = ()) -> list[Placement]:
    """The fewest skills that reach each stage in turn. Anything in the way goes on the table.

    `failed` has the object of each attempt that went wrong.
    """
    skills, on = list[Placement](), dict(table.on)
    for index, wanted in enumerate(stages):
        _check(wanted, table)
        found = _search({**_unburied(wanted, stages[index + 1 :], on), **wanted}, on, failed)
        if found is None:
            raise Refusal("that needs a stack of three, or one in a dish, and I can build neither")
        skills += found
        on |= {skill.thing: skill.target for skill in found}
    return skills


def _unburied(wanted: Arrangement, later: Sequence[Arrangement], on: Arrangement) -> Arrangement:
    """What a later stage takes from a dish waits on the table, so that this one does not bury it."""
    filled = {support for thing, support in wanted.items() if support and on.get(thing) != support}
    leaving = (thing for stage in later for thing, support in stage.items() if support != on.get(thing))
    return {thing: None for thing in leaving if on.get(thing) in filled}


def _check(wanted: Arrangement, table: Table) -> None:
    for thing in (*wanted, *filter(None, wanted.values())):
        if thing not in table.bounds:
            raise Refusal(table.describe(thing))
    for target, count in Counter(filter(None, wanted.values())).items():
        if count > _room(target):
            raise Refusal(f"the {target} has room for {_room(target)}, and that would be {count}")


def _room(target: Object) -> int:
    return DISH_HOLDS if target.is_dish else 1


def _search(wanted: Arrangement, on: Arrangement, failed: Sequence[Object]) -> list[Placement] | None:
    """Only what is wanted somewhere or is in the way moves: to where it is wanted, or to the table."""
    targets = set(filter(None, wanted.values()))
    involved = [
        t for t, support in on.items() if t in wanted or t in targets or support in {*wanted, *targets}
    ]
    if len(involved) > MOST_OBJECTS:
        raise Refusal(
            f"that involves {len(involved)} objects and I can plan for {MOST_OBJECTS}; ask for fewer"
        )
    moves = [
        Placement(thing, target)
        for thing in sorted(involved, key=lambda thing: _urgency(thing, wanted, on, failed.count(thing)))
        for target in dict.fromkeys([wanted.get(thing), None])
    ]
    frontier, seen = deque([(dict(on), list[Placement]())]), {tuple(on.values())}
    while frontier:
        state, way = frontier.popleft()
        if wanted.items() <= state.items():
            return way
        for move in moves:
            after = state | {move.thing: move.target}
            if tuple(after.values()) not in seen and _is_possible(move, state):
                seen.add(tuple(after.values()))
                frontier.append((after, [*way, move]))
    return None


def _is_possible(move: Placement, on: Arrangement) -> bool:
    """Nothing lies on the object, its target has room, and a block that is to carry it is on the table."""
    thing, target, supports = move.thing, move.target, list(on.values())
    if thing in supports or target is None:
        return thing not in supports
    return thing.can_rest_on(target) and supports.count(target) < _room(target) and not on.get(target)


def _urgency(thing: Object, wanted: Arrangement, on: Arrangement, failures: int) -> tuple[int | str, ...]:
    """Among equally short plans: out of a dish before more go in, and what may topple last.

    Out of a dish the tallest come first, and what has resisted waits until its neighbours have gone.
    """
    in_dish = bool((support := on[thing]) and support.is_dish)
    return (
        Placement(thing, wanted.get(thing)).topples and not in_dish,
        thing not in wanted,
        not in_dish,
        in_dish and failures,
        in_dish and thing.form is not Form.TALL,
        str(thing),
    )
