"""Show once: the goal that a demonstration reached."""

from vla.language import Goal, Name, RequestStep, Things
from vla.perception.table import Table
from vla_safety.errors import InputError


def shown(before: Table, after: Table) -> Goal:
    """The goal of a demonstration: what has come to be in or on something else. Stacks are built last."""
    moved = {t: to for t, to in after.on.items() if t in before.on and before.on[t] != to}
    if unclear := [
        after.describe(t) for t in before.on if t not in after.on or (t in moved and t in after.doubtful)
    ]:
        raise InputError(f"at the end, {unclear[0]}; record it again, and press Home before Success")
    if not moved:
        raise InputError(
            "nothing ends up in or on anything else; record a demonstration that moves something"
        )
    order = sorted(
        moved.items(), key=lambda move: (move[1] is not None, move[1] is not None and not move[1].is_dish)
    )
    return Goal(
        tuple(
            RequestStep((Things(Name(str(thing))),), Things(Name(str(to))) if to else "table")
            for thing, to in order
        )
    )
