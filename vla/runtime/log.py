"""Records a run as MCAP: what was seen, proposed and sent, and why. It never blocks the loop."""

import json
import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path
from typing import BinaryIO

from mcap.writer import Writer

from vla.runtime import _log_format as log_format
from vla.runtime._log_format import Message
from vla.runtime.inference import Answer
from vla.runtime.result import Result
from vla_configs.storage import state_folder
from vla_drivers.arm import GatedArm, Tick
from vla_safety.errors import InputError

MAX_LOG_BYTES = 64_000_000
MAX_FOLDER_BYTES = 512_000_000
_BACKLOG = 3000  # entries: about 25 s
_OUR_NAME = re.compile(r"run-\d{8}T\d{6}\.\d{6}Z\.mcap")

_Entry = tuple[float, Callable[[], Iterable[tuple[str, Message]]]]


def default_log_folder() -> Path:
    return state_folder() / "logs"


def new_log_file(folder: Path, keep_bytes: int = MAX_FOLDER_BYTES - MAX_LOG_BYTES) -> Path:
    """A name for the next log, after deleting the oldest logs beyond `keep_bytes`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in sorted((p for p in folder.iterdir() if _OUR_NAME.fullmatch(p.name)), reverse=True):
            with suppress(FileNotFoundError):  # another run may be tidying too
                keep_bytes -= path.stat().st_size
                if keep_bytes < 0:
                    path.unlink()
    except OSError as error:
        raise InputError(f"cannot keep logs in {folder}: {error.strerror}; name another --log-dir") from None
    return folder / f"run-{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%f}Z.mcap"


@contextmanager
def open_log(folder: Path | None, arm: GatedArm, instruction: str) -> Iterator[tuple[Path, "RunLog"]]:
    """A new log in `folder`, or else in the default one, with its path. Leave once the arm rests."""
    path = new_log_file(folder or default_log_folder())
    with closing(RunLog(path.open("xb"), arm, instruction)) as log:
        yield path, log


class RunLog:
    """Encodes and writes on its own thread. If it fails or falls behind, it stops the arm.

    Frames are left out past three quarters of `max_bytes`, and the record ends before `max_bytes`.
    """

    def __init__(
        self, file: BinaryIO, arm: GatedArm, instruction: str, max_bytes: int = MAX_LOG_BYTES
    ) -> None:
        self._file, self._arm, self._max_bytes = file, arm, max_bytes
        self._entries: queue.SimpleQueue[_Entry | None] = queue.SimpleQueue()
        self._channels: dict[str, int] = {}
        self._failure: str | None = None
        self._add(arm.clock.now(), lambda: [(log_format.RUN, log_format.encode_run(arm.rig, instruction))])
        self._thread = threading.Thread(target=self._work, name="run log", daemon=True)
        self._thread.start()

    def tick(self, tick: Tick) -> None:
        self._add(tick.time, lambda: [(log_format.TICK, log_format.encode_tick(tick))])

    def answer(self, answer: Answer, rejection: str | None) -> None:
        now = self._arm.clock.now()
        self._add(now, lambda: log_format.encode_images(answer))
        self._add(now, lambda: [(log_format.CHUNK, log_format.encode_chunk(answer, rejection))])

    def result(self, result: Result) -> None:
        self._add(self._arm.clock.now(), lambda: [(log_format.RESULT, asdict(result))])

    def close(self) -> None:
        """Call once the arm rests: this waits for the disk, though not for ever."""
        self._entries.put(None)
        self._thread.join(timeout=5.0)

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
            with self._file as file:
                # Without chunks, a log that a kill cut short reads up to its last message.
                writer = Writer(file, use_chunking=False)
                writer.start(library="vla-controller")
                while (entry := self._entries.get()) is not None:
                    for topic, message in entry[1]():
                        self._write(writer, entry[0], topic, message)
                    file.flush()
                writer.finish()  # type: ignore[no-untyped-call]
        except Exception as error:  # a full disk, most likely
            self._fail(getattr(error, "strerror", None) or repr(error))

    def _write(self, writer: Writer, time: float, topic: str, message: Message) -> None:
        image = topic.startswith(log_format.CAMERA)
        if topic != log_format.RESULT and self._file.tell() > self._max_bytes * (0.75 if image else 0.95):
            return
        if topic not in self._channels:
            name = "foxglove.CompressedImage" if image else f"vla{topic.replace('/', '.')}"
            schema = writer.register_schema(
                name, "jsonschema", json.dumps(log_format.schema_of(message)).encode()
            )
            self._channels[topic] = writer.register_channel(topic, "json", schema)
        nanoseconds = round(time * 1e9)
        writer.add_message(self._channels[topic], nanoseconds, json.dumps(message).encode(), nanoseconds)
