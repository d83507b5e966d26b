"""What the agent keeps across restarts, in one SQLite file. Each change is committed at once."""

import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from vla.agent.english import KNOWN_WORDS, read_thing, words_of
from vla.agent.goal import Goal
from vla.runtime.preprocess import split_words
from vla_configs.solids import Solid
from vla_configs.storage import state_folder
from vla_safety.errors import InputError

MOST_ATTEMPTS, MOST_TAUGHT, LONGEST_NAME = 10_000, 500, 60
_HALF_LIFE = 7 * 86_400  # seconds
_VERSION, _APPLICATION = 1, 0x564C414D
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS attempts (id INTEGER PRIMARY KEY, time REAL, skill TEXT, fault TEXT, note TEXT);
CREATE TABLE IF NOT EXISTS taught (name TEXT PRIMARY KEY, kind TEXT NOT NULL, meaning TEXT NOT NULL);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_FILLERS = {"put", "the", "in", "on", "a"}


@dataclass(frozen=True)
class Attempt:
    time: float  # by the wall clock
    skill: str
    fault: str | None  # None if it was seen to succeed
    note: str


def default_memory() -> Path:
    return state_folder() / "memory.sqlite"


class Memory:
    """With no path it lasts only as long as the object. Names and routines are stored as things and goals,
    and notes are only shown, so no stored text is ever read as a request.
    """

    def __init__(self, path: Path | None, now: Callable[[], float] = time.time) -> None:
        self._path, self._now, self._lock = path, now, threading.Lock()
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
            if not self._run("SELECT name FROM sqlite_master"):
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise self._unusable(error) from None
        if self._run("PRAGMA application_id") != [(_APPLICATION,)]:
            raise InputError(f"{path} is another program's database; name another file with --memory")
        if (version := self._run("PRAGMA user_version")[0][0]) != _VERSION:
            raise InputError(f"{path} has format version {version}; upgrade vla-controller")

    def close(self) -> None:
        self._db.close()

    @property
    def names(self) -> dict[str, Solid]:
        rows = self._run("SELECT name, meaning FROM taught WHERE kind = 'name' ORDER BY name")
        return {name: thing for name, meaning in rows if (thing := read_thing(meaning))}

    @property
    def routines(self) -> dict[str, Goal]:
        try:
            rows = self._run("SELECT name, meaning FROM taught WHERE kind = 'routine' ORDER BY name")
            return {name: Goal.model_validate_json(meaning) for name, meaning in rows}
        except ValueError:
            raise self._unusable("a routine is damaged") from None

    def teach(self, name: str, meaning: Solid | Goal) -> str:
        """Replaces what the name meant before, and gives the name as it is kept."""
        name = own_name(name)
        if self._run("SELECT count(*) FROM taught WHERE name != ?", name)[0][0] >= MOST_TAUGHT:
            raise InputError(
                f"the memory holds {MOST_TAUGHT} names and routines, which is the limit; forget some"
            )
        row = (
            ("routine", meaning.model_dump_json(exclude_defaults=True))
            if isinstance(meaning, Goal)
            else ("name", str(meaning))
        )
        self._run("INSERT OR REPLACE INTO taught VALUES (?, ?, ?)", name, *row)
        return name

    def forget(self, name: str) -> None:
        if not self._run("SELECT 1 FROM taught WHERE name = ?", name := own_name(name)):
            raise InputError(f"nothing is called {name!r}; see `vla memory list`")
        self._run("DELETE FROM taught WHERE name = ?", name)

    def note(self, skill: str, fault: str | None, note: str) -> None:
        self._run(
            "INSERT INTO attempts VALUES (NULL, ?, ?, ?, ?)",
            *astuple(Attempt(self._now(), skill, fault, note)),
        )
        self._run("DELETE FROM attempts WHERE id <= (SELECT max(id) FROM attempts) - ?", MOST_ATTEMPTS)

    def recall(self, text: str, count: int = 5) -> list[Attempt]:
        """The share of the words that an attempt has, squared, and halved for each week of its age."""
        wanted, now = set(split_words(text)) - _FILLERS, self._now()

        def score(attempt: Attempt) -> float:
            shared = (
                len(wanted.intersection(f"{attempt.skill} {attempt.fault or ''}".split())) / len(wanted)
                if wanted
                else 1
            )
            return shared**2 * 0.5 ** (max(now - attempt.time, 0) / _HALF_LIFE)

        attempts = (
            Attempt(*row)
            for row in self._run("SELECT time, skill, fault, note FROM attempts ORDER BY id DESC")
        )
        return sorted(filter(score, attempts), key=score, reverse=True)[:count]

    def _run(self, statement: str, *values: object) -> Sequence[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, why: object) -> InputError:
        return InputError(
            f"cannot use the memory {self._path} ({why}); check the disk, or name another with --memory"
        )


def own_name(text: str) -> str:
    """In lower case, with no article. It may not hide a word that requests are made of."""
    words = [word for word in words_of(text) if word.isalnum()]
    words = words[1:] if words[:1] in (["the"], ["my"], ["our"]) else words
    if not words or len(name := " ".join(words)) > LONGEST_NAME:
        raise InputError(f"a name has 1 to {LONGEST_NAME} characters; choose another")
    if words[0] in KNOWN_WORDS:
        raise InputError(f"{words[0]!r} already means something; begin the name with another word")
    return name
