"""Records attempts into a dataset. Saving happens on a thread, so the arm never waits for the disk."""

from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from vla.console._library import Library
from vla.data.recording import EpisodeRecorder
from vla.data.writer import DatasetWriter
from vla.runtime.loop import ControlLoop
from vla_safety.errors import InputError

State = Literal["ready", "recording", "ended", "saving", "unsaved"]

_FEWEST_FRAMES = 2


class RecordingControls:
    """The console's Record, Success, Keep and Discard.

    It holds one attempt at a time, which is all that a kill can lose. One that cannot be saved is kept.
    From its first motion an attempt's frames are taken without a break. Whatever would make one ends it.
    """

    def __init__(self, loop: ControlLoop, writer: DatasetWriter) -> None:
        self.state: State = "ready"
        self.episode: EpisodeRecorder | None = None
        self.ended_by, self._has_moved = "", False
        self.writer, self.library, self._loop = writer, Library(writer, loop.arm.rig), loop
        self._saver = ThreadPoolExecutor(1, "saving")
        loop.tick_listeners.append(self._watch)

    @property
    def begun(self) -> bool:
        """Whether frames are being taken."""
        return self.state == "recording" and self._has_moved

    def start(self) -> None:
        if self.state != "ready":
            raise InputError("the last attempt is still open; keep it or discard it first")
        if not self._loop.instruction:
            raise InputError("a recording needs an instruction; give one first")
        self.episode, self.state = EpisodeRecorder(self._loop, self.writer.root), "recording"
        self._has_moved = False

    def end(self, why: str) -> None:
        """Takes no more frames. The attempt waits to be kept or discarded."""
        if self.begun:
            self.state, self.ended_by = "ended", why

    def rename(self, instruction: str) -> None:
        if self.episode and self.state in ("recording", "ended"):
            self.episode.instruction = instruction

    def keep(self, success: bool) -> None:
        if self.episode is None or self.state == "saving":
            raise InputError("nothing is being recorded; press Record first")
        if self.episode.frames < _FEWEST_FRAMES and self.state == "ended":
            raise InputError("that attempt is too short to keep; discard it")
        if self.episode.frames < _FEWEST_FRAMES:
            raise InputError("nothing has moved yet; drive or hand over first")
        self.state = "saving"
        self._saver.submit(self._save, self.episode, success)

    def discard(self) -> None:
        if self.episode and self.state != "saving":
            self._saver.submit(self.episode.close)
            self.episode, self.state = None, "ready"

    def close(self) -> None:
        """Call once the arm rests. An open attempt is kept, as not successful."""
        self._wait()
        if self.episode and self.episode.frames >= _FEWEST_FRAMES:
            self.keep(self.state == "unsaved" and self._success)
            self._wait()
        lost = self.state == "unsaved"
        self.discard()
        self._saver.shutdown()
        if lost:
            raise InputError(
                f"{self._failure}; that one is lost, and the {self.writer.episodes} before it are safe"
            )

    def _wait(self) -> None:
        self._saver.submit(lambda: None).result()

    def _watch(self) -> None:
        if self._loop.arm.stopped:
            self.end("the arm was stopped")
        if self.episode and self.state == "recording":
            self._has_moved |= self._loop.handoff.driven
            self.episode.watch(through_pauses=True)

    def _save(self, episode: EpisodeRecorder, success: bool) -> None:
        try:
            episode.save(self.writer, success)
        except Exception as error:  # whatever it is, the operator must hear of it, and may try again
            self._success = success
            self._failure = f"cannot save the attempt: {getattr(error, 'strerror', None) or repr(error)}"
            self._loop.notice, self.state = f"{self._failure}; make room, and keep it again", "unsaved"
        else:
            self.episode, self.state = None, "ready"
            self.library.revision += 1
            episode.close()
