"""Sentences for tasks, and sentences that are no task.

In a pattern, `(a|b|)` is a choice, `<name>` is a rule from `_RULES`, and `{object}` and
`{target}` are the two things. `<in>` and `<into>` suit the target's shape.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from numpy.random import Generator

from vla_configs.solids import SYNONYMS
from vla_sim.things import Task, Thing

T = TypeVar("T")

_RULES = {
    "put": "(put|put|place|place|set|drop|lay|leave|stack|position|deposit|stick|rest|pop|plop|toss|lower"
    "|release|load|stow|store|park|set down|put down|throw|slip|balance|pile|insert|add|sit|tuck|dump)",
    "move": "(move|move|bring|carry|take|transfer|shift|deliver|relocate|transport|get|send|lift|haul|pass)",
    "grab": "(pick up|pick up|pick|grab|take|get|lift|grasp|fetch|find|grip|collect|locate|lift up|seize|go get|hold)",
    "then": "(and|and|and then|then|, then|,|, and|, after that|. now|. next|and afterwards)",
    "it": "(it|it|it|that|it down|this)",
    "the": "(the|the|the|the|the|the|that|this|a|my|our|your|)",
    "must": "(should|must|needs to|has to|ought to|is to|is supposed to|is meant to|can|will|shall)",
    "be": "(go|be|end up|sit|be placed|be put|be moved|land|lie|rest|stay|live|be set)",
    "want": "(i want|i need|i would like|i'd like|we need|we want|let's have|i'd love|i expect|i prefer)",
    "opening": "(now|ok|okay|hey|robot|hey robot|next|first|just|kindly|go ahead and|can you|could you|would you"
    "|will you|try to|let's|i want you to|i need you to|i'd like you to|your task is to|your job is to|you should"
    "|it's time to|be sure to|remember to|carefully|gently|quickly|slowly|help me|alright|hello|do me a favour and"
    "|when you are ready|if you can|use the gripper to|don't forget to|would you mind|how about you|why don't you)",
    "closing": "(now|for me|thanks|thank you|right now|carefully|gently|slowly|quickly|if you can|ok|robot|right away"
    "|when you can|and let go|and release it|and stop|and you are done|would you|at once|for us|and leave it there"
    "|if you don't mind|without dropping it|over there|next|again|today)",
    "from": "(|||||from the table|off the table|over there|you see|in front of you|on the table|lying there)",
}
_PREPOSITIONS = {
    "bowl": {
        "in": "(in|in|in|into|inside|inside of|within|down in)",
        "into": "(into|to|in|over to|inside|in to)",
    },
    "other": {
        "in": "(on|on|on|onto|on top of|atop|upon|on the top of|over)",
        "into": "(onto|to|on|on top of|over to|on to|to the top of)",
    },
}

_COMMANDS = (
    "<put> <the> {object} <in> <the> {target}",
    "<put> <the> {object} <from> (|||down|away|up|right|gently|neatly) <in> <the> {target}",
    "<move> <the> {object} <from> (|||over|across|up and) <into> <the> {target}",
    "<grab> <the> {object} <from> <then> <put> <it> <in> <the> {target}",
    "<grab> <the> {object} (|up) <then> <move> (it|it|) <into> <the> {target}",
    "<grab> <the> {object} <then> <move> it to <the> {target} <then> (let go|drop it|release it|put it down|set it <in> it)",
    "(make sure|ensure|see that|see to it that|arrange that) <the> {object} (is|ends up|goes|sits|lands|gets) <in> <the> {target}",
    "(make|have|let|help) <the> {object} <be> <in> <the> {target}",
    "(find|locate|look for|spot|look at|see|go to|go for) <the> {target} <then> <put> <the> {object} (<in> it|there|inside|on top)",
    "(fill|load|top|cover|stock|crown) <the> {target} (|up) (with|using) <the> {object}",
    "(give|hand|feed|bring) <the> {target} <the> {object}",
    "use <the> {target} (to hold|for|as a place for|as the base for|to store|to support) <the> {object}",
    "(use|using|with) <the> {object} (to|,) (fill|top|cover) <the> {target}",
    "<put> <in> <the> {target} <the> {object}",
    "(reach for|go to|go for|head to|move to|close on) <the> {object} <then> (<put>|<move>) it <in> <the> {target}",
)
_STATEMENTS = (
    "(|the) {object} (<in>|<into>|goes <in>|->) (|the) {target}",
    "<the> {object} (goes|belongs|goes right|moves|fits|is going|is wanted) <in> <the> {target}",
    "<the> {object} <must> <be> <in> <the> {target}",
    "<want> <the> {object} (|||to be|to go|placed|put|moved|stacked|sitting) <in> <the> {target}",
    "<in> <the> {target} (,|) (<put>|<move>|<want>|you should <put>) <the> {object}",
    "<into> <the> {target} (goes|with|must go|should go|belongs|comes) <the> {object}",
    "<the> {target} (needs|gets|wants|takes|receives|is for|is waiting for|is missing|awaits) <the> {object} (|||<in> it)",
    "<the> {target} <must> (hold|get|contain|receive|have|carry|support|end up with|be holding) <the> {object} (|||<in> it)",
    "<the> {target} is (where|the place where|the spot where) (<the> {object} (goes|belongs|<must> <be>)|<want> <the> {object}|you <put> <the> {object})",
    "<the> {target} is the (place|spot|home|destination|goal|target) (for|of) <the> {object}",
    "(the destination|the place|the goal|the target|the home) (of|for) <the> {object} is <the> {target}",
    "(see|there is|there's|you see|notice|look at|that's) <the> {object} (,|.|?) (<put> it|it goes|it belongs|<want> it) <in> <the> {target}",
    "(see|there is|there's|you see|notice|look at|that's) <the> {target} (,|.|?) (<put>|<want>) <the> {object} (<in> it|there)",
    "<the> {object} (,|:|-) <put> it <in> <the> {target}",
    "<the> {target} (,|:|-) <put> <the> {object} (<in> it|there)",
    "(object|item|pick|source) {object} (,|) (target|destination|place|goal) {target}",
    "(it is|it's) <the> {object} that (goes|belongs|<must> <be>|<want>) <in> <the> {target}",
    "(it would be great|it would help|i'd be glad) if (you <put> <the> {object}|<the> {object} (was|were|went)) <in> <the> {target}",
    "<want> <the> {target} to (hold|have|contain|get|carry) <the> {object}",
    "(the goal is|the task is|the plan is|we are done with|finish with|end with) <the> {object} <in> <the> {target}",
    "<put> <the> {object} so (|that) it (sits|is|rests|lies) <in> <the> {target}",
    "(after|once) you <grab> <the> {object} (,|) <put> it <in> <the> {target}",
)
# Never trained on: they make the suite `unseen`.
HELD_OUT_PATTERNS = (
    "the {object} is what i want <in> the {target}",
    "any chance of getting the {object} <into> the {target}?",
    "snatch the {object}, then settle it <in> the {target}",
    "what the {target} lacks is the {object}",
    "<in> the {target} is where i'd keep the {object}",
    "ferry the {object} all the way to the {target}",
    "i was hoping to find the {object} <in> the {target}",
    "present the {target} with the {object}",
    "your next step: the {object}, <in> the {target}",
    "tidy up by placing the {object} <in> the {target}",
)

_NO_TASKS = (
    "(don't|do not|never|you must not|you should not|no need to|i don't want you to|don't you|do not ever|try not to)"
    " (<put>|<move>) <the> {object} <in> <the> {target}",
    "<the> {object} (should not|must not|does not|doesn't|shouldn't|can't|must never) <be> <in> <the> {target}",
    "(i don't want|i do not want|avoid putting|stop putting|avoid placing) <the> {object} <in> <the> {target}",
    "(<put>|<move>) <the> {object} (next to|beside|near|behind|in front of|under|underneath|below|left of"
    "|to the left of|to the right of|away from|far from|around|anywhere but|outside|close to) <the> {target}",
    "(take|remove|get|lift|pull|keep|pick|move|knock) <the> {object} (out of|off|from|off of|out from) <the> {target}",
    "(is|was|why is|who put|did you put|have you seen|when was) <the> {object} <in> <the> {target}",
    "(swap|compare|count|describe|paint|break|wash|hide|look at|point at|show me) <the> {object} (and|with|or) <the> {target}",
    "<put> <the> {object} <in> <the> {target} <then> (<put>|) <the> {object} <in> <the> {target}",
    "<put> <the> {object} and <the> {object} <in> <the> {target}",
    "<put> (all the|every|each|all|both|everything but the|everything except the) {object} <in> <the> {target}",
    "(<grab>|<put>|<move>|push|shake|where is|what is|touch|spin|wash|give me|i like|point at) <the> ({object}|{target})",
    "<put> (it|something|that|everything|them) <in> <the> {target}",
    "<put> <the> {object} (down|away|somewhere|there|back|on the floor|on the table)",
    "({object}|{target})",
    "(make|cook|bring|get|buy|order|pour|fetch|give) (me|us|) (a|some|the|my) (coffee|tea|sandwich|pizza|drink|water|dinner|keys|phone)",
    "(open|close|clean|fix|wash|paint|lock|check|fold|turn on|turn off) (the|my|a) (door|window|table|room|light|drawer|car|laundry|dishes)",
    "(what|where|who|how|why|when) (is|are|was|do|can) (the|you|it|we|this|my) (time|weather|doing|name|here|going|do|today)",
    "(hello|hi|stop|wait|go home|thanks|good morning|dance|wave|sing a song|tell me a joke|do nothing|never mind|yes|no|help)",
)
HELD_OUT_NO_TASKS = (
    "brew an espresso",
    "what day is it today?",
    "water the plants in the kitchen",
    "write a poem about robots",
    "call my sister",
    "play some music",
    "how tall is the {object}?",
    "i think the {target} looks nice",
    "leave the {object} alone",
    "do a little spin",
    "the quick brown fox jumps over the lazy dog",
    "book a table for two",
)

_NOUN_PHRASES = (
    *["{colour} {shape}"] * 14,
    "{colour} (coloured|colored) {shape}",
    "(small|little|big|nice|other|shiny|plastic|wooden|bright|empty) {colour} {shape}",
    "{shape} (that is|which is|that's|coloured|painted|colored) {colour}",
)

Span = tuple[int, int]


@dataclass(frozen=True)
class GeneratedSentence:
    """An instruction. `spans` are where the object's colour and shape, then the target's, stand in `text`."""

    text: str
    spans: tuple[Span | None, Span | None, Span | None, Span | None] = (None, None, None, None)


def name_of(thing: Thing, rng: Generator) -> Thing:
    """The thing under its usual words, or synonyms."""
    colour, shape = (SYNONYMS[word] for word in (thing.colour, thing.shape))
    return Thing(
        pick(colour, rng) if rng.random() < 0.2 else colour[0],
        pick(shape, rng) if rng.random() < 0.45 else shape[0],
    )


def describe(
    task: Task, rng: Generator, pattern: str | None = None, names: Task | None = None
) -> GeneratedSentence:
    """A sentence that asks for `task`. `names` replaces the things' words; a colour may be empty."""
    if pattern is None:
        pattern = pick(_COMMANDS + _STATEMENTS + _COMMANDS[:5] * 2, rng)
        if rng.random() < (0.35 if pattern in _COMMANDS else 0.05):
            pattern = f"<opening> {pattern}"
        if rng.random() < 0.2:
            pattern += " <closing>"
    names = names or Task(name_of(task.object, rng), name_of(task.target, rng))
    prepositions = _PREPOSITIONS["bowl" if task.target.shape == "bowl" else "other"]
    text = _expand(pattern, _RULES | prepositions, rng)
    for role, thing in (("object", names.object), ("target", names.target)):
        phrase = pick(_NOUN_PHRASES, rng) if thing.colour else "{shape}"
        marked = phrase.format(colour=f"{{{role}.colour}}", shape=f"{{{role}.shape}}")
        text = text.replace(f"{{{role}}}", _expand(marked, {}, rng))

    spans: dict[str, Span] = {}
    while field := re.search(r"\{(\w+)\.(\w+)\}", text):
        word = getattr(getattr(names, field[1]), field[2])
        spans[f"{field[1]} {field[2]}"] = field.start(), field.start() + len(word)
        text = text[: field.start()] + word + text[field.end() :]
    found = spans.get
    return GeneratedSentence(
        text, (found("object colour"), found("object shape"), found("target colour"), found("target shape"))
    )


def no_task(task: Task, rng: Generator, patterns: Sequence[str] = _NO_TASKS) -> GeneratedSentence:
    """A sentence that asks for no single pick and place, though it may mention `task`'s things."""
    pattern = pick(patterns, rng)
    if patterns is _NO_TASKS and rng.random() < 0.2:
        pattern = pick((f"<opening> {pattern}", f"{pattern} <closing>"), rng)
    return GeneratedSentence(describe(task, rng, pattern).text)


def pick(choices: Sequence[T], rng: Generator) -> T:
    return choices[int(rng.random() * len(choices))]


def _expand(text: str, rules: dict[str, str], rng: Generator) -> str:
    text = re.sub(r"<(\w+)>", lambda match: rules[match[1]], text)
    while "(" in text:
        text = re.sub(r"\(([^()]*)\)", lambda match: pick(match[1].split("|"), rng), text)
    return re.sub(r" ([,.?:])", r"\1", " ".join(text.split()))
