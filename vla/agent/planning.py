"""Orders the skills, with a classical planner: pyperplan's breadth-first search over a STRIPS task."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from pyperplan.search import breadth_first_search
from pyperplan.task import Operator
from pyperplan.task import Task as Strips

from vla.agent.goal import Refusal
from vla.perception.view import Arrangement, View, preposition
from vla_configs.solids import Solid

DISH_HOLDS, MOST_OBJECTS = 3, 8


@dataclass(frozen=True)
class Skill:
    """One pick and place. With no target, the object is set down on the table."""

    thing: Solid
    target: Solid | None

    def __str__(self) -> str:
        return f"put the {self.thing} {preposition(self.target)}"

    @property
    def topples(self) -> bool:
        """Whether the object is likely to fall over, unless it is put in the middle."""
        return self.thing.shape == "cylinder" and self.target is not None and self.target.shape == "bowl"


def plan(stages: Sequence[Arrangement], view: View, failed: Sequence[Solid] = ()) -> list[Skill]:
    """The fewest skills that reach each stage in turn. Anything in the way goes on the table.

    `failed` has the object of each attempt that went wrong.
    """
    if len(view.on) > MOST_OBJECTS:
        raise Refusal(f"I see {len(view.on)} objects and can plan for {MOST_OBJECTS}; take some away")
    skills, on = list[Skill](), dict(view.on)
    for index, wanted in enumerate(stages):
        _check(wanted, view)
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


def _check(wanted: Arrangement, view: View) -> None:
    for thing in (*wanted, *filter(None, wanted.values())):
        if thing not in view.places:
            raise Refusal(view.describe(thing))
    for target, count in Counter(filter(None, wanted.values())).items():
        if count > _room(target):
            raise Refusal(f"the {target} has room for {_room(target)}, and that would be {count}")


def _room(target: Solid) -> int:
    return DISH_HOLDS if target.is_dish else 1


def _search(wanted: Arrangement, on: Arrangement, failed: Sequence[Solid]) -> list[Skill] | None:
    loads = Counter(filter(None, on.values()))
    holders = {*on, *loads, *filter(None, wanted.values())}
    state = {f"{thing} at {support}" for thing, support in on.items()} | {
        f"{each} holds {loads[each]}" for each in holders
    }
    targets = set(filter(None, wanted.values()))
    involved = {
        thing
        for thing, support in on.items()
        if thing in wanted or thing in targets or support in {*wanted, *targets}
    }
    skills = {
        operator: Skill(thing, target)
        for thing in sorted(involved, key=lambda thing: _urgency(thing, wanted, on, failed.count(thing)))
        for source, target in product(
            {on[thing], None, wanted.get(thing)}, dict.fromkeys([wanted.get(thing), None])
        )
        if source != target and (target is None or thing.can_rest_on(target))
        for operator in _moves(thing, source, target, range(len(on) + 1))
    }
    goals = frozenset(f"{thing} at {support}" for thing, support in wanted.items())
    solution = breadth_first_search(Strips("arrange", set(), frozenset(state), goals, list(skills)))
    return None if solution is None else [skills[operator] for operator in solution]


def _urgency(thing: Solid, wanted: Arrangement, on: Arrangement, failures: int) -> tuple[int | str, ...]:
    """Among equally short plans: out of a dish before more go in, and what may topple last.

    Out of a dish the tallest come first, and what has resisted waits until its neighbours have gone.
    """
    in_dish = bool((support := on[thing]) and support.is_dish)
    return (
        Skill(thing, wanted.get(thing)).topples and not in_dish,
        thing not in wanted,
        not in_dish,
        in_dish and failures,
        in_dish and thing.shape != "cylinder",
        str(thing),
    )


def _moves(
    thing: Solid, source: Solid | None, target: Solid | None, counts: Iterable[int]
) -> Iterator[Operator]:
    """STRIPS has no numbers, so there is an operator for each load of the source and of the target."""
    for before, there in product(counts if source else [0], range(_room(target) if target else 1)):
        needs, gives = {f"{thing} at {source}"}, {f"{thing} at {target}"}
        for holder, load, change in ((source, before, -1), (target, there, 1)):
            needs |= {f"{holder} holds {load}"} if holder else set()
            gives |= {f"{holder} holds {load + change}"} if holder else set()
        stays = {f"{thing} holds 0", *([f"{target} at None"] if target and not target.is_dish else [])}
        yield Operator(f"{thing}: {source} {before} to {target} {there}", needs | stays, gives, needs)
