"""All that a sentence can become, whoever reads it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from vla.language._names import Name
from vla_configs.solids import OBJECT_SHAPES, Solid

MOST_STEPS, MOST_NAMES = 20, 10

Amount = Literal["the", "any", "every"]
Way = Literal["in", "on", "to"]  # as the user said it; "to" leaves it open


class Refusal(Exception):
    """The request cannot be done, and why."""


class Question(Refusal):
    """The request could mean several things."""


class Unread(Question):
    """Some of the words mean nothing to the reader."""


@dataclass(frozen=True)
class Things:
    """A choice among the things on the table: by name, by number and by place."""

    name: Name
    amount: Amount = "the"
    at: "Things | Literal['table'] | None" = None
    unlike: str | None = None  # a colour that they do not have
    count: int = 1  # "the" two are all that there are, and "any" two are chosen

    @staticmethod
    def of(solid: Solid) -> "Things":
        return Things(Name(str(solid)))

    @property
    def several(self) -> bool:
        return self.amount == "every" or self.count > 1

    @property
    def kind(self) -> str:
        """In words, without the amount."""
        name = f"non-{self.unlike} {self.name}" if self.unlike else str(self.name)
        if self.count > 1:
            name = f"{self.count} {name}{'es' if name.endswith(('s', 'x', 'ch', 'sh')) else 's'}"
        return f"{name} that is {_where(self.at)}" if self.at else name

    def __str__(self) -> str:
        return f"{self.amount} {self.kind}"


@dataclass(frozen=True)
class Step:
    """What should go where."""

    move: tuple[Things, ...]
    to: Things | Literal["table", "own colour"]
    but: tuple[Things, ...] = ()
    way: Way = "to"

    def __post_init__(self) -> None:
        if not 1 <= len(self.move) <= MOST_NAMES or len(self.but) > MOST_NAMES:
            raise Refusal(f"a step may name 1 to {MOST_NAMES} things; split it")

    def __str__(self) -> str:
        move, but = (" and ".join(map(str, part)) for part in (self.move, self.but))
        move += f" except {but}" * bool(but)
        return (
            f"sort {move} by colour" if self.to == "own colour" else f"put {move} {_where(self.to, self.way)}"
        )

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
            inner: Things | str | None = things
            while isinstance(inner, Things):
                yield inner.name
                inner = inner.at


@dataclass(frozen=True)
class Goal:
    """Steps, in the order in which they are to be done."""

    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.steps) <= MOST_STEPS:
            raise Refusal(f"a request may have 1 to {MOST_STEPS} steps; split it")

    def __str__(self) -> str:
        return ", then ".join(map(str, self.steps))

    def names(self) -> list[Name]:
        return [name for step in self.steps for name in step.names()]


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
        notes += [f"taken as {self.rewritten!r}"] if self.rewritten else []
        return (*notes, str(self.timing)) if self.timing else tuple(notes)


@dataclass(frozen=True)
class Definition:
    """A sentence that gives a thing or a routine a name, to be remembered."""

    name: str
    meaning: Solid | Goal


def _where(place: Things | str, way: Way = "to") -> str:
    if not isinstance(place, Things):
        return f"on the {place}"
    return f"{place.name.preposition if way == 'to' else way} {place}"
