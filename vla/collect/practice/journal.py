"""The folder that a bundle is improved in: every attempt so far, and the bundle that follows from them."""

import hashlib
from pathlib import Path
from typing import Annotated

from pydantic import Field

from vla.runtime.bundle import MANIFEST, manifest_bytes, open_bundle, read_manifest
from vla.runtime.habits import CUES, HABITS, Habits
from vla.runtime.style import TRAITS
from vla_configs import Config
from vla_configs.storage import is_vacant, write_atomically, write_folder_atomically
from vla_drivers.rig import Rig
from vla_safety.errors import InputError

RECORD, BUNDLE = "practice.json", "bundle"


class PracticeAttempt(Config):
    """One try at a task, and its reward."""

    group: int = Field(ge=0)  # those at one task
    task: str
    cues: Annotated[list[float], Field(min_length=len(CUES), max_length=len(CUES))]
    noise: Annotated[list[float], Field(min_length=len(TRAITS), max_length=len(TRAITS))]  # in spreads
    success: bool
    reward: float
    seen: str


class PracticeRecord(Config):
    """What `practice.json` holds."""

    upgrades = ()
    version: int = 1
    inputs: dict[str, str]  # a digest of each option that a resumed run must repeat
    seconds: float = 0.0
    attempts: tuple[PracticeAttempt, ...] = ()
    trials: tuple[tuple[bool, bool], ...] = ()  # on an arm: whether the old and the new bundle succeeded


class PracticeJournal:
    """The record in `folder`, which is saved at each change. Raises `InputError` if it is another run's."""

    def __init__(self, folder: Path, rig: Rig, **options: object) -> None:
        options["rig"] = rig.config.model_dump_json(exclude={"connection"}, exclude_defaults=True)
        inputs = {
            name: hashlib.sha256(str(value).encode()).hexdigest()[:12] for name, value in options.items()
        }
        self.folder, self._path = folder, folder / RECORD
        self.record = (
            read_manifest(PracticeRecord, self._path)
            if self._path.exists()
            else PracticeRecord(inputs=inputs)
        )
        if self.record.inputs.keys() != inputs.keys() or not (self._path.exists() or is_vacant(folder)):
            raise InputError(
                f"{folder} holds files from another run, which are to be kept; name another --out"
            )
        for name in (name for name in inputs if self.record.inputs[name] != inputs[name]):
            raise InputError(
                f"{folder} was made with another --{name}; repeat that one, or name another --out"
            )

    def add(self, attempt: PracticeAttempt, seconds: float) -> None:

        self._save(attempts=(*self.record.attempts, attempt), seconds=seconds)

    def add_trials(self, old: bool, new: bool) -> None:
        self._save(trials=(*self.record.trials, (old, new)))

    def save_bundle(self, old: Path, habits: Habits) -> Path:
        """The bundle `old`, with these habits. Its weights are the same, so its world model still fits.

        Trials of other habits no longer count.
        """
        files = {
            path.relative_to(old).as_posix(): path.read_bytes() for path in old.rglob("*") if path.is_file()
        } | (open_bundle(old).files() if (old / MANIFEST).exists() else {})
        before, files[HABITS] = self.folder / BUNDLE / HABITS, manifest_bytes(habits)
        self._save(**({} if before.is_file() and before.read_bytes() == files[HABITS] else {"trials": ()}))
        write_folder_atomically(self.folder / BUNDLE, files)
        return self.folder / BUNDLE

    def _save(self, **changes: object) -> None:
        self.record = self.record.model_copy(update=changes)
        write_atomically(self._path, self.record.model_dump_json().encode())
