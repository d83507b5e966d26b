"""A user's own sentence patterns, one a line."""

import re
from pathlib import Path

from vla_configs import read_text
from vla_safety.errors import InputError

_EXAMPLE = "drop the {object} into the {target}"


def read_wordings(path: Path) -> tuple[str, ...]:
    """Blank lines, and lines that start with #, are skipped."""
    wordings = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        line = " ".join(line.replace("\ufeff", "").split())
        if not line or line.startswith("#"):
            continue
        line = re.sub(r"\{\s*(\w+)\s*\}", lambda field: f"{{{field[1].lower()}}}", line)
        if set(re.findall(r"\{[^{}]*\}?|\}", line)) != {"{object}", "{target}"}:
            raise InputError(
                f"{path}, line {number}: use {{object}} and {{target}} and no other field, as in: {_EXAMPLE}"
            )
        wordings.append(line)
    if not wordings:
        raise InputError(f"{path} has no sentence; write one a line, such as: {_EXAMPLE}")
    return tuple(wordings)
