"""How a taught name or routine is stored, field by field, so that the live classes are free to change.

In version 1 a name is a colour and a shape, as in "yellow ball". A routine is JSON: `steps`, each with
`move`, `to` and perhaps `but`, `way` and `push`; and perhaps `may_clear`.
Things have a `colour` and a `shape`, or else a `name`.
A name that was taught by pointing is of the kind "likeness": JSON, with the `name` and its `likeness`.
"""

import json
from typing import Any, get_args

from vla.language import Goal, Name, Order, Rank, Refusal, Relation, RequestStep, Side, Things
from vla_configs import versions
from vla_configs.solids import COLOURS, DISH_SHAPES, OBJECT_SHAPES, Solid

UPGRADES: tuple[versions.Step, ...] = ()
VERSION = versions.current(UPGRADES)

Meaning = Solid | Name | Goal


def encode(meaning: Meaning) -> tuple[str, str]:
    """A row's kind and text."""
    if isinstance(meaning, Solid):
        return "name", f"{meaning.colour} {meaning.shape}"
    if isinstance(meaning, Name):
        return "likeness", json.dumps({"name": meaning.text, "likeness": meaning.likeness})
    return "routine", json.dumps(
        {"steps": list(map(_stored_step, meaning.steps)), **_if(may_clear=meaning.may_clear)}
    )


def decode(version: int, kind: str, text: str) -> Meaning | None:
    """What a row of any version means today. None if it is damaged, or names what this release lacks."""
    try:
        row = versions.upgraded({"version": version, "kind": kind, "text": text}, UPGRADES, "the memory")
        return {"name": _solid, "likeness": _likeness, "routine": _goal}[row["kind"]](row["text"])
    except (AttributeError, LookupError, RecursionError, Refusal, TypeError, ValueError):
        return None


def _solid(text: str) -> Meaning:
    colour, shape = text.split()
    if colour not in COLOURS or shape not in OBJECT_SHAPES + DISH_SHAPES:
        raise ValueError(text)
    return Solid(colour, shape)


def _likeness(text: str) -> Meaning:
    stored = json.loads(text)
    return _things(name=stored["name"], likeness=stored["likeness"]).name


def _goal(text: str) -> Meaning:
    stored = json.loads(text)
    may_clear = _among(stored.get("may_clear", False), False, True)
    return Goal(tuple(_step(**step) for step in stored["steps"]), may_clear=may_clear)


def _step(move: Any, to: Any, but: Any = (), way: Any = "to", push: Any = False) -> RequestStep:
    moved, left = (tuple(_things(**each) for each in part) for part in (move, but))
    place = _place(to, "table", "own colour", "hand", "down", "back", "swap")
    return RequestStep(moved, place, left, _among(way, "in", "on", "to"), _among(push, False, True))


def _things(
    colour: Any = None,
    shape: Any = None,
    name: Any = None,
    amount: Any = "the",
    at: Any = None,
    unlike: Any = None,
    count: Any = 1,
    rank: Any = None,
    likeness: Any = (),
) -> Things:
    """The defaults are the format's. A key that is not here raises, since leaving it out changes the task."""
    usual = Name.of(_among(colour, None, *COLOURS), _among(shape, None, *OBJECT_SHAPES, *DISH_SHAPES))
    return Things(
        Name(name.strip() or str(usual), tuple(map(float, likeness))) if name else usual,
        _among(amount, "the", "any", "every"),
        _place(at, None, "table"),
        _among(unlike, None, *COLOURS),
        int(_among(count, *range(1, 21))),
        rank and _rank(**rank),
    )


def _rank(order: Any, of: Any) -> Rank:
    return Rank(_among(order, *get_args(Order)), _place(of, None, "arm", "camera"))


def _relation(side: Any, of: Any, distance: Any) -> Relation:
    anchors = tuple(_things(**each) for each in of)
    return Relation(_among(side, *get_args(Side)), anchors, float(distance) if distance or not of else None)


def _place(stored: object, *plain: str | None) -> Any:
    if isinstance(stored, dict):
        return _relation(**stored) if "side" in stored else _things(**stored)
    return _among(stored, *plain)


def _among(value: Any, *allowed: object) -> Any:
    if value not in allowed:
        raise ValueError(value)
    return value


def _stored_step(step: RequestStep) -> object:
    move, but = (list(map(_stored, part)) for part in (step.move, step.but))
    return {"move": move, "but": but, "to": _stored(step.to), "way": step.way, **_if(push=step.push)}


def _if(**flags: bool) -> dict[str, bool]:
    return {name: flag for name, flag in flags.items() if flag}


def _stored(live: object) -> object:
    """Beyond colour, shape, amount and place, keys are written only where they add something."""
    if isinstance(live, Relation):
        return {"side": live.side, "of": list(map(_stored, live.of)), "distance": live.distance}
    if isinstance(live, Rank):
        return {"order": live.order, "of": _stored(live.of)}
    if not isinstance(live, Things):
        return live
    name = live.name
    own = name != Name.of(name.colour, name.shape)
    extra: dict[str, object] = {
        "name": own and name.text,
        "unlike": live.unlike,
        "count": live.count > 1 and live.count,
    }
    extra |= {"rank": _stored(live.rank), "likeness": name.likeness}
    stored = {"colour": name.colour, "shape": name.shape, "amount": live.amount, "at": _stored(live.at)}
    return stored | {key: value for key, value in extra.items() if value}
