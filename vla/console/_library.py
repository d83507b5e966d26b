"""The recorder's dataset, as the page lists, plays, compares and edits it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from vla.console._pictures import FULL, to_jpeg
from vla.data.editing import DatasetEditor
from vla.data.preferences import Choice, next_pair, read_choices, write_choices
from vla.data.summary import EpisodeSummary
from vla.data.writer import DatasetWriter
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.errors import InputError

_THUMBNAIL = 240  # pixels across
_PLAYERS = 3  # episodes that may be open at once: the chosen one, and a pair
_SKIPPED = 5  # frames at most that a player passes over, rather than seek

Value = TypeVar("Value")


@dataclass(frozen=True)
class Listing:
    """The recordings, as the page lists them."""

    revision: int
    episodes: list[EpisodeSummary]
    restorable: bool


@dataclass(frozen=True)
class Offer:
    """The next two episodes to compare, if there are any, and how many choices have been made."""

    revision: int
    pair: Sequence[EpisodeSummary]
    choices: int


class Library:
    """A `DatasetEditor` for several pages at once. `revision` rises whenever their lists are out of date."""

    def __init__(self, writer: DatasetWriter, rig: Rig) -> None:
        self.revision, self._writer, self._editor = 0, writer, DatasetEditor(writer.root, rig)
        self._camera = min(rig.config.cameras, key=lambda n: bool(rig.config.cameras[n].link), default="")
        self._turn = threading.Lock()
        self._listed: list[EpisodeSummary] = []
        self._playing: dict[str, tuple[int, Iterator[Image]]] = {}  # by key, with the next frame's number

    def listing(self) -> Listing:
        with self._turn:
            revision, self._listed = self.revision, self._editor.episodes()
            return Listing(revision, self._listed, self._editor.removals > 0)

    def picture(self, episode: int, key: str, frame: int | None) -> bytes:
        """A JPEG of one frame, or with None a thumbnail."""
        with self._turn:
            self._check(episode, key)
            if frame is None:
                return to_jpeg(next(self._editor.frames(episode, self._camera)), _THUMBNAIL)
            at, frames = self._playing.pop(key, (frame + 1, iter(())))
            if not at <= frame <= min(at + _SKIPPED, self._listed[episode].frames - 1):
                at, frames = frame, self._editor.frames(episode, self._camera, frame)
            self._playing = dict([*self._playing.items(), (key, (frame + 1, frames))][-_PLAYERS:])
            return to_jpeg(next(islice(frames, frame - at, None)), FULL)

    def offer(self) -> Offer:
        with self._turn:
            revision, self._listed = self.revision, self._editor.episodes()
            choices = read_choices(self._writer.root)
            return Offer(revision, next_pair(self._listed, choices) or (), len(choices))

    def prefer(self, better: str, worse: str, tie: bool) -> int:
        """In place of any earlier choice between the two. Gives the number of choices."""
        with self._turn:
            if len({better, worse} & {each.key for each in self._editor.episodes() if not each.problem}) < 2:
                raise InputError("the list has changed; compare the two that are shown now")
            others = [c for c in read_choices(self._writer.root) if {c.better, c.worse} != {better, worse}]
            return self._keep([*others, Choice(better=better, worse=worse, tie=tie)])

    def take_back(self) -> int:
        """Undoes the newest choice."""
        with self._turn:
            return self._keep(read_choices(self._writer.root)[:-1])

    def _keep(self, choices: list[Choice]) -> int:
        write_choices(self._writer.root, choices)
        return len(choices)

    def relabel(self, episode: int, key: str, instruction: str | None, success: bool | None) -> int:
        self._edit(lambda: self._editor.relabel([self._check(episode, key)], instruction, success))
        return episode

    def remove(self, episode: int, key: str) -> int:
        self._edit(lambda: self._editor.remove([self._check(episode, key)]))
        return episode

    def restore(self) -> int:
        """Undoes the newest removal. Gives the episode's number."""
        return self._edit(self._editor.restore)[0]

    def _edit(self, change: Callable[[], Value]) -> Value:
        with self._turn:
            self._listed = self._editor.episodes()  # a command may have edited it meanwhile
            try:
                return change()
            finally:
                self._writer.refresh()
                self._listed, self.revision = self._editor.episodes(), self.revision + 1

    def _check(self, episode: int, key: str) -> int:
        if [each.key for each in self._listed[episode : episode + 1]] != [key]:
            raise InputError("the list has changed; choose the episode again")
        return episode
