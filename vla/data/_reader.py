"""Reads a LeRobot v3.0 dataset an episode at a time."""

import copy
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vla.data import _schema as schema
from vla.data._schema import Feature, Provenance
from vla_configs import read_text, validate
from vla_safety.errors import InputError

_EPISODE_COLUMNS = ["episode_index", "length", "data/chunk_index", "data/file_index"]


@dataclass(frozen=True)
class EpisodeEntry:
    index: int
    length: int
    path: Path


class Dataset:
    """Opening reads only the metadata."""

    def __init__(self, root: Path) -> None:
        if not (root / schema.INFO).is_file():
            raise InputError(
                f"{root} is no LeRobot dataset: it has no {schema.INFO}; make one with `vla collect`"
            )
        self.root = root
        with _reading(root / schema.INFO):
            info = json.loads(read_text(root / schema.INFO))
            if info["codebase_version"] != "v3.0":
                raise InputError(
                    f"{root} is LeRobot {info['codebase_version']}; convert it to v3.0 with LeRobot"
                )
            self.fps: int = info["fps"]
            self.features = {
                name: Feature(f["dtype"], tuple(f["shape"]), tuple(f["names"]) if f.get("names") else None)
                for name, f in info["features"].items()
            }
            data_path, total, task_count = (info["data_path"], info["total_episodes"], info["total_tasks"])
        with _reading(root / schema.TASKS):
            tasks = pq.ParquetFile(root / schema.TASKS).read().drop_columns("task_index")
            self.tasks: list[str] = tasks.column(0).to_pylist()[:task_count]

        self.episodes: list[EpisodeEntry] = []
        for path in sorted(root.glob("meta/episodes/*/*.parquet")):
            with _reading(path):
                for row in pq.ParquetFile(path).read(_EPISODE_COLUMNS, use_threads=False).to_pylist():
                    index, length, chunk, file = (row[name] for name in _EPISODE_COLUMNS)
                    if index < total:  # one past the total was never committed
                        data = root / data_path.format(chunk_index=chunk, file_index=file)
                        self.episodes.append(EpisodeEntry(index, length, data))
        if len(self.episodes) != total:
            raise InputError(
                f"{root} lists {total} episodes but describes {len(self.episodes)}; copy it again"
            )

        self.provenance: Provenance | None = None
        if (path := root / schema.PROVENANCE).exists():
            with _reading(path):
                self.provenance = validate(Provenance, json.loads(read_text(path)), str(path))

    @property
    def frames(self) -> int:
        return sum(episode.length for episode in self.episodes)

    @property
    def fingerprint(self) -> str:
        """Changes when the episodes do; for naming a cache."""
        files = [(e.index, e.length, e.path.stat().st_size, e.path.stat().st_mtime_ns) for e in self.episodes]
        return hashlib.sha256(repr((self.tasks, files)).encode()).hexdigest()[:16]

    def only(self, wanted: Callable[[int], bool]) -> "Dataset":
        """The episodes whose index is `wanted`."""
        part = copy.copy(self)
        part.episodes = [episode for episode in self.episodes if wanted(episode.index)]
        return part

    def read(self, episode: EpisodeEntry, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """Numbers come as (frames, width). Images stay encoded: see `schema.decode_image`."""
        with _reading(episode.path):
            table = pq.ParquetFile(episode.path).read([*{*columns, "episode_index"}], use_threads=False)
            rows = np.flatnonzero(table["episode_index"].to_numpy() == episode.index)
            if len(rows) != episode.length:
                raise ValueError(f"episode {episode.index} has {len(rows)} frames, not {episode.length}")
            table = table.slice(rows[0], len(rows))
            return {name: _to_numpy(table[name].combine_chunks()) for name in columns}


def _to_numpy(column: pa.Array) -> np.ndarray:
    if pa.types.is_struct(column.type):
        return np.asarray(column.field("bytes").to_numpy(zero_copy_only=False))
    values = column.flatten() if pa.types.is_nested(column.type) else column
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(len(column), -1)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, IndexError, pa.ArrowException) as error:
        raise InputError(f"{path} is missing or damaged ({error}); copy or collect it again") from None
