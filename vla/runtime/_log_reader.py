"""Reads a run log one message at a time, through all its parts, and notices if any of it is not there."""

import itertools
import json
import os
import struct
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC

from vla.runtime import _log_format as log_format
from vla.runtime._log_files import first_part, part_path
from vla.runtime._log_format import Message
from vla_safety.errors import InputError

MALFORMED = (McapError, struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_LONGEST_RECORD = 64_000_000
_VERSION_1_FULL = 60_800_000  # bytes, after which that version wrote no more ticks
_TAIL = 65_536  # bytes; they hold a part's last messages and its summary


class IncompleteLog(InputError):
    """A log of which only the beginning can be read. The message names the file, and says why."""


class UnfinishedLog(IncompleteLog):
    """A log that nobody has closed: its run goes on, or was killed."""


def read_log(path: Path) -> Iterator[tuple[str, Message]]:
    """Each topic and message, in today's version, of the run that `path` is any part of.

    The first is `/run`. Raises `IncompleteLog` where the rest is lost, or after an altered part.
    """
    log = first_part(path)
    for number in itertools.count(1):
        part = part_path(log, number)
        try:
            with part.open("rb") as file:
                if not (yield from _read_part(file, part, number)):
                    return
        except OSError as error:
            if number > 1:
                raise IncompleteLog(f"{part}, where the log goes on, is missing or unreadable") from None
            raise InputError(f"cannot read {part}: {error.strerror}; check the path") from None


def holds_a_real_stop(parts: list[Path]) -> bool:
    """Whether it is of a real arm that was stopped, or whose controller died. Only its ends are read."""
    try:
        with closing(_read_records(head := parts[0].open("rb"))) as messages, head:
            if next(messages)[1]["rig"]["driver"] == "sim":
                return False
        with parts[-1].open("rb") as file:
            tail = _tail(file)
    except (OSError, StopIteration, *MALFORMED):
        return False
    return not tail.endswith(MCAP0_MAGIC) or any(mark in tail for mark in log_format.MARKS_OF_A_STOP)


def _read_part(file: BinaryIO, path: Path, number: int) -> Generator[tuple[str, Message], None, bool]:
    """Returns whether another part follows."""
    version, continued = None, False
    try:
        for topic, stored in _read_records(file):
            if version is None and topic != log_format.RUN:
                raise ValueError(topic)
            message = log_format.upgrade(topic, stored, version or stored["version"], path)
            version = version or stored["version"]
            if topic == log_format.RUN and message["part"] != number:
                raise InputError(f"{path} holds part {message['part']} of a log; give it back its own name")
            if topic == log_format.END:
                continued = message["continued"]
            elif topic != log_format.RUN or number == 1:
                yield topic, message
    except InputError:
        raise
    except (*MALFORMED, RecursionError):
        raise _blame(file, path, begun=version is not None or number > 1) from None
    if version is None:
        raise _blame(file, path, begun=number > 1)
    if version == 1 and file.tell() > _VERSION_1_FULL:
        raise IncompleteLog(f"{path} lacks the end of its run, since its release kept only 61 MB")
    return continued


def _read_records(file: BinaryIO) -> Generator[tuple[str, Message], None, None]:
    topics, count = {}, 0
    for record in StreamReader(file, validate_crcs=True, record_size_limit=_LONGEST_RECORD).records:
        if isinstance(record, records.Channel):
            topics[record.id] = record.topic
        elif isinstance(record, records.Message):
            count += 1
            yield topics[record.channel_id], json.loads(record.data)
        elif isinstance(record, records.Statistics) and record.message_count != count:
            raise ValueError("messages are missing")  # version 1 has no checksum to show that


def _blame(file: BinaryIO, path: Path, begun: bool) -> InputError:
    """Only a file that was read to its end, and lacks the mark that closes it, is merely cut short."""
    unfinished = not file.read(1) and not _tail(file).endswith(MCAP0_MAGIC)
    if not begun:
        return InputError(f"{path} is damaged, or is no run log; name an .mcap file that `vla run` wrote")
    if unfinished:
        return UnfinishedLog(f"{path} is cut short: its run was killed, or is still going")
    return IncompleteLog(f"{path} is damaged")


def _tail(file: BinaryIO) -> bytes:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
    return file.read()
