"""From a sentence to a request or a definition."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime

from vla.language._clauses import KNOWN, clauses
from vla.language._discourse import Discourse
from vla.language._lexicon import RESERVED
from vla.language._phrases import Phrase, Phraser
from vla.language._request import Definition, Goal, Question, Request, Things, Unread
from vla.language._timing import split_delay, split_timing
from vla.language._words import Sentence, words_of
from vla_configs.solids import Solid
from vla_safety.errors import InputError

Rewriter = Callable[[str], str]  # from free text to sentences that the reader knows
Taught = Mapping[str, Solid | Goal]

_NAME = r"(?:remember (?:that )?)?(?:(?:the|my|our) )?(?P<name>[\w ]+?)"
_NAMINGS = (
    re.compile(rf"{_NAME} (?:is|means) (?P<thing>[\w ]+)[ .!]*"),
    re.compile(r"call (?P<thing>(?:the )?\w+ \w+) (?:(?:the|my|our) )?(?P<name>[\w ]+?)[ .!]*"),
)
_ROUTINE = re.compile(rf"{_NAME} means (?P<request>.+)")


def read(text: str, taught: Taught | None = None, rewriter: Rewriter | None = None) -> Request | Definition:
    """What `text` asks for. Every word counts: as meaning, as part of a name, or as a known courtesy.

    `taught` has the user's own names and routines, in lower case. `rewriter` gets what cannot be read,
    without its times. Raises `Refusal`, or `InputError` if the text is empty or too long.
    """
    taught = taught or {}
    if not words_of(text):
        raise InputError('the request is empty; say what to do, such as "put every ball in the blue bowl"')
    if definition := _definition(" ".join(word.text for word in Sentence.of(text).words), taught):
        return definition
    timing, rest = split_timing(text, datetime.now())
    delay, leads, rest = split_delay(rest)
    request = _read_or_rewrite(rest, taught, rewriter)
    if delay and not leads and len(request.goal.steps) > 1:
        raise Question("which step is to wait? To delay them all, begin with the time")
    return replace(request, timing=timing, delay=delay)


def _read_or_rewrite(text: str, taught: Taught, rewriter: Rewriter | None) -> Request:
    try:
        return _request(text, taught)
    except Unread:
        if rewriter is None:
            raise
    try:
        return replace(_request(rewritten := rewriter(text), taught), rewritten=rewritten)
    except Unread:
        raise Unread("the language model made no task of that; say plainly what goes where") from None


def _definition(text: str, taught: Taught) -> Definition | None:
    for pattern in _NAMINGS:
        match = pattern.fullmatch(text)
        if match and RESERVED.isdisjoint(match["name"].split()):
            match _phrases(Sentence.of(match["thing"]), {}):
                case [Phrase(_, Things(name, "the", None, None, 1))] if name.solid:
                    return Definition(match["name"], name.solid)
    if match := _ROUTINE.fullmatch(text):
        return Definition(match["name"], _request(match["request"], taught).goal)
    return None


def _request(text: str, taught: Taught) -> Request:
    sentence = Sentence.of(text).mended(KNOWN.union(*map(str.split, taught)))
    goal = Discourse(sentence).goal(clauses(sentence, _phrases(sentence, taught)))
    _check_names(goal)
    return Request(goal, mended=sentence.typos)


def _phrases(sentence: Sentence, taught: Taught) -> list[Phrase]:
    return Phraser((word.text for word in sentence.words), taught, KNOWN).phrases()


def _check_names(goal: Goal) -> None:
    """Nothing says which is "the other" one, unless its colour and shape leave no choice."""
    names = goal.names()
    for name in names:
        twin = any(name != each and name.solid == each.solid for each in names)
        if "other" in name.text.split() and (twin or not name.solid):
            raise Question(f"which is 'the {name}'? Name it by its colour")
