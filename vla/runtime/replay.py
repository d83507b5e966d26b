"""Runs a log through the gate again. Nothing here can reach a robot."""

import json
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mcap.exceptions import McapError
from mcap.records import Channel, Message
from mcap.stream_reader import StreamReader

from vla.runtime import _log_format as log_format
from vla.runtime.log import MAX_LOG_BYTES
from vla_drivers.arm import Tick
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.gate import Gate
from vla_safety.types import Decision

_SAME = 1e-9  # radians


@dataclass(frozen=True)
class Replay:
    instruction: str
    outcome: str | None  # None when the log was cut short
    ticks: int
    differences: int  # ticks in which the gate now decides otherwise
    first_difference: float | None  # seconds from the first tick
    reasons: dict[str, int]  # in how many ticks the gate now gives each


def replay(path: Path, rig: Rig | None = None) -> Replay:
    """With the rig that the log records, or with `rig`, to see what other limits would have done."""
    try:
        topics: dict[str, list[log_format.Message]] = {}
        for topic, message in read_messages(path):
            topics.setdefault(topic, []).append(message)
        run, ticks = (
            topics[log_format.RUN][0],
            [log_format.decode_tick(m) for m in topics.get(log_format.TICK, [])],
        )
        recorded, instruction = log_format.decode_rig(run), str(run["instruction"])
        outcome = topics.get(log_format.RESULT, [{"outcome": None}])[0]["outcome"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{path} is damaged, or is no run log; name an .mcap file that `vla run` wrote"
        ) from None

    decisions = list(decide_again((rig or recorded).gate(), ticks))
    differing = [tick.time for tick, new in zip(ticks, decisions, strict=True) if _differ(tick.decision, new)]
    return Replay(
        instruction=instruction,
        outcome=outcome,
        ticks=len(ticks),
        differences=len(differing),
        first_difference=differing[0] - ticks[0].time if differing else None,
        reasons=dict(Counter(reason.value for decision in decisions for reason in decision.reasons)),
    )


def decide_again(gate: Gate, ticks: Iterable[Tick]) -> Iterator[Decision]:
    armed_at = None
    for tick in ticks:
        if tick.armed_at != armed_at:
            armed_at = tick.armed_at
            gate.arm(tick.state, armed_at)
        if tick.stop:
            gate.stop(tick.stop)
        yield gate.step(tick.request, tick.state, tick.time, tick.frame_time, tick.slow)


def read_messages(path: Path) -> Iterator[tuple[str, log_format.Message]]:
    """Each topic and message, as far as the file is whole."""
    size = path.stat().st_size
    if size > 2 * MAX_LOG_BYTES:
        raise InputError(f"{path} is over {2 * MAX_LOG_BYTES:,} bytes, which no run log is; check the path")
    topics = {}
    with path.open("rb") as file:
        try:
            for record in StreamReader(file, record_size_limit=MAX_LOG_BYTES).records:
                if isinstance(record, Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, Message):
                    yield topics[record.channel_id], json.loads(record.data)
        except (McapError, struct.error, ValueError, MemoryError, OverflowError) as error:
            if file.tell() < size:  # at the very end it was only cut short
                raise ValueError(error) from None


def _differ(a: Decision, b: Decision) -> bool:
    same = (
        a.command.gripper == b.command.gripper and np.abs(a.command.joints - b.command.joints).max() < _SAME
    )
    return not (same and a.reasons == b.reasons)
