"""From a sentence to a request, a query or a definition."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from vla.language._clauses import KNOWN, clauses
from vla.language._contrast import RIVALS
from vla.language._discourse import Discourse
from vla.language._grammar import Act
from vla.language._lexicon import RESERVED
from vla.language._permission import split_permission
from vla.language._phraser import Phraser, Taught
from vla.language._phrases import Phrase
from vla.language._request import Ask, Definition, Meant, Query, Question, Request, Unread
from vla.language._things import Point, Pointed, Things
from vla.language._timing import split_delay, split_timing
from vla.language._words import Utterance, words_of
from vla_safety.errors import InputError

Rewriter = Callable[[str], str]  # from free text to sentences that the reader knows

_NAME = r"(?:remember (?:that )?)?(?:(?:the|my|our) )?(?P<name>[\w ]+?)"
_NAMINGS = (
    re.compile(rf"{_NAME} (?:is|means) (?P<thing>[\w ]+)[ .!]*"),
    re.compile(r"call (?P<thing>(?:the )?\w+ \w+) (?:(?:the|my|our) )?(?P<name>[\w ]+?)[ .!]*"),
)
_ROUTINE = re.compile(rf"{_NAME} means (?P<request>.+)")
_POINTING = re.compile(r"(?:call (?:this|that|it)|(?:this|that) (?:is|s)(?: called)?) (?P<name>.+)")
_ASKS: dict[Act, Ask] = {
    Act.WHAT: "what",
    Act.WHERE: "where",
    Act.WHETHER: "whether",
    Act.HOW_MANY: "how many",
    Act.HELD: "held",
}


def read(
    text: str, taught: Taught | None = None, rewriter: Rewriter | None = None, points: Sequence[Point] = ()
) -> Meant:
    """What `text` asks for. Every word counts: as meaning, as part of a name, or as a known courtesy.

    `taught` has the user's own names and routines, in lower case. `rewriter` gets what cannot be read,
    without its times. `points` are where the user pointed, in turn.
    Raises `Refusal`, or `InputError` if the text is empty or too long.
    """
    taught = taught or {}
    if not words_of(text):
        raise InputError('the request is empty; say what to do, such as "put every ball in the blue bowl"')
    plain = " ".join(word.text for word in Utterance.of(text).words)
    if points and (match := _POINTING.fullmatch(plain)):
        return Definition(match["name"], Pointed(points[0]))
    if definition := _definition(plain, taught):
        return definition
    timing, rest = split_timing(text, datetime.now())
    delay, leads, rest = split_delay(rest)
    request = _read_or_rewrite(rest, taught, rewriter, points)
    if isinstance(request, Query):
        if timing or delay:
            raise Question("I answer questions at once; ask when you want to know")
        return request
    if delay and not leads and len(request.goal.steps) > 1:
        raise Question("which step is to wait? To delay them all, begin with the time")
    return replace(request, timing=timing, delay=delay)


def _read_or_rewrite(
    text: str, taught: Taught, rewriter: Rewriter | None, points: Sequence[Point]
) -> Request | Query:
    try:
        return _request(text, taught, points)
    except Unread:
        if rewriter is None:
            raise
    try:
        meant = _request(rewritten := rewriter(text), taught, points)
    except Unread:
        raise Unread("the language model made no task of that; say plainly what goes where") from None
    return replace(meant, rewritten=rewritten) if isinstance(meant, Request) else meant


def _definition(text: str, taught: Taught) -> Definition | None:
    for pattern in _NAMINGS:
        match = pattern.fullmatch(text)
        if match and RESERVED.isdisjoint(match["name"].split()):
            match _phrases(Utterance.of(match["thing"]), {}):
                case [Phrase(_, Things(name, "the", None, None, 1, None))] if name.solid:
                    return Definition(match["name"], name.solid)
    if (match := _ROUTINE.fullmatch(text)) and isinstance(
        meant := _request(match["request"], taught), Request
    ):
        return Definition(match["name"], meant.goal)
    return None


def _request(text: str, taught: Taught, points: Sequence[Point] = ()) -> Request | Query:
    may_clear, text = split_permission(text)
    sentence = Utterance.of(text).mended(KNOWN.union(*map(str.split, taught)))
    discourse, said = Discourse(sentence, points), list(clauses(sentence, _phrases(sentence, taught)))
    if len(said) == 1 and said[0].act in _ASKS and not may_clear:
        return Query(_ASKS[said[0].act], discourse.subject(said[0]))
    rivals = tuple(things for clause in said for role in RIVALS for things in clause.things(role))
    goal = discourse.goal(said)
    return Request(
        replace(goal, may_clear=goal.may_clear or may_clear), mended=sentence.typos, ruled_out=rivals
    )


def _phrases(sentence: Utterance, taught: Taught) -> list[Phrase]:
    return Phraser((word.text for word in sentence.words), taught, KNOWN).phrases()
