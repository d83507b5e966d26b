"""The daemon's requests, in one SQLite file, so that after a crash none runs twice or lacks an outcome."""

import sqlite3
import threading
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vla.console.daemon._messages import RequestRecord
from vla_safety.errors import InputError

MOST_RECORDS, VERSION = 10_000, 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS requests (number INTEGER PRIMARY KEY, id TEXT UNIQUE, record TEXT)"
_KEEP = (
    "INSERT INTO requests (id, record) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record"
)


class JournalError(InputError):
    """The journal cannot be read or written."""


class RequestJournal:
    """The last `MOST_RECORDS` requests. Each change is on the disk when its call returns."""

    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._path, self._lock = path, threading.Lock()
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        if self._run("PRAGMA user_version")[0][0] > VERSION:
            raise JournalError(f"{path} is from a later release; upgrade, or name another --state-dir")
        self._run(_SCHEMA)
        self._run(f"PRAGMA user_version = {VERSION}")

    def keep(self, record: RequestRecord) -> None:
        if record.state == "queued":
            self._run(
                "DELETE FROM requests WHERE number <= (SELECT max(number) FROM requests) - ?",
                MOST_RECORDS - 1,
            )
        self._run(_KEEP, record.id, record.model_dump_json())

    def find(self, name: str) -> RequestRecord | None:
        return next(iter(self._records("WHERE id = ?", name)), None)

    def latest(self, count: int) -> list[RequestRecord]:
        """The newest first."""
        return self._records("ORDER BY number DESC LIMIT ?", count)

    def unfinished(self) -> list[RequestRecord]:
        return self._records("WHERE json_extract(record, '$.state') != 'ended'")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _records(self, which: str, *values: object) -> list[RequestRecord]:
        rows = self._run(f"SELECT record FROM requests {which}", *values)
        try:
            return [RequestRecord.model_validate_json(text) for (text,) in rows]
        except ValidationError:
            raise JournalError(f"{self._path} is damaged; move it away") from None

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise JournalError(
                f"cannot keep requests in {self._path}: {error}; free some space, or move the file away"
            ) from None
