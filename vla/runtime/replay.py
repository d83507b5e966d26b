"""Runs a log through the gate again, in the same memory whatever its length. It cannot reach a robot."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import tee
from pathlib import Path

import numpy as np

from vla.runtime import _log_format as log_format
from vla.runtime._log_ending import EndingReader, Milestone, iso_time
from vla.runtime._log_files import first_kept, first_part
from vla.runtime._log_reader import MALFORMED, IncompleteLog, UnfinishedLog, read_log
from vla.runtime._log_ros import CAMERA
from vla.runtime._log_schemas import CHUNK, RESULT, TICK, Message
from vla_drivers.arm import Tick
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.gate import Gate
from vla_safety.types import Decision

_SAME = 1e-9  # radians


@dataclass
class Replay:
    """What a log says of its run, and how today's gate decides its ticks."""

    ended: Milestone | None = None
    instruction: str = ""
    outcome: str | None = None  # of the last request; a console may have had none
    ticks: int = 0
    differences: int = 0  # ticks in which the gate now decides otherwise
    first_difference: float | None = None  # seconds from the first tick
    reasons: dict[str, int] = field(default_factory=dict)  # in how many ticks the gate now gives each
    incomplete: str | None = None  # why this is not the whole run
    stops: list[Milestone] = field(default_factory=list)  # the last 20
    started: str | None = None  # this and the next two are not in logs before version 3
    release: str | None = None
    bundles: list[str] = field(default_factory=list)  # their hashes
    same_gate: bool = False  # whether the gate that wrote it is today's, to the letter


@dataclass(frozen=True)
class Shown:
    """What a policy was shown for one decision."""

    time: float
    instruction: str | None
    jpegs: dict[str, bytes]  # for each camera


def replay(path: Path, rig: Rig | None = None, partial: bool = False) -> Replay:
    """With the rig that the log records, or with `rig`, to see what other limits would have done.

    A log that is damaged or cut short is refused, unless `partial` asks for as much as can be read.
    """
    found = Replay()
    try:
        if (first := first_kept(first_part(path))) > 1:
            found.incomplete = f"{first_part(path)} lacks its parts before number {first}"
            if not partial:
                raise IncompleteLog(found.incomplete)
        _compare(path, rig, found)
    except IncompleteLog as why:
        if not partial:
            raise InputError(f"{why}; to replay as much as can be read, add --partial") from None
        found.incomplete = str(why)
    return found


def decide_again(gate: Gate, ticks: Iterable[Tick]) -> Iterator[Decision]:
    armed_at = None
    for tick in ticks:
        for arming in tick.armings:
            gate.arm(arming.state, arming.time)
        if tick.armed_at != armed_at and not tick.armings:
            _arm_as_it_seems(gate, tick)
        armed_at = tick.armed_at
        if tick.stop:
            gate.stop(tick.stop)
        if tick.held:
            gate.carry(tick.held)
        yield gate.step(tick.request, tick.state, tick.time, tick.frame_time, tick.slow)


def _arm_as_it_seems(gate: Gate, tick: Tick) -> None:
    """Logs before version 3 kept no arming. A first tick that asks for nothing sends the armed pose."""
    state, sent = replace(tick.state, time=tick.armed_at), tick.decision.command
    if tick.request is None:
        held = replace(state, joints=sent.joints, gripper=sent.gripper, gripping=False, goal=None)
        gate.arm(held, tick.armed_at)
    gate.arm(state, tick.armed_at)


def read_messages(path: Path) -> Iterator[tuple[str, Message]]:
    """Each topic and message so far, of a run that may still be going. Damage raises `InputError`."""
    with suppress(UnfinishedLog):
        yield from read_log(path)


def read_run(path: Path) -> tuple[Rig, Iterator[Tick | Shown]]:
    """The rig, and the ticks and what the policy saw in their order, as far as they can be read."""
    messages = read_log(path)

    def events() -> Iterator[Tick | Shown]:
        frames: dict[str, bytes] = {}
        with suppress(*MALFORMED):
            for topic, message in messages:
                if topic == TICK:
                    yield log_format.decode_tick(message)
                elif topic.startswith(CAMERA):
                    frames[topic.removeprefix(CAMERA)] = message["data"]
                elif topic == CHUNK and frames:
                    yield Shown(message["observed_at"], message["instruction"], frames)
                    frames = {}

    return log_format.decode_rig(next(messages)[1]), events()


def _compare(path: Path, rig: Rig | None, found: Replay) -> None:
    messages, reasons, witness, whole = read_log(path), Counter[str](), None, False
    try:
        _, run = next(messages)
        found.instruction, found.started = str(run["instruction"]), iso_time(run["wall_time"])
        found.release, found.bundles = run["release"], [str(each["hash"]) for each in run["bundles"]]
        found.same_gate, own = run["gate"] == log_format.gate_version(), log_format.decode_rig(run)
        witness = EndingReader(own, run["wall_time"])
        ticks = _ticks(messages, found, witness)
        ticks, recorded = tee(ticks if run["part"] == 1 else _from_rest(ticks))
        for decision, tick in zip(decide_again((rig or own).gate(), ticks), recorded, strict=True):
            if _differ(tick.decision, decision):
                found.first_difference = found.first_difference if found.differences else witness.time
                found.differences += 1
            found.ticks += 1
            reasons.update(reason.value for reason in decision.reasons)
        whole = True
    except MALFORMED as error:  # which an `InputError` is too
        raise _explain(error, path, messages) from None
    finally:
        found.reasons = dict(reasons)
        if witness:
            found.ended, found.stops = witness.ending(whole), list(witness.stops)


def _ticks(messages: Iterator[tuple[str, Message]], found: Replay, witness: EndingReader) -> Iterator[Tick]:
    for topic, message in messages:
        if topic == TICK:
            witness.tick(message)
            yield log_format.decode_tick(message)
        elif topic == RESULT:
            witness.result(message)
            found.outcome = message["outcome"]


def _from_rest(ticks: Iterator[Tick]) -> Iterator[Tick]:
    """Of a log that lacks its beginning: the ticks from the first in which the gate's state is plain."""
    last = None
    for tick in ticks:
        sent, idle = tick.decision.command.joints, not (tick.request or tick.decision.reasons)
        if idle and last is not None and (sent == last).all():
            yield tick
            yield from ticks
        last = sent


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
