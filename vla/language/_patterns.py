"""A notation for sequences of words, and its matcher.

`(a|b c)` is a choice, `[a]` is optional, `*` repeats, `<name>` is a rule, and `{role: ...}` captures.
`(?=...)` and `(?!...)` look ahead, and `$` is the end. A rule is tried once at each place, and keeps one
reading for each end, so no sentence takes long.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

_PIECE = re.compile(r"<\w+>|\{\w+:|\(\?[=!]|[()\[\]|*}$]|[^\s()\[\]|*}]+")
_SIGNS = {"(", ")", "[", "]", "}", "|", "*", "$", "(?=", "(?!"}

Roles = tuple[tuple[str, slice], ...]
Ends = dict[int, Roles]  # where a match may end. Of two readings, the earlier choice and the option taken win


@dataclass(frozen=True)
class Line:
    """What patterns are matched against: for each place, all that it may pass for."""

    labels: Sequence[frozenset[str]]
    tried: dict[tuple[str, int], Ends] = field(default_factory=dict)


Pattern = Callable[[Line, int], Ends]


def literals(pattern: str) -> set[str]:
    """The words and signs that a pattern itself spells out."""
    return {piece for piece in _PIECE.findall(pattern) if _is_literal(piece)}


class Rules:
    """Named patterns, which other patterns may use."""

    def __init__(self, rules: Mapping[str, str]) -> None:
        self._names = set(rules)
        self._rules = {name: self.compiled(pattern) for name, pattern in rules.items()}

    def compiled(self, pattern: str) -> Pattern:
        pieces = [")", *reversed(_PIECE.findall(pattern))]
        compiled = self._choice(pieces)
        assert not pieces, pattern
        return compiled

    def _choice(self, pieces: list[str]) -> Pattern:
        """Uses up `pieces` from their end, as far as the bracket that closes."""
        options: list[list[str | Pattern]] = [[]]
        while (piece := pieces.pop()) not in (")", "]", "}"):
            if piece == "|":
                options.append([])
            elif piece == "*":
                options[-1].append(_repeated(_sequence([options[-1].pop()])))
            else:
                options[-1].append(piece if _is_literal(piece) else self._part(piece, pieces))
        words = {each[0] for each in options if len(each) == 1 and isinstance(each[0], str)}
        longer = [_sequence(each) for each in options if len(each) != 1 or each[0] not in words]
        return _either([_word(words), *longer] if words else longer)

    def _part(self, piece: str, pieces: list[str]) -> Pattern:
        if piece == "$":
            return lambda line, at: {at: ()} if at == len(line.labels) else {}
        if piece[0] == "<":
            return self._rule(piece[1:-1])
        inner = self._choice(pieces)
        if piece[0] == "{":
            return lambda line, at: {
                end: (*roles, (piece[1:-1], slice(at, end))) for end, roles in inner(line, at).items()
            }
        if piece in ("(?=", "(?!"):
            return lambda line, at: {at: ()} if bool(inner(line, at)) == (piece == "(?=") else {}
        return _either([inner, _sequence([])]) if piece == "[" else inner

    def _rule(self, name: str) -> Pattern:
        assert name in self._names, name

        def match(line: Line, at: int) -> Ends:
            if (name, at) not in line.tried:
                line.tried[name, at] = self._rules[name](line, at)
            return line.tried[name, at]

        return match


def _is_literal(piece: str) -> bool:
    return piece not in _SIGNS and piece[0] not in "<{"


def _word(words: set[str]) -> Pattern:
    return lambda line, at: {at + 1: ()} if at < len(line.labels) and line.labels[at] & words else {}


def _either(options: Sequence[Pattern]) -> Pattern:
    def match(line: Line, at: int) -> Ends:
        ends: Ends = {}
        for option in options:
            for end, roles in option(line, at).items():
                ends.setdefault(end, roles)
        return ends

    return options[0] if len(options) == 1 else match


def _sequence(parts: Sequence[str | Pattern]) -> Pattern:
    patterns = [_word({part}) if isinstance(part, str) else part for part in parts]

    def match(line: Line, at: int) -> Ends:
        ends: Ends = {at: ()}
        for pattern in patterns:
            if not (ends := _extended(ends, pattern, line)):
                break
        return ends

    return patterns[0] if len(patterns) == 1 else match


def _repeated(pattern: Pattern) -> Pattern:
    def match(line: Line, at: int) -> Ends:
        ends: Ends = {}
        new: Ends = {at: ()}
        while new:
            ends |= new
            new = {end: roles for end, roles in _extended(new, pattern, line).items() if end not in ends}
        return dict(reversed(ends.items()))

    return match


def _extended(starts: Ends, pattern: Pattern, line: Line) -> Ends:
    ends: Ends = {}
    for start, before in starts.items():
        for end, roles in pattern(line, start).items():
            ends.setdefault(end, before + roles)
    return ends
