"""A notation for sequences of words, compiled to regular expressions over words that each end in a space.

`(a|b c)` is a choice, `[a]` is optional, `*` repeats, `<name>` is a rule, and `{role: ...}` captures.
`(?=...)` and `(?!...)` look ahead, and `$` is the end.
"""

import re
from collections.abc import Mapping

_PIECE = re.compile(r"<\w+>|\{\w+:|\(\?[=!]|[()\[\]|*}$]|[^\s()\[\]|*}]+")
_SIGNS = {"(": "(?:", "[": "(?:", "]": ")?", "}": ")"}
_SIGNS |= {sign: sign for sign in (")", "|", "*", "$", "(?=", "(?!")}


def compiled(pattern: str, rules: Mapping[str, str]) -> re.Pattern[str]:
    return re.compile(_expression(pattern, rules))


def literals(pattern: str) -> set[str]:
    """The words and signs that a pattern itself spells out."""
    return {piece for piece in _PIECE.findall(pattern) if piece not in _SIGNS and piece[0] not in "<{"}


def _expression(pattern: str, rules: Mapping[str, str]) -> str:
    def translate(piece: str) -> str:
        if piece[0] == "<":
            return f"(?:{_expression(rules[piece[1:-1]], rules)})"
        if piece[0] == "{":
            return f"(?P<{piece[1:-1]}>"
        return _SIGNS.get(piece) or f"{re.escape(piece)} "

    return "".join(map(translate, _PIECE.findall(pattern)))
