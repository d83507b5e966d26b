"""The one reader of sentences: English in, a typed request or a question out. See docs/language.md."""

from vla.language._lexicon import RESERVED
from vla.language._names import Name
from vla.language._plain import PickAndPlace, pick_and_place, plain_sentence
from vla.language._reader import Rewriter, read
from vla.language._request import (
    Definition,
    Goal,
    Meant,
    Query,
    Question,
    Refusal,
    Request,
    RequestStep,
    Timing,
    Unread,
)
from vla.language._things import IT, Amount, Order, Point, Pointed, Rank, Relation, Side, Things, Way
from vla.language._words import words_of

__all__ = [
    "IT",
    "RESERVED",
    "Amount",
    "Definition",
    "Goal",
    "Meant",
    "Name",
    "Order",
    "PickAndPlace",
    "Point",
    "Pointed",
    "Query",
    "Question",
    "Rank",
    "Refusal",
    "Relation",
    "Request",
    "RequestStep",
    "Rewriter",
    "Side",
    "Things",
    "Timing",
    "Unread",
    "Way",
    "pick_and_place",
    "plain_sentence",
    "read",
    "words_of",
]
