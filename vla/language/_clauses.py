"""The grammar: splits a sentence's phrases into clauses, with nothing left over.

Each clause is the longest that any form matches, and is never taken back, so no sentence takes long.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from vla.language._lexicon import CLASSES, NAMING, STRUCTURAL
from vla.language._patterns import compiled, literals
from vla.language._phrases import PHRASE_WORDS, Phrase
from vla.language._request import Goal, Things
from vla.language._words import Sentence


class Act(Enum):
    """What a clause does."""

    PUT = auto()
    ALSO = auto()  # a put with no verb, as in "and the ball on the plate"
    GRASP = auto()  # names what a later clause is to put
    NOTICE = auto()  # names what a later clause calls "it" or "there"
    RELEASE = auto()
    EMPTY = auto()
    SORT = auto()
    ROUTINE = auto()


_RULES = CLASSES | {
    "thing": "[that] THINGS [<in_sight>]",
    "list": "<thing> ((, and|,|and) <thing>)*",
    "pronoun": "it|them [both|all]|both [of them]|that|this",
    "place": "<thing>|[the] table",
    "verb": "<put>|<carry>",
    "way": "<inside>|<on>|to|over (?!there)|->",
    "moved": "{move: <list>|<pronoun>}",
    "but": "[,] <except> {but: <list>} [,]",
    "late_but": "[,] <except> {late_but: <list>}",
    # In "put all on the plate except X in the bowl" either place could be the target, so it is not read.
    "source": "{source: <from> <place>|on the table|(<inside>|<on>) <thing> (?![,] <except>)}",
    "object": "<moved> [<source>] [<but>]",
    "along": "[<manner>] (back|down|away|right|straight|directly|across|over (?!there)|up and|up (?!to))*",
    "target": "<along> {way: <way>} {to: <place>|it|there (?!<thing>)} [<late_but>]",
    "fronted": "[right] [down|over] {way: <way>} {to: <place>}",
    "holder": "{to: <thing>}",
    "no_question": "(?!?)",
    "goes_on": "<link> <link>* <verb> (<pronoun> (?!out|off)|<way>)",
}
_COMMANDS = (
    (Act.GRASP, "<grasp> <object> (?=<goes_on>)"),
    (Act.PUT, "{verb: <verb>} <object> <target>"),
    (Act.PUT, "{verb: <grasp>} <object> [up|out] (?=into|onto|to) <target>"),
    (Act.PUT, "{verb: <verb>} <moved> [{source: <from> <place>}] [down] {way: there|inside|on top}"),
    (Act.PUT, "{verb: <verb>} <object> so [that] (it|they) <lies> <target>"),
    (Act.PUT, "{verb: <verb>} <fronted> <object>"),
    (Act.PUT, "<fronted> [,] [you should] {verb: <verb>|<want>|<goes>|with} <object>"),
    (Act.PUT, "(make sure|be sure|ensure|see to it|arrange|see (?=that)) [that] <object> <lies> <target>"),
    (Act.PUT, "(make|have|let|help|get) <object> ([to] <be>|<placed>) <target>"),
    (Act.PUT, "<fill> [up] <holder> [up] (with|using) <object>"),
    (Act.PUT, "(give|hand|feed|bring) <holder> {move: <list>}"),
    (Act.PUT, "use <holder> (to <contain>|[as (a|the) <home>] for) <object>"),
    (Act.PUT, "(use|using|with) <object> (to|,) <fill> <holder>"),
    (Act.PUT, "{verb: <verb>} <target>"),
    (Act.GRASP, "(<grasp>|hold) <moved> [up] [{source: (<from>|<inside>|<on>) <place>|out|off}] [<but>]"),
    (Act.GRASP, "(take|get|lift|pull) {source: out} <moved>"),
    (Act.GRASP, "(after|once) you <grasp> <moved>"),
    (Act.GRASP, "(after|once) you (hold|find|locate) <moved>"),
    (Act.GRASP, "<carry> <moved> [back] {source: <from> <place>|out|off} [<but>]"),
    (Act.NOTICE, "<notice> {move: <list>} [{source: (<inside>|<on>) <place>}]"),
    (Act.NOTICE, "(find|locate) {move: <thing>} (up|{source: <from> <place>})"),
    (Act.NOTICE, "{move: <thing>} (?=<pause>)"),
    (Act.RELEASE, "let [it] go|let go of it|(release|drop) it|<put> it down|leave it there"),
    (Act.EMPTY, "(empty|clear) [out|off] {source: <thing>} [<but>] [<target>]"),
    (Act.SORT, "sort [{move: <list>}] [<but>] by (colour|color|colours|colors) [<late_but>]"),
    (Act.ROUTINE, "[do|run] {routine: ROUTINE}"),
)
# What is wished for, as opposed to what is so: "is in" and "was put" are in none of these.
_WISHES = (
    (Act.PUT, "<object> [all] <goes> <target>"),
    (Act.PUT, "<want> <object> [to <be>|<placed>|sitting] <target>"),
    (Act.PUT, "<want> <moved> {way: there}"),
    (Act.PUT, "<wish> <object> (was|were|went) <target>"),
    (Act.PUT, "it (is|s) <object> that (<goes>|<want>) <target>"),
    (Act.PUT, "<holder> (<needs>|<must> <contain>) <object> [[right] [down] {way: <way>} it]"),
    (Act.PUT, "<want> <holder> to <contain> <object> [[right] [down] {way: <way>} it]"),
    (Act.PUT, "<holder> is [the <home>] where <object> <goes>"),
    (Act.PUT, "<holder> is [the <home>] where (<want>|you [should] <put>) <object>"),
    (Act.PUT, "<holder> is the <home> (for|of) <object>"),
    (Act.PUT, "the <home> (for|of) <object> is <holder>"),
    (Act.PUT, "(object|item|pick|source) [:] {move: <thing>} [,] <home> [:] <holder>"),
    (Act.ALSO, "{move: <list>} [over|down] {way: <way>} {to: <place>} (?!<pause> <verb> <pronoun>)"),
)
_ENDS = "(?=$|<link>|<aside>|<closing>|<farewell>|<verb>|<want>)"
_PATTERNS = [*_COMMANDS, *((act, f"{pattern} <no_question>") for act, pattern in _WISHES)]
_FORMS = [(act, compiled(f"({pattern}) {_ENDS}", _RULES)) for act, pattern in _PATTERNS]
_COURTESIES = [compiled(pattern, _RULES) for pattern in ("<link>", "<aside>", "<opening> (?!$)")]
_BEFORE = [*_COURTESIES, compiled("first", _RULES)]  # later on, it would change the order
_BETWEEN = [*_COURTESIES, compiled("<closing>|<farewell> <pause>* $", _RULES)]

_SPELT = literals(" ".join([*_RULES.values(), *(pattern for _, pattern in _PATTERNS), "first"]))
KNOWN = frozenset(_SPELT | PHRASE_WORDS | NAMING | STRUCTURAL)
_DOUBTFUL = {"by", "don", "not", "if", "when", "after", "front", "hold", "next", "stop"}  # in few forms
_LEADING = {"in", "on", "to", "at", "for", "the", "a", "i", "do", "next", "right", "away", "out"}


@dataclass(frozen=True)
class Clause:
    """One clause, with the phrases that fill each of its roles."""

    act: Act
    start: int  # its first word's place in the sentence
    roles: Mapping[str, Sequence[Phrase]]

    def words(self, role: str) -> list[str]:
        return [phrase.meaning for phrase in self.roles.get(role, ()) if isinstance(phrase.meaning, str)]

    def things(self, role: str) -> list[Things]:
        return [phrase.meaning for phrase in self.roles.get(role, ()) if isinstance(phrase.meaning, Things)]


def clauses(sentence: Sentence, phrases: Sequence[Phrase]) -> Iterator[Clause]:
    """Raises `Unread` at the first words that are in no clause and are no courtesy."""
    line, at, courtesies = "".join(f"{_symbol(phrase)} " for phrase in phrases), 0, _BEFORE
    while at < len(line):
        matches = [(act, match) for act, form in _FORMS if (match := form.match(line, at))]
        if matches:
            act, match = max(matches, key=lambda found: found[1].end())
            roles = {role: _within(phrases, match, role) for role, text in match.groupdict().items() if text}
            yield Clause(act, _within(phrases, match, 0)[0].start, roles)
            at, courtesies = match.end(), _BETWEEN
        elif ends := [match.end() for courtesy in courtesies if (match := courtesy.match(line, at))]:
            at = max(ends)
        else:
            raise sentence.unread(_culprit(phrases[line.count(" ", 0, at) :], len(sentence.words)))


def _symbol(phrase: Phrase) -> str:
    """Words are in lower case, so none can pass for a phrase."""
    if isinstance(phrase.meaning, str):
        return phrase.meaning
    return "ROUTINE" if isinstance(phrase.meaning, Goal) else "THINGS"


def _within(phrases: Sequence[Phrase], match: re.Match[str], group: str | int) -> Sequence[Phrase]:
    start, end = (match.string.count(" ", 0, edge) for edge in match.span(group))
    return phrases[start:end]


def _culprit(rest: Sequence[Phrase], end: int) -> int:
    """The first word that no form has, with the small words that lead to it. Or else the clause's first."""
    for index, phrase in enumerate(rest):
        if isinstance(phrase.meaning, str) and (phrase.meaning not in _SPELT or phrase.meaning in _DOUBTFUL):
            while index and rest[index - 1].meaning in _LEADING:
                index -= 1
            return rest[index].start
    return end if rest[-1].meaning in _LEADING else rest[0].start
