"""What a sentence asks for: a job, a standing order, or to remember something."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from vla.agent._timing import Timing, split_timing
from vla.agent.english import KNOWN_WORDS, Unread, read, read_thing, words_of
from vla.agent.goal import Goal, Refusal, Step, Things, named
from vla.agent.memory import Memory
from vla.perception.view import View
from vla_configs.solids import Solid
from vla_safety.errors import InputError

Rewriter = Callable[[str], str]  # from free text to the plain requests that `read` knows

_NAMING = (
    r"(?:remember (?:that )?)?(?P<name>.+?) (?:is|means) (?P<thing>.+)",
    r"call (?P<thing>(?:the )?\S+ \S+) (?P<name>.+)",
)
_ROUTINE = r"(?:remember (?:that )?)?(?P<name>.+?) means (?P<request>.+)"


@dataclass(frozen=True)
class Order:
    goal: Goal
    timing: Timing | None = None
    rewritten: str | None = None  # what a language model made of it


@dataclass(frozen=True)
class Lesson:
    name: str
    meaning: Solid | Goal


def understand(text: str, memory: Memory, rewriter: Rewriter | None = None) -> Order | Lesson:
    """Raises `Refusal`. Only the user's own sentence ever reaches `rewriter`, and without its times."""
    if not (words := words_of(text)):
        raise InputError('the request is empty; say what to do, such as "put every ball in the blue bowl"')
    names, routines, plain = memory.names, memory.routines, " ".join(words)
    for pattern in _NAMING:
        match = re.fullmatch(pattern, plain)
        if match and (thing := read_thing(match["thing"])) and KNOWN_WORDS.isdisjoint(match["name"].split()):
            return Lesson(match["name"], thing)
    if match := re.fullmatch(_ROUTINE, plain):
        return Lesson(match["name"], read(match["request"], names, routines))
    memory.check_readable(text)
    timing, request = split_timing(text, datetime.now())
    try:
        return Order(read(request, names, routines), timing)
    except Unread:
        if rewriter is None:
            raise
    try:
        return Order(read(rewritten := rewriter(request), names, routines), timing, rewritten)
    except Unread:
        raise Unread("the language model made no task of that; say plainly what goes where") from None


def is_job(text: str, memory: Memory) -> bool:
    """One plain pick and place is the policy's, and so is any sentence that is not read."""
    try:
        meant = understand(text, memory)
    except Unread:
        return " means " in f" {text.casefold()} " or split_timing(text, datetime.now())[0] is not None
    except Refusal:
        return True
    if isinstance(meant, Lesson) or meant.timing or len(meant.goal.steps) > 1:
        return True
    (step,) = meant.goal.steps
    try:
        read(text)
    except Unread:  # it has one of the user's own names
        return True
    plain = [
        isinstance(things, Things) and things.amount != "every" and not things.at
        for things in (*step.move, step.to)
    ]
    return plain != [True, True] or bool(step.but)


def shown(before: View, after: View) -> Goal:
    """The goal of a demonstration: what has come to be in or on something else. Stacks are built last."""
    moved = {t: to for t, to in after.on.items() if t in before.on and before.on[t] != to}
    if unclear := [
        after.describe(t) for t in before.on if t not in after.on or (t in moved and t in after.doubtful)
    ]:
        raise InputError(f"at the end, {unclear[0]}; record it again, and press Home before Success")
    if not moved:
        raise InputError(
            "nothing ends up in or on anything else; record a demonstration that moves something"
        )
    order = sorted(
        moved.items(), key=lambda move: (move[1] is not None, move[1] is not None and not move[1].is_dish)
    )
    return Goal(steps=[Step(move=[named(thing)], to=named(to) if to else "table") for thing, to in order])
