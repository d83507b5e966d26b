"""Records a run as MCAP: what was seen, proposed and sent, and why. It never blocks the loop."""

import json
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import numpy as np
from mcap.writer import Writer

from vla.runtime import _log_format as log_format
from vla.runtime._log_files import new_log, open_private, part_path, prune
from vla.runtime._log_format import Message
from vla.runtime._log_reader import holds_a_real_stop
from vla.runtime.inference import Answer
from vla.runtime.result import Result
from vla.text import without_passwords
from vla_configs.storage import state_folder
from vla_drivers.arm import GatedArm, Tick
from vla_safety.errors import InputError
from vla_safety.types import Reason

PART_BYTES = 60_000_000  # after which a log goes on in another file
MAX_FOLDER_BYTES = 512_000_000
_BACKLOG = 3000  # entries: about 25 s
_SETTLING = 5.0  # seconds for which ticks that change nothing are still written
_STUCK = 5.0  # seconds in which the disk has taken nothing

_Entry = tuple[float, Callable[[], Iterable[tuple[str, Message]]]]


def default_log_folder() -> Path:
    return state_folder() / "logs"


@contextmanager
def open_log(folder: Path | None, arm: GatedArm, instruction: str) -> Iterator[tuple[Path, "RunLog"]]:
    """A new log with its path, in `folder` or else in the default one, which alone is pruned.

    Leave once the arm rests.
    """
    with ExitStack() as stack:
        try:
            if folder is None:
                prune(folder := default_log_folder(), MAX_FOLDER_BYTES - PART_BYTES, holds_a_real_stop)
            path = stack.enter_context(new_log(folder))
        except OSError as error:
            raise InputError(
                f"cannot keep logs in {folder or error.filename}: {error.strerror}; name another --log-dir"
            ) from None
        log = RunLog(lambda number: open_private(part_path(path, number)), arm, instruction)
        yield path, stack.enter_context(closing(log))


class RunLog:
    """One run's log, which is encoded and written on a thread. If that fails or falls behind, the arm stops.

    `open_part` gives the file for each part, from 1. Every part begins with `/run` and closes with `/end`.
    """

    def __init__(self, open_part: Callable[[int], BinaryIO], arm: GatedArm, instruction: str) -> None:
        self._open_part, self._arm, self._instruction = open_part, arm, instruction
        self._entries: queue.SimpleQueue[_Entry | None] = queue.SimpleQueue()
        self._ticks, self._time = _TickFilter(arm.rig.limits.load), arm.clock.now()
        self._failure: str | None = None
        self._thread = threading.Thread(target=self._work, name="run log", daemon=True)
        self._thread.start()

    def tick(self, tick: Tick) -> None:
        self._add(tick.time, lambda: self._ticks.messages(tick))

    def answer(self, answer: Answer, rejection: str | None) -> None:
        now = self._arm.clock.now()
        self._add(now, lambda: log_format.encode_images(answer))
        self._add(now, lambda: [(log_format.CHUNK, log_format.encode_chunk(answer, rejection))])

    def result(self, result: Result) -> None:
        """How one request ended. A log may hold several, or none."""
        self._add(self._arm.clock.now(), lambda: [(log_format.RESULT, asdict(result))])

    def close(self) -> None:
        """Call once the arm rests: this waits for as long as the disk is taking what is left."""
        self._entries.put(None)
        left = None
        while self._thread.is_alive() and left != (left := self._entries.qsize()):
            self._thread.join(_STUCK)

    def _add(self, time: float, messages: Callable[[], Iterable[tuple[str, Message]]]) -> None:
        if self._entries.qsize() >= _BACKLOG:
            self._fail("the disk is too slow")
        if self._failure:  # again and again, since arming clears a stop and does not mend the log
            self._fail(self._failure)
        else:
            self._entries.put((time, messages))

    def _fail(self, why: str) -> None:
        self._failure = why
        self._arm.stop(f"cannot write the run log: {why}")

    def _work(self) -> None:
        try:
            number = 1
            while self._write_part(number):
                number += 1
        except Exception as error:  # a full disk, most likely
            self._fail(getattr(error, "strerror", None) or repr(error))

    def _write_part(self, number: int) -> bool:
        """Returns whether the run goes on. A log that has lost ticks is not closed, lest it seem whole."""
        with self._open_part(number) as file:
            part, continued = _Part(file), True
            heading = log_format.encode_run(self._arm.rig, self._instruction, number)
            part.write(self._time, [(log_format.RUN, heading)])
            while continued and file.tell() < PART_BYTES:
                if entry := self._entries.get():
                    self._time = entry[0]
                    part.write(self._time, entry[1]())
                continued = entry is not None
            if continued or not self._failure:
                part.finish(self._time, log_format.encode_end(continued, self._ticks.stopped))
        return continued


class _Part:
    """One MCAP file. It has no chunks, so that after a kill it reads up to its last message."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._writer = file, Writer(file, use_chunking=False, enable_data_crcs=True)
        self._channels: dict[str, int] = {}
        self._writer.start(library="vla-controller")

    def write(self, time: float, messages: Iterable[tuple[str, Message]]) -> None:
        nanoseconds = round(time * 1e9)
        for topic, message in messages:
            data = without_passwords(json.dumps(message)).encode()
            self._writer.add_message(self._channel(topic, message), nanoseconds, data, nanoseconds)
        self._file.flush()

    def finish(self, time: float, end: Message) -> None:
        self.write(time, [(log_format.END, end)])
        self._writer.finish()  # type: ignore[no-untyped-call]

    def _channel(self, topic: str, example: Message) -> int:
        if topic not in self._channels:
            image = topic.startswith(log_format.CAMERA)
            name = "foxglove.CompressedImage" if image else f"vla{topic.replace('/', '.')}"
            schema = self._writer.register_schema(
                name, "jsonschema", json.dumps(log_format.schema_of(example)).encode()
            )
            self._channels[topic] = self._writer.register_channel(topic, "json", schema)
        return self._channels[topic]


class _TickFilter:
    """Leaves out the ticks of an idle arm, which would fill the disk. The rest still replays exactly.

    At rest the gate keeps nothing from a tick that repeats the last, but for how long a joint has strained.
    """

    def __init__(self, most_load: float) -> None:
        self.stopped = False  # by a fault, or by a person while it was being driven
        self._most_load, self._last, self._since, self._driven = most_load, list[object](), 0.0, False

    def messages(self, tick: Tick) -> list[tuple[str, Message]]:
        message, reasons = log_format.encode_tick(tick), tick.decision.reasons
        halted = bool(reasons) and (tick.request is None or tick.stop is not None)
        self.stopped |= halted and (self._driven or reasons != (Reason.STOP_REQUESTED,))
        self._driven = tick.request is not None
        gist = [message[key] for key in ("armed_at", "request", "stop", "slow", "sent", "reasons")]
        if gist != self._last or (not halted and self._strains(message)):
            self._last, self._since = gist, tick.time
        return [(log_format.TICK, message)] if tick.time - self._since < _SETTLING else []

    def _strains(self, message: Message) -> bool:
        return bool((np.abs(np.array(message["state"]["load"], float)) > self._most_load).any())
