"""Settles what "it", "them", "there" and "the green one" stand for, or asks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from vla.language._clauses import Clause
from vla.language._lexicon import ONE, SHAPE_WORDS
from vla.language._names import Name
from vla.language._request import Destination, Question, RequestStep
from vla.language._things import IT, Place, Point, Pointed, Rank, Relation, Things, with_noun
from vla.language._words import Utterance
from vla_configs.solids import DISH_SHAPES

INSIDE = {"in", "into", "inside", "within"}


@dataclass(frozen=True)
class Mention:
    """Things that a clause has named, and that still have nowhere to go."""

    things: tuple[Things, ...]
    but: tuple[Things, ...] = ()
    otherwise: Destination | None = None  # where they go, unless the next clause says

    def unused(self) -> Question:
        things = " and ".join(map(str, self.things))
        return Question(f"where should {things} go? Say where, or end with picking it up")


class Referents:
    """All that a later word may stand for: what was pointed out, and what the `steps` so far have named."""

    def __init__(self, sentence: Utterance, steps: Sequence[RequestStep], points: Sequence[Point]) -> None:
        self._sentence, self._steps = sentence, steps
        self.points = list(points)  # for "this" and "there", in turn
        self.noticed: Mention | None = None
        self._earlier: list[Things] = []  # noticed before that, so only their names can bring them back
        self._noun: str | None = None  # of what was last to be moved

    def notice(self, clause: Clause, role: str) -> None:
        self._earlier += self.noticed.things if self.noticed else ()
        self.noticed = self.narrowed(Mention(self.named(clause.things(role))), clause)

    def check_all_used(self) -> None:
        if self.noticed or self._earlier:
            raise (self.noticed or Mention(tuple(self._earlier))).unused()

    def pronoun(self, clause: Clause) -> Mention:
        """What a clause moves if it names nothing, and nothing has been picked up."""
        if self.noticed and not self._earlier:
            mention, self.noticed = self.noticed, None
            return mention
        if self.points and clause.words("move")[0] in ("this", "that"):
            return Mention((Things(Name(), at=Pointed(self.points.pop(0))),))
        if self.noticed:
            raise Question("which of those do you mean? Name it")
        return self._moved_before(clause)

    def recalled(self, things: Things) -> Things:
        """After "find the red block", "the block" is that one."""
        latest = self.noticed.things if self.noticed else ()
        fitting = [each for each in (*self._earlier, *latest) if named_again([things], [each])]
        if len(fitting) != 1:
            return things
        self._earlier = [each for each in self._earlier if each not in fitting]
        left = tuple(each for each in latest if each not in fitting)
        self.noticed = Mention(left) if left else None
        return fitting[0]

    def _moved_before(self, clause: Clause) -> Mention:
        """The last step's one thing for "it". For "them", all that moved, unless it could be only part."""
        if not self._steps and clause.words("move") == ["it"]:
            return Mention((IT,))
        if not self._steps:
            raise self._sentence.unread(clause.roles["move"][0].start)
        word, last = clause.words("move")[0], self._steps[-1]
        plural, steps = word in ("them", "both"), [last]
        if plural and len(self._steps) == 2 and not any(map(_moves_several, self._steps)):
            steps = list(self._steps)
        several = len(steps) > 1 or _moves_several(last)
        clear = several and steps == self._steps if plural else not several
        things = tuple(Things(t.name) if t.name.solid else t for step in steps for t in step.move)
        by_place = any(each.at or each.rank or each.amount == "any" for each in (*things, *last.but))
        if clear and by_place and steps == [last]:
            return Mention(self.same())
        if not clear or by_place:
            raise Question(f"what do you mean by {word!r}? Name it")
        return Mention(things, tuple(each for step in steps for each in step.but))

    def same(self) -> tuple[Things, ...]:
        """What the last step moved, which its own words might no longer find."""
        return tuple(
            Things(
                each.name, "every" if each.several else "the", rank=None if each.name.solid else Rank("same")
            )
            for each in self._steps[-1].move
        )

    def narrowed(self, mention: Mention, clause: Clause) -> Mention:
        """With the clause's source and exceptions."""
        things = mention.things
        if source := self._source(clause):
            if any(each.at not in (None, source) for each in things):
                raise Question(f"where is {things[0]}? Give it one place")
            things = tuple(replace(each, at=source) for each in things)
        but = [with_noun(each, self._noun) for each in clause.things("but") + clause.things("late_but")]
        if dish := next((each for each in but if each.name.shape in DISH_SHAPES), None):
            raise Question(f"what should be left out: what is {dish.name.preposition} {dish}? Name it")
        return Mention(things, (*mention.but, *but))

    def _source(self, clause: Clause) -> Place | None:
        words = set(clause.words("source"))
        if "not" in words or words & {"under", "underneath", "beneath", "with", "has"}:
            return Relation("outside" if "not" in words else "under", self.anchors(clause.things("source")))
        return self.place(clause, "source")

    def there(self, clause: Clause) -> Place:
        """What was pointed out, or else the last target, where no object could be meant instead."""
        words, last = {*clause.words("way"), *clause.words("to")}, self._last_target()
        if self.points and words & {"there", "here", "this", "that"}:
            return Pointed(self.points.pop(0))
        if self.noticed and len(self.noticed.things) == 1:
            (place,), self.noticed = self.noticed.things, None
            if place.at and place.name.shape not in DISH_SHAPES and "it" not in clause.words("to"):
                raise Question(f"where do you mean: {place}, or where that is? Name it")
            return place
        if last and last.amount == "the" and not (last.at or last.rank) and words & {"there", *INSIDE}:
            return last
        start = clause.roles["way"][0].start if "way" in clause.roles else clause.start
        cut_short = words in ({"in"}, {"on"}) and start + 1 == len(self._sentence.words)
        raise self._sentence.unread(start + cut_short)

    def place(self, clause: Clause, role: str) -> Place | None:
        if relation := clause.relation(role):
            return replace(relation, of=self.anchors(relation.of))
        if not (named := clause.things(role)):
            return "table" if "table" in clause.words(role) else None
        if (place := named[0]).name.noun != ONE:
            return self.recalled(place)
        if place.rank == Rank("other") and place.name.text == ONE:
            return with_noun(place, self._noun)
        last, words = self._last_target(), {*clause.words("way" if role == "to" else role)}
        fitting = {"bowl"} if words & {"out", *INSIDE} else {"block", "plate"}
        fitting |= {"bowl"} if words & {"to", "from"} else set()
        said = (self._noun, last.name.noun if last and clause.words("verb") != ["stack"] else None)
        nouns = {SHAPE_WORDS[noun]: noun for noun in said if noun and SHAPE_WORDS.get(noun) in fitting}
        if len(nouns) != 1:
            raise Question(f"what is {place}: a block, a bowl or a plate?")
        return with_noun(place, nouns.popitem()[1])

    def anchors(self, named: Iterable[Things]) -> tuple[Things, ...]:
        """In "next to it", only something that was pointed out can be meant."""
        found = []
        for things in named:
            if things == IT and not (self.noticed and len(self.noticed.things) == 1):
                raise Question("what do you mean by 'it'? Name it")
            things = self.noticed.things[0] if self.noticed and things == IT else things
            found.append(self.recalled(with_noun(things, self._noun)))
        return tuple(found)

    def named(self, named: Iterable[Things]) -> tuple[Things, ...]:
        found = []
        for things in named:
            found.append(things := with_noun(things, self._noun))
            self._noun = things.name.noun
        return tuple(found)

    def _last_target(self) -> Things | None:
        return to if self._steps and isinstance(to := self._steps[-1].to, Things) else None


def named_again(later: Sequence[Things], earlier: Sequence[Things]) -> bool:
    """Whether things are named again, in the same words or in fewer."""
    return len(later) == len(earlier) and all(
        (again == first and first.amount != "any")
        or (
            again == Things(again.name)
            and not first.several
            and again.name.noun == first.name.noun
            and set(again.name.text.split()) <= set(first.name.text.split())
        )
        for again, first in zip(later, earlier, strict=True)
    )


def _moves_several(step: RequestStep) -> bool:
    return len(step.move) > 1 or step.move[0].several
