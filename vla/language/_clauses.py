"""Splits a sentence's phrases into clauses, with nothing left over.

Each clause is the longest that any form matches, and is never taken back, so no sentence takes long.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vla.language._grammar import BEFORE, BETWEEN, FORMS, RULES, Act
from vla.language._lexicon import NAMING, STRUCTURAL
from vla.language._patterns import Line, Rules, literals
from vla.language._phraser import PHRASE_WORDS
from vla.language._phrases import Phrase
from vla.language._things import Relation, Things
from vla.language._words import Utterance

_RULES = Rules(RULES)
_FORMS = [(act, _RULES.compiled(pattern)) for act, pattern in FORMS]
_BEFORE, _BETWEEN = _RULES.compiled(BEFORE), _RULES.compiled(BETWEEN)

_SPELT = literals(" ".join([*RULES.values(), *(pattern for _, pattern in FORMS)]))
KNOWN = frozenset(_SPELT | PHRASE_WORDS | NAMING | STRUCTURAL)
_DOUBTFUL = {"by", "don", "not", "if", "when", "after", "front", "hold", "next", "stop"}  # in few forms
_DOUBTFUL |= {"left", "away", "toward", "towards", "what", "above", "until", "before", "no"}
_DOUBTFUL |= {"under", "underneath", "beneath", "instead", "rather", "followed", "whether"}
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

    def relation(self, role: str) -> Relation | None:
        meanings = (phrase.meaning for phrase in self.roles.get(role, ()))
        return next((each for each in meanings if isinstance(each, Relation)), None)


def clauses(sentence: Utterance, phrases: Sequence[Phrase]) -> Iterator[Clause]:
    """Raises `Unread` at the first words that are in no clause and are no courtesy."""
    line, at, courtesy = Line([phrase.labels for phrase in phrases]), 0, _BEFORE
    while at < len(phrases):
        matches = [(end, act, roles) for act, form in _FORMS for end, roles in form(line, at).items()]
        if matches:
            end, act, roles = max(matches, key=lambda found: found[0])
            yield Clause(act, phrases[at].start, {role: phrases[span] for role, span in roles})
            at, courtesy = end, _BETWEEN
        elif ends := courtesy(line, at):
            at = max(ends)
        else:
            raise sentence.unread(_culprit(phrases[at:], len(sentence.words)))


def _culprit(rest: Sequence[Phrase], end: int) -> int:
    """The first word that no form has, with the small words that lead to it. Or else the clause's first."""
    for index, phrase in enumerate(rest):
        if isinstance(phrase.meaning, str) and (phrase.meaning not in _SPELT or phrase.meaning in _DOUBTFUL):
            while index and rest[index - 1].meaning in _LEADING:
                index -= 1
            return rest[index].start
    return end if rest[-1].meaning in _LEADING else rest[0].start
