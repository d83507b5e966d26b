"""Turns clauses into steps."""

from collections.abc import Sequence
from dataclasses import replace

from vla.language._clauses import Clause
from vla.language._contrast import without_rivals
from vla.language._everyday import CONTAINERS
from vla.language._grammar import Act
from vla.language._lexicon import ONE
from vla.language._names import Name
from vla.language._order import in_order
from vla.language._referents import INSIDE, Mention, Referents, named_again
from vla.language._request import Destination, Goal, Question, RequestStep
from vla.language._things import IT, Point, Pointed, Relation, Side, Things, Way
from vla.language._verbs import ALOFT, LIFTING
from vla.language._words import Utterance

_OUT = {"out", "off", "from"}
_ON = {"on", "onto", "top", "atop", "upon"}
_HEADINGS: dict[str, Side] = {"left": "left", "right": "right", "back": "behind", "away": "behind"}
_SHIFT = 0.05  # metres, where "move it left" does not say


class Discourse:
    """What a sentence has said so far. All that it names must end up in a step."""

    def __init__(self, sentence: Utterance, points: Sequence[Point] = ()) -> None:
        self._sentence, self._steps = sentence, list[RequestStep]()
        self._referents = Referents(sentence, self._steps, points)
        self._held: Mention | None = None
        self._last: Act | None = None
        self._may_clear = False  # as a routine allows

    def goal(self, clauses: Sequence[Clause]) -> Goal:
        for clause in clauses:
            self._hear(clause)
            self._last = clause.act
        self._set_down(at_the_end=True)
        self._referents.check_all_used()
        if not self._steps:
            raise self._sentence.unread(0)
        steps = in_order(self._steps, clauses, self._sentence)
        return Goal(steps, tuple(self._referents.points), self._may_clear)

    def _hear(self, clause: Clause) -> None:
        match clause.act:
            case Act.ALSO if self._last not in (None, Act.PUT, Act.ALSO):
                raise self._sentence.unread(clause.start)
            case Act.PUT if "move" not in clause.roles and not (self._held or self._referents.noticed):
                self._approach(clause)
            case Act.PUT if self._restates(clause):
                pass
            case Act.PUT | Act.ALSO:
                self._put(clause)
            case Act.PUSH:
                self._push(clause)
            case Act.LIKEWISE:
                self._likewise(clause)
            case Act.HOLD:
                chosen = self._object(clause)
                below = self._referents.anchors(clause.things("to"))
                self._steps.append(RequestStep(chosen.things, Relation("over", below), chosen.but))
            case Act.SWAP:
                chosen = self._object(clause)
                self._steps.append(RequestStep(chosen.things, "swap", chosen.but))
            case Act.GRASP:
                mention = self._object(clause)
                self._held = replace(mention, otherwise=_left_at(clause, mention))
            case Act.NOTICE:
                self._referents.notice(clause, "move")
            case Act.RELEASE:
                self._release(clause)
            case Act.EMPTY | Act.SORT | Act.ROUTINE:
                self._set_down()
                self._steps += self._whole_steps(clause)
            case _:
                raise Question("that asks something and also tells me to act; say one at a time")

    def subject(self, clause: Clause) -> Things:
        """What a question is about."""
        named = self._referents.named(clause.things("move") or [Things(Name(), "every")])
        return self._referents.narrowed(Mention(named), clause).things[0]

    def _whole_steps(self, clause: Clause) -> Sequence[RequestStep]:
        if clause.act is Act.ROUTINE:
            routine = clause.roles["routine"][0].meaning
            assert isinstance(routine, Goal)
            self._may_clear |= routine.may_clear
            return routine.steps
        everything = self._referents.named(clause.things("move") or [Things(Name(), "every")])
        chosen = self._referents.narrowed(Mention(everything), clause)
        if clause.act is Act.SORT:
            return [RequestStep(chosen.things, "own colour", chosen.but)]
        target = self._target(clause) if clause.roles.keys() & {"to", "way"} else "table"
        return [without_rivals(RequestStep(chosen.things, target, chosen.but, _way(clause)), clause)]

    def _put(self, clause: Clause) -> None:
        if self._held and "adverb" in clause.roles:  # as in "pick it up, and put it back"
            self._set_down(at_the_end=True)
        chosen = self._object(clause)
        target = self._target(clause)
        placed = clause.things("source") and not _OUT.intersection(clause.words("source"))
        if placed and clause.relation("to") and any(each.amount != "the" for each in chosen.things):
            raise Question(f"which is to be {target}: {clause.things('source')[0]}, or what is there? Say so")
        if "late_but" in clause.roles and isinstance(target, Things) and target.amount == "any":
            raise Question(f"is the exception to what moves, or to {target}? Name that by its colour")
        stays = any(word.text in ("stay", "stays") for word in self._sentence.words)
        if (stays or clause.words("verb") == ["leave"]) and any(each.several for each in chosen.things):
            raise Question(
                f"should I move {chosen.things[0]}, or leave what is there? Say 'put' to move them"
            )
        if self._steps and "instead" in (*clause.words("rival"), *clause.words("early_rival"), *clause.roles):
            raise Question("does 'instead' take back an earlier step? Say only what is to be done")
        self._steps.append(
            without_rivals(RequestStep(chosen.things, target, chosen.but, _way(clause)), clause)
        )

    def _push(self, clause: Clause) -> None:
        if self._held:
            raise Question("I cannot push what I hold; say either to pick it up or to push it")
        self._put(clause)
        step = self._steps[-1]
        if not (isinstance(step.to, Pointed) or (isinstance(step.to, Relation) and step.to.side != "over")):
            raise Question("I push only along the table; say next to what, or which way and how far")
        self._steps[-1] = replace(step, push=True)

    def _likewise(self, clause: Clause) -> None:
        """Only where the new name cannot be another target, as in "on the red plate, then the blue one"."""
        last = self._steps[-1] if self._last in (Act.PUT, Act.ALSO, Act.LIKEWISE) and self._steps else None
        if not (last and isinstance(to := last.to, Things)):
            raise self._sentence.unread(clause.start)
        nouns = {each.name.noun for each in clause.things("move")}
        rivals = CONTAINERS | {to.name.noun} | ({ONE} if " " in to.name.text else set())
        plain = not (last.but or to.rank or any(each.at for each in last.move))
        chosen = self._object(clause)
        if nouns & rivals or not (plain and (last.way == "in" or to.name.noun in CONTAINERS)):
            raise Question(f"what about {chosen.things[0]}? Say in full what goes where")
        self._steps.append(RequestStep(chosen.things, to, way=last.way))

    def _approach(self, clause: Clause) -> None:
        """With nothing in hand, "move to the red block" only points it out."""
        only_names = clause.things("to") and clause.roles.keys() == {"verb", "way", "to"}
        if clause.words("verb") + clause.words("way") != ["move", "to"] or not only_names:
            raise self._sentence.unread(clause.start)
        self._referents.notice(clause, "to")

    def _restates(self, clause: Clause) -> bool:
        """As the end of "carry it to the bowl, and drop it in it"."""
        again = (
            clause.words("move") == ["it"]
            and clause.words("to") in (["it"], ["there"], [])
            and not clause.relation("to")
        )
        settled = self._last is Act.PUT and not (self._held or self._referents.noticed or clause.things("to"))
        return again and settled and clause.roles.keys() <= {"verb", "move", "way", "to"}

    def _release(self, clause: Clause) -> None:
        if self._held and self._referents.noticed:
            self._steps.append(RequestStep(self._held.things, self._referents.there(clause), self._held.but))
            self._held = None
        elif self._last in (None, Act.GRASP, Act.HOLD):
            self._set_down(at_the_end=True)
            self._steps.append(RequestStep(self._referents.same() if self._steps else (IT,), "down"))
        elif self._last not in (Act.PUT, Act.ALSO, Act.RELEASE):
            raise self._sentence.unread(clause.start)

    def _object(self, clause: Clause) -> Mention:
        named = clause.things("move")
        if named and not (self._held and named_again(named, self._held.things)):
            self._set_down()
            mention = Mention(self._referents.named(map(self._referents.recalled, named)))
        else:
            mention, self._held = self._held or self._referents.pronoun(clause), None
        return self._referents.narrowed(mention, clause)

    def _target(self, clause: Clause) -> Destination:
        if "side" in clause.roles:
            distances = (each.meaning for each in clause.roles.get("distance", ()))
            metres = next((each for each in distances if isinstance(each, float)), _SHIFT)
            return Relation(_HEADINGS.get(clause.words("side")[0], "front"), (), metres)
        if "adverb" in clause.roles:
            return "down" if clause.words("adverb") == ["down"] else "back"
        target = self._referents.place(clause, "to") or self._referents.there(clause)
        if "bearing" in clause.roles:
            if not isinstance(target, Things) or target.at:
                raise self._sentence.unread(clause.roles["bearing"][0].start)
            target = replace(target, at=Relation("under", self._referents.anchors(clause.things("bearing"))))
        way = set(clause.words("way"))
        in_the_air = isinstance(target, Things) and target.name.shape not in ("block", "plate")
        if way == {"over"} and (in_the_air or ALOFT.intersection(clause.words("verb"))):
            raise self._sentence.unread(clause.roles["way"][0].start)
        return target

    def _set_down(self, at_the_end: bool = False) -> None:
        """What is in the hand may stay there only if nothing else is to be picked up."""
        held = self._held
        if held and held.otherwise and (at_the_end or held.otherwise != "hand"):
            self._steps.append(RequestStep(held.things, held.otherwise, held.but))
            self._held = None
        elif held:
            raise held.unused()


def _left_at(clause: Clause, mention: Mention) -> Destination | None:
    """Where a grasp leaves things if no more is said. A bare "out" says too little about "everything"."""
    words, verbs = set(clause.words("source")), set(clause.words("verb"))
    known = clause.things("source") or clause.words("move") or not any(t.several for t in mention.things)
    lifts = bool(verbs & LIFTING) and "out" not in verbs
    if words & (_OUT - {"from"} if lifts else _OUT) and "table" not in words and known:
        return "table"
    takes = verbs & {"take", "get"} and all(each.amount == "the" for each in mention.things)
    return "hand" if lifts or takes else None


def _way(clause: Clause) -> Way:
    words = set(clause.words("way"))
    return "in" if words & INSIDE else "on" if words & _ON else "to"
