"""The one reader of sentences: English in, a typed request or a question out. See docs/language.md."""

from vla.language._lexicon import RESERVED
from vla.language._names import Name
from vla.language._plain import PickAndPlace, pick_and_place, plain_sentence
from vla.language._reader import Rewriter, read
from vla.language._request import (
    Definition,
    Goal,
    Question,
    Refusal,
    Request,
    Step,
    Things,
    Timing,
    Unread,
)
from vla.language._words import words_of

__all__ = [
    "RESERVED",
    "Definition",
    "Goal",
    "Name",
    "PickAndPlace",
    "Question",
    "Refusal",
    "Request",
    "Rewriter",
    "Step",
    "Things",
    "Timing",
    "Unread",
    "pick_and_place",
    "plain_sentence",
    "read",
    "words_of",
]
