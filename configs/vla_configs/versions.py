"""Stored records carry a format version, and are upgraded on reading before today's classes see them."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from vla_safety.errors import InputError

Record = dict[str, Any]
Step = Callable[[Record], Record]
"""Turns a record of one version into the next. It works on plain data, and imports no live class."""


def current(steps: Sequence[Step]) -> int:
    """The version that is written today: the first step reads version 1, and each adds one."""
    return len(steps) + 1


def upgraded(data: object, steps: Sequence[Step], source: str | Path) -> Record:
    """`data` in the current version, whichever release stored it in `source`."""
    version = data.get("version") if isinstance(data, dict) else None
    if not isinstance(data, dict) or type(version) is not int or version < 1:
        raise InputError(f"{source} is damaged: it states no format version; restore it, or make it again")
    if version > current(steps):
        raise InputError(
            f"{source} has format version {version}, and this release reads up to {current(steps)}; "
            "upgrade vla-controller"
        )
    record = dict(data)
    try:
        for step in steps[version - 1 :]:
            record = step(record)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{source} is damaged: it does not follow format version {version}; restore it, or make it again"
        ) from None
    return record | {"version": current(steps)}


def read_record(path: Path, steps: Sequence[Step]) -> Record:
    """The JSON file at `path`, upgraded."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is cut short or damaged; restore it, or make it again") from None
    return upgraded(data, steps, path)
