"""Reads a request into a goal, offline. One word that it does not know, and it reads nothing."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from vla.agent.goal import MOST_STEPS, Goal, Refusal, Step, Things, named
from vla_configs.solids import COLOURS, SYNONYMS, Solid
from vla_safety.errors import InputError

MOST_CHARACTERS = 1000

_USUAL = {word: usual for usual, words in SYNONYMS.items() for word in words}
_COLOURS = {word: usual for word, usual in _USUAL.items() if usual in COLOURS}
_SINGULAR: dict[str, str | None] = {word: usual for word, usual in _USUAL.items() if usual not in COLOURS}
_SINGULAR |= dict.fromkeys(("thing", "object", "item", "one"))
_PLURAL = {word + ("es" if word.endswith("x") else "s"): usual for word, usual in _SINGULAR.items()}
_PUT = "put|place|move|stack|set|drop|bring|carry|transfer|lay|return|gather|collect"
_PUT += "|take|remove|get|lift|pick up|pick|grab"
_ONTO = "on top of|on to|in to|onto|into|inside of|inside|atop|in|on|to"
_FROM = "out of|off of|off|from"
_EXCEPT = "except for|except|but not|but|apart from|other than|besides"
_BETWEEN = (
    ",|;|.|!|and|then|first|next|finally|lastly|after that|afterwards|also|now|can you|could you|would you|?"
)
KNOWN_WORDS = {
    *_USUAL,
    *_PLURAL,
    *_SINGULAR,
    "table",
    "it",
    "them",
    "everything",
    "all",
    "every",
    "each",
    "sort",
}
KNOWN_WORDS |= {word for words in (_PUT, _ONTO, _FROM, _EXCEPT) for word in words.split("|")} | {
    "and",
    "then",
}


class Unread(Refusal):
    """The request is not in the language that this module reads."""


def words_of(text: str) -> list[str]:
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"the request has {len(text)} characters and the limit is {MOST_CHARACTERS}; shorten it"
        )
    words = re.findall(r"[^\W_]+|[,;.!?]", unicodedata.normalize("NFKC", text).casefold())
    return [word for word in words if word != "please"]


def read(text: str, names: Mapping[str, Solid] = {}, routines: Mapping[str, Goal] = {}) -> Goal:
    """`names` and `routines` are the user's own, by their words in lower case."""
    try:
        return Goal(steps=_Reader(words_of(text), names, routines).steps())
    except ValidationError:
        raise Refusal(f"a request may have {MOST_STEPS} steps, and a step ten names; split it") from None


def read_thing(text: str) -> Solid | None:
    """Such as "the yellow ball", and nothing else."""
    match [word for word in words_of(text) if word not in ("the", ".")]:
        case [colour, shape] if colour in _COLOURS and (usual := _SINGULAR.get(shape)):
            return Solid(_COLOURS[colour], usual)
    return None


class _Reader:
    """Recursive descent. A method that gives None has used up no words."""

    def __init__(self, words: list[str], names: Mapping[str, Solid], routines: Mapping[str, Goal]) -> None:
        self._words, self._at, self._names, self._routines = words, 0, names, routines
        self._last: list[Things] = []  # what "it" and "them" mean

    def steps(self) -> list[Step]:
        steps: list[Step] = []
        while self._skip(_BETWEEN) < len(self._words) or not steps:
            steps += self._clause()
        return steps

    def _clause(self) -> list[Step]:
        start = self._at
        self._take("do|run")
        self._take("the|my|our")
        if name := self._take("|".join(self._routines)):
            return self._routines[name].steps
        self._at = start
        if self._take("sort"):
            move = self._list() or [Things(amount="every")]
            but = self._exceptions()
            self._need("by colour|by color|by colours|by colors")
            return [Step(move=move, but=but or self._exceptions(), to="own colour")]
        if self._take("empty|clear"):
            return [Step(move=[Things(amount="every", at=self._one())], but=self._exceptions(), to="table")]
        self._need(_PUT)
        return [self._put()]

    def _put(self) -> Step:
        move = self._list() or [self._one()]
        source = self._place() if self._take(_FROM) else None
        but, mark = self._exceptions(), self._at
        self._skip(",|and|then")
        if not (
            self._take(_PUT) and self._take("it|them")
        ):  # as in "pick up the ball and put it in the bowl"
            self._at = mark
        self._skip("back|down|over")
        if self._take(_ONTO):
            to = self._place()
            if source is None and self._take(_ONTO):  # so the first place said which one
                source, to = to, self._place()
        elif source not in (None, "table"):
            to = "table"
        else:
            raise self._unread()
        self._last = move
        move = [things.model_copy(update={"at": source}) for things in move] if source else move
        return Step(move=move, but=but or self._exceptions(), to=to)

    def _exceptions(self) -> list[Things]:
        start = self._at
        self._skip(",")
        if not self._take(_EXCEPT):
            self._at = start
            return []
        found, end = self._list() or [self._one()], self._at
        if not (self._take(",") and self._take(_ONTO, peek=True)):
            self._at = end
        return found

    def _list(self) -> list[Things]:
        if self._take("it|them"):
            if not self._last:
                raise self._unread(-1)
            return self._last
        found, end = list[Things](), self._at
        while things := self._things():
            found, end = [*found, things], self._at
            if not self._take(", and|,|and"):
                break
        self._at = end
        return found

    def _place(self) -> Any:
        return "table" if self._take("the table") else self._one()

    def _one(self) -> Things:
        if things := self._things():
            return things
        self._skip("the|a")
        raise self._unread()

    def _things(self) -> Things | None:
        start = self._at
        every = bool(self._take("all of|all|every|each of|each|both of|both"))
        article = self._take("the|my|our|a|an|any")
        fields: dict[str, Any] = {}
        if name := self._take("|".join(self._names)):
            fields = named(self._names[name]).model_dump(exclude_defaults=True)
        elif self._take("everything"):
            every, fields = True, {"colour": _COLOURS.get(self._take("|".join(_COLOURS)))}
        else:
            fields["colour"] = _COLOURS.get(self._take("|".join(_COLOURS)))
            if not (noun := self._take("|".join([*_SINGULAR, *_PLURAL]))):
                self._at = start
                return None
            fields["shape"], every = (_SINGULAR | _PLURAL)[noun], every or noun in _PLURAL
            if noun in ("one", "ones") and self._last_shape:
                fields["shape"] = self._last_shape
        self._last_shape = fields.get("shape")
        if self._take("that is|that are|which is|which are|that s"):
            self._need(_ONTO)
            fields["at"] = self._place()
        return Things(
            **fields, amount="every" if every else "any" if article in ("a", "an", "any") else "the"
        )

    _last_shape: str | None = None  # what "one" means, as in "the red block on the green one"

    def _take(self, choices: str, peek: bool = False) -> str:
        """The longest of the choices that comes next, or else ""."""
        for choice in sorted(filter(None, choices.split("|")), key=len, reverse=True):
            if self._words[self._at : self._at + len(words := choice.split())] == words:
                self._at += 0 if peek else len(words)
                return choice
        return ""

    def _skip(self, choices: str) -> int:
        while self._take(choices):
            pass
        return self._at

    def _need(self, choices: str) -> None:
        if not self._take(choices):
            raise self._unread()

    def _unread(self, offset: int = 0) -> Unread:
        rest = " ".join(self._words[self._at + offset :][:4])
        problem = f"I do not understand {rest!r}" if rest else "the request ends too soon"
        return Unread(f'{problem}; say what goes where, as in "put every ball in the blue bowl"')
