"""What follows "not" or "instead of": a rival to what is moved, or to where it goes."""

from dataclasses import replace

from vla.language._clauses import Clause
from vla.language._everyday import CONTAINERS
from vla.language._lexicon import ANYTHING, COLOUR_WORDS, ONE, SHAPE_WORDS
from vla.language._request import Question, RequestStep
from vla.language._things import Things, with_noun

RIVALS = ("early_rival", "rival")  # their roles in a clause
_CONTRASTS = {"and", "but", "not", "instead", "of", "rather", "than"}
_GENERAL = {*ANYTHING, "container", "dish"}  # these may be another name's thing


def without_rivals(step: RequestStep, clause: Clause) -> RequestStep:
    """The step, so that no rival can be taken for one of its own things."""
    for role in RIVALS:
        for rival in clause.things(role):
            step = _without(step, rival, is_place=not _CONTRASTS.issuperset(clause.words(role)))
        if "table" in clause.words(role) and step.to == "table":
            raise Question("should it go on the table, or not? Say where")
    return step


def _without(step: RequestStep, rival: Things, is_place: bool) -> RequestStep:
    target = step.to if isinstance(step.to, Things) else None
    unclear = Question(f"is {rival} not to be moved, or is nothing to go there? Say only what is to be done")
    if rival.name.noun == ONE and not is_place and target and _colour(target):
        if not _colour(rival) or any(each.amount != "the" and not _colour(each) for each in step.move):
            raise unclear
        is_place = True  # as in "in the blue bowl, not the red one"
    moved = with_noun(rival, step.move[-1].name.noun)
    is_dish = rival.name.noun in {*CONTAINERS, "box"} or (target and rival.name.noun == target.name.noun)
    if not is_place and (not is_dish or any(_may_be(each, moved) for each in step.move)):
        return replace(step, but=(*step.but, moved))
    if target is None or not _may_be(target, rival := with_noun(rival, target.name.noun)):
        return step
    if not _colour(rival) or _colour(target) or target.unlike:
        raise unclear
    return replace(step, to=replace(target, unlike=_colour(rival)))


def _may_be(one: Things, other: Things) -> bool:
    nouns, colours = {one.name.noun, other.name.noun}, {_colour(one), _colour(other)} - {None}
    shapes = {SHAPE_WORDS.get(noun, noun) for noun in nouns}
    return len(colours) < 2 and (len(shapes) == 1 or bool(nouns & _GENERAL))


def _colour(things: Things) -> str | None:
    return next((COLOUR_WORDS[word] for word in things.name.text.split()[:-1] if word in COLOUR_WORDS), None)
