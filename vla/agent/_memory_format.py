"""How a taught name or routine is stored, field by field, so that the live classes are free to change.

In version 1 a name is a colour and a shape, as in "yellow ball". A routine is JSON: `steps`, each with
`move`, `to` and perhaps `but`.
"""

import json
from typing import Any

from vla.agent.goal import Goal, Step, Things
from vla_configs import versions
from vla_configs.solids import COLOURS, DISH_SHAPES, OBJECT_SHAPES, Solid

UPGRADES: tuple[versions.Step, ...] = ()
VERSION = versions.current(UPGRADES)

Meaning = Solid | Goal


def encode(meaning: Meaning) -> tuple[str, str]:
    """A row's kind and text."""
    if isinstance(meaning, Solid):
        return "name", f"{meaning.colour} {meaning.shape}"
    steps = [
        {"move": list(map(_stored, step.move)), "but": list(map(_stored, step.but)), "to": _stored(step.to)}
        for step in meaning.steps
    ]
    return "routine", json.dumps({"steps": steps})


def decode(version: int, kind: str, text: str) -> Meaning | None:
    """What a row of any version means today. None if it is damaged, or names what this release lacks."""
    try:
        row = versions.upgraded({"version": version, "kind": kind, "text": text}, UPGRADES, "the memory")
        return {"name": _solid, "routine": _goal}[row["kind"]](row["text"])
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None


def _solid(text: str) -> Meaning:
    colour, shape = text.split()
    if colour not in COLOURS or shape not in OBJECT_SHAPES + DISH_SHAPES:
        raise ValueError(text)
    return Solid(colour, shape)


def _goal(text: str) -> Meaning:
    return Goal(steps=[_step(**step) for step in json.loads(text)["steps"]])


def _step(move: Any, to: Any, but: Any = ()) -> Step:
    return Step(move=list(map(_live, move)), but=list(map(_live, but)), to=_live(to))


def _things(colour: Any = None, shape: Any = None, amount: Any = "the", at: Any = None) -> Things:
    """The defaults are the format's. A key that is not here raises, since leaving it out changes the task."""
    return Things(colour=colour, shape=shape, amount=amount, at=_live(at))


def _live(stored: object) -> Any:
    return _things(**stored) if isinstance(stored, dict) else stored


def _stored(live: Things | str | None) -> object:
    if not isinstance(live, Things):
        return live
    return {"colour": live.colour, "shape": live.shape, "amount": live.amount, "at": _stored(live.at)}
