"""Where the product keeps its own state, and writes that a crash cannot leave half done."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path


def state_folder() -> Path:
    """The folder for logs, memory and the like. It is made if need be, and only its owner can enter it."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "vla"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def is_vacant(folder: Path) -> bool:
    """Whether writing there can harm nothing: it is missing, or holds only unfinished writes."""
    return not folder.exists() or (folder.is_dir() and all(p.suffix == ".partial" for p in folder.iterdir()))


def write_atomically(path: Path, data: bytes) -> None:
    """Afterwards `path` holds all of `data`, or else what it held before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_folder_atomically(folder: Path, files: Mapping[str, bytes]) -> None:
    """Afterwards `folder` holds just `files`. What it held is deleted only once they are in place."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        for name, data in files.items():
            write_atomically(new / name, data)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
