"""The order in which steps are done, where "after", "before" or "first" says so."""

from collections.abc import Sequence

from vla.language._clauses import Clause
from vla.language._request import Question, RequestStep
from vla.language._things import Things
from vla.language._words import Utterance


def in_order(
    steps: Sequence[RequestStep], clauses: Sequence[Clause], sentence: Utterance
) -> tuple[RequestStep, ...]:
    """Only two steps ever change places: of three, it is not clear how many "after" is about."""
    marked = [
        (at, role) for at, each in enumerate(clauses) for role in ("sooner", "later") if role in each.roles
    ]
    against = [(at, role) for at, role in marked if not _is_as_said(clauses, at, role, sentence)]
    if not against:
        return tuple(steps)
    at, role = against[0]
    at_an_end = at == (len(clauses) - 1 if role == "sooner" else 0)
    if len(marked) == 1 and at_an_end and len(steps) == 2 and not any(map(_looks_back, steps)):
        return steps[1], steps[0]
    words = sentence.quote_from(clauses[at].roles[role][0].start)
    raise Question(
        f"what comes first, with {words!r}? Give all the steps in their order, with 'then' between"
    )


def _is_as_said(clauses: Sequence[Clause], at: int, role: str, sentence: Utterance) -> bool:
    clause, is_last = clauses[at], at == len(clauses) - 1
    if role == "later":
        return is_last and at > 0
    if clause.words(role) in (["first"], ["before", "that"]):
        return at == 0
    leads = at == 0 or sentence.words[clause.start - 1].text in (".", ";", "and", "then")
    return leads and not is_last


def _looks_back(step: RequestStep) -> bool:
    """Whether its meaning hangs on the step that was said before it."""
    ranks = (each.rank for each in (*step.move, *step.but, step.to) if isinstance(each, Things))
    return step.to in ("back", "down") or any(rank and rank.order in ("same", "other") for rank in ranks)
