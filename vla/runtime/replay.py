"""Runs a log through the gate again, in the same memory whatever its length. It cannot reach a robot."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import tee
from pathlib import Path

import numpy as np

from vla.runtime import _log_format as log_format
from vla.runtime._log_format import Message
from vla.runtime._log_reader import MALFORMED, IncompleteLog, UnfinishedLog, read_log
from vla_drivers.arm import Tick
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.gate import Gate
from vla_safety.types import Decision

_SAME = 1e-9  # radians


@dataclass
class Replay:
    """How today's gate decides the ticks of a log."""

    instruction: str = ""
    outcome: str | None = None  # of the last request; a console may have had none
    ticks: int = 0
    differences: int = 0  # ticks in which the gate now decides otherwise
    first_difference: float | None = None  # seconds from the first tick
    reasons: dict[str, int] = field(default_factory=dict)  # in how many ticks the gate now gives each
    incomplete: str | None = None  # why this is not the whole run


def replay(path: Path, rig: Rig | None = None, partial: bool = False) -> Replay:
    """With the rig that the log records, or with `rig`, to see what other limits would have done.

    A log that is damaged or cut short is refused, unless `partial` asks for as much as can be read.
    """
    found = Replay()
    try:
        _compare(path, rig, found)
    except IncompleteLog as why:
        if not partial:
            raise InputError(f"{why}; to replay as much as can be read, add --partial") from None
        found.incomplete = str(why)
    return found


def decide_again(gate: Gate, ticks: Iterable[Tick]) -> Iterator[Decision]:
    armed_at = None
    for tick in ticks:
        if tick.armed_at != armed_at:
            armed_at = tick.armed_at
            gate.arm(tick.state, armed_at)
        if tick.stop:
            gate.stop(tick.stop)
        yield gate.step(tick.request, tick.state, tick.time, tick.frame_time, tick.slow)


def read_messages(path: Path) -> Iterator[tuple[str, Message]]:
    """Each topic and message so far, of a run that may still be going. Damage raises `InputError`."""
    with suppress(UnfinishedLog):
        yield from read_log(path)


def _compare(path: Path, rig: Rig | None, found: Replay) -> None:
    messages, reasons, began = read_log(path), Counter[str](), None
    try:
        _, run = next(messages)
        found.instruction, gate = str(run["instruction"]), (rig or log_format.decode_rig(run)).gate()
        ticks, recorded = tee(_ticks(messages, found))
        for decision, tick in zip(decide_again(gate, ticks), recorded, strict=True):
            began = tick.time if began is None else began
            if _differ(tick.decision, decision):
                found.first_difference = found.first_difference if found.differences else tick.time - began
                found.differences += 1
            found.ticks += 1
            reasons.update(reason.value for reason in decision.reasons)
    except MALFORMED as error:  # which an `InputError` is too
        raise _explain(error, path, messages) from None
    finally:
        found.reasons = dict(reasons)


def _ticks(messages: Iterator[tuple[str, Message]], found: Replay) -> Iterator[Tick]:
    for topic, message in messages:
        if topic == log_format.TICK:
            yield log_format.decode_tick(message)
        elif topic == log_format.RESULT:
            found.outcome = message["outcome"]


def _explain(error: Exception, path: Path, rest: Iterator[tuple[str, Message]]) -> InputError:
    """When the gate refuses what it is given, a checksum further on may show that the file is to blame."""
    if not isinstance(error, InputError):
        return IncompleteLog(f"{path} is damaged")
    for _ in rest:
        pass
    return error if path.stem in str(error) else InputError(f"cannot replay {path}: {error}")


def _differ(a: Decision, b: Decision) -> bool:
    same = (
        a.command.gripper == b.command.gripper and np.abs(a.command.joints - b.command.joints).max() < _SAME
    )
    return not (same and a.reasons == b.reasons)
