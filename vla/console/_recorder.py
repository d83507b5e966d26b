"""Records attempts into a dataset. Saving happens on a thread, so the arm never waits for the disk."""

import threading
from typing import Literal

from vla.data.recording import Take
from vla.data.writer import DatasetWriter
from vla.runtime.loop import ControlLoop
from vla_safety.errors import InputError

State = Literal["ready", "recording", "saving", "unsaved"]

_FEWEST_FRAMES = 2


class Recorder:
    """It holds one attempt at a time, which is all that a kill can lose. One that cannot be saved is kept."""

    def __init__(self, loop: ControlLoop, writer: DatasetWriter) -> None:
        self.state: State = "ready"
        self.take: Take | None = None
        self.writer, self._loop = writer, loop
        self._saving: threading.Thread | None = None
        loop.tick_listeners.append(self._watch)

    def start(self) -> None:
        if self.state != "ready":
            raise InputError("the last attempt is still open; keep it or discard it first")
        if not self._loop.instruction:
            raise InputError("a recording needs an instruction; give one first")
        self.take, self.state = Take(self._loop), "recording"

    def keep(self, success: bool) -> None:
        if self.take is None or self.state == "saving":
            raise InputError("nothing is being recorded; press Record first")
        if self.take.frames < _FEWEST_FRAMES:
            raise InputError("nothing has moved yet; drive or hand over first")
        self.state = "saving"
        self._saving = threading.Thread(target=self._save, args=(self.take, success), name="recorder")
        self._saving.start()

    def discard(self) -> None:
        if self.state != "saving":
            self.take, self.state = None, "ready"

    def close(self) -> None:
        """Call once the arm rests. An open attempt is kept, as not successful."""
        self._wait()
        if self.take and self.take.frames >= _FEWEST_FRAMES:
            self.keep(self.state == "unsaved" and self._success)
            self._wait()
        if self.state == "unsaved":
            raise InputError(
                f"{self._failure}; that one is lost, and the {self.writer.episodes} before it are safe"
            )

    def _wait(self) -> None:
        if self._saving:
            self._saving.join()

    def _watch(self) -> None:
        if self.take and self.state == "recording":
            self.take.watch()

    def _save(self, take: Take, success: bool) -> None:
        try:
            self.writer.add(take.encode(success))
        except (OSError, MemoryError) as error:
            self._success = success
            self._failure = f"cannot save the attempt: {getattr(error, 'strerror', 'no memory')}"
            self._loop.notice, self.state = f"{self._failure}; make room, and keep it again", "unsaved"
        else:
            self.take, self.state = None, "ready"
