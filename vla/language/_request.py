"""All that a sentence can become, whoever reads it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from vla.language._names import Name
from vla.language._things import Place, Point, Pointed, Relation, Things, Way, names_in, where
from vla_configs.solids import OBJECT_SHAPES, Solid

MOST_STEPS, MOST_NAMES = 20, 10

# "Down" is in or on what a thing is held over, or else on the table. "Back" is where it was at the start.
Destination = Place | Literal["own colour", "hand", "down", "back", "swap"]
Ask = Literal["what", "where", "whether", "how many", "held"]


class Refusal(Exception):
    """The request cannot be done, and why."""


class Question(Refusal):
    """The request could mean several things."""


class Unread(Question):
    """Some of the words mean nothing to the reader."""


@dataclass(frozen=True)
class RequestStep:
    """What should go where."""

    move: tuple[Things, ...]
    to: Destination
    but: tuple[Things, ...] = ()
    way: Way = "to"
    push: bool = False  # along the table, and not lifted

    def __post_init__(self) -> None:
        if not 1 <= len(self.move) <= MOST_NAMES or len(self.but) > MOST_NAMES:
            raise Refusal(f"a step may name 1 to {MOST_NAMES} things; split it")

    def __str__(self) -> str:
        move, but = (" and ".join(map(str, part)) for part in (self.move, self.but))
        move += f" except {but}" * bool(but)
        match self.to:
            case Relation() | Pointed() if self.push:
                return f"push {move} {self.to}"
            case "own colour":
                return f"sort {move} by colour"
            case "hand":
                return f"pick up {move}"
            case "swap":
                return f"swap {move}"
            case "down" | "back":
                return f"put {move} {self.to}"
            case Relation("over"):
                return f"hold {move} {self.to}"
            case Relation(_, ()):
                return f"move {move} {self.to}"
            case place:
                return f"put {move} {where(place, self.way)}"

    def check_built_in(self) -> None:
        """Raises `Refusal` unless the step could be about the built-in solids."""
        for name in self.names():
            if not name.built_in:
                raise Refusal(
                    f"I see no {name}; this table has blocks, cylinders, balls, bowls and plates, "
                    "and others come with --objects"
                )
        if self.way == "in" and isinstance(self.to, Things) and self.to.name.shape in OBJECT_SHAPES:
            raise Question(f"nothing goes in {self.to}, which is solid; do you mean a bowl, or on top of it?")

    def names(self) -> Iterator[Name]:
        for things in (*self.move, *self.but, self.to):
            yield from names_in(things)


@dataclass(frozen=True)
class Goal:
    """Steps, in the order in which they are to be done."""

    steps: tuple[RequestStep, ...]
    points: tuple[Point, ...] = ()  # each settles a choice between things that fit one name
    may_clear: bool = False  # whatever is in the way may be moved aside

    def __post_init__(self) -> None:
        if not 1 <= len(self.steps) <= MOST_STEPS:
            raise Refusal(f"a request may have 1 to {MOST_STEPS} steps; split it")

    def __str__(self) -> str:
        return ", then ".join(map(str, self.steps))

    def names(self) -> list[Name]:
        return [name for step in self.steps for name in step.names()]

    @property
    def counts(self) -> bool:
        """Whether one more thing on the table, such as behind the hand, could change what is to be moved."""
        return any(things.amount == "every" or things.rank for step in self.steps for things in step.move)


@dataclass(frozen=True)
class Timing:
    """The times of a standing order, in seconds."""

    period: float  # between two looks
    duration: float

    def __str__(self) -> str:
        return f"look every {self.period:g} s, for {self.duration:.0f} s"


@dataclass(frozen=True)
class Request:
    """A sentence that asks for motion."""

    goal: Goal
    timing: Timing | None = None
    delay: float = 0.0  # seconds before it begins
    mended: tuple[tuple[str, str], ...] = ()  # each typo, and the word that it was read as
    ruled_out: tuple[Things, ...] = ()  # named after "not" or "instead of"; the goal already avoids them
    rewritten: str | None = None  # what a language model made of the sentence

    @property
    def understood(self) -> tuple[str, ...]:
        """One line for each step."""
        first, *later = map(str, self.goal.steps)
        return (f"wait {self.delay:g} s, then {first}" if self.delay else first, *later)

    @property
    def notes(self) -> tuple[str, ...]:
        """How the sentence was taken, where that is more than its steps say."""
        notes = [f"read {typo!r} as {word!r}" for typo, word in self.mended]
        notes += [f"not {things}" for things in self.ruled_out]
        notes += ["I may move what is in the way"] * self.goal.may_clear
        notes += [f"taken as {self.rewritten!r}"] if self.rewritten else []
        return (*notes, str(self.timing)) if self.timing else tuple(notes)


@dataclass(frozen=True)
class Query:
    """A sentence that asks about the table, and moves nothing."""

    ask: Ask
    things: Things

    notes = ()

    @property
    def understood(self) -> tuple[str, ...]:
        things = self.things
        lines = {
            "what": f"name {things}",
            "where": f"say where to find {things}",
            "whether": f"say whether I see {things}",
            "how many": f"count {things}",
            "held": "say what I hold",
        }
        return (lines[self.ask],)


@dataclass(frozen=True)
class Definition:
    """A sentence that gives a thing or a routine a name, to be remembered."""

    name: str
    meaning: Solid | Name | Goal | Pointed


Meant = Request | Query | Definition
