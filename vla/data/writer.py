"""Writes LeRobot v3.0, one file for each episode. A kill loses at most the episode being added."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from vla.data import schema
from vla.data._stats import Stats, merge_stats
from vla.data.reader import Dataset
from vla.data.schema import EpisodeData, Feature, Provenance
from vla_configs.storage import is_vacant, write_atomically
from vla_safety.errors import InputError

_FILES_IN_A_CHUNK = 1000
_LOCK = ".lock"
_BOOKKEEPING = {
    "timestamp": Feature("float32", (1,)),
    **{name: Feature("int64", (1,)) for name in ("frame_index", "episode_index", "index", "task_index")},
}
# LeRobot reads tasks.parquet with pandas, and takes the text from the table's index.
_TASK_IS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": held_as, "metadata": None}
        for name, kind, held_as in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


class DatasetWriter:
    """Creates a dataset, or adds to one with the same columns. Use it as a context manager.

    `info.json` is replaced last, and an episode exists once its totals count it. Files that a
    kill left beyond those totals are removed at the next opening.
    """

    def __init__(
        self, root: Path, fps: float, features: Mapping[str, Feature], provenance: Provenance
    ) -> None:
        self.episodes = self._frames = 0
        self._root, self._fps, self._provenance = root, fps, provenance
        self._features = {**features, **_BOOKKEEPING}
        self._tasks: dict[str, int] = {}
        self._stats: dict[str, Stats] = {}
        self._lock = FileLock(root / _LOCK, timeout=0)

    def __enter__(self) -> "DatasetWriter":
        root = self._root
        ours = (root / _LOCK).exists() or (root / schema.PROVENANCE).exists()
        if not (ours or is_vacant(root)):
            raise InputError(f"{root} holds other files; name a new or empty folder")
        root.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another process is writing to {root}; wait, or use another folder") from None
        try:
            if (root / schema.INFO).exists():
                self._resume()
            else:
                write_atomically(
                    root / schema.PROVENANCE, self._provenance.model_dump_json(indent=2).encode()
                )
            self._write_totals()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def add(self, episode: EpisodeData) -> None:
        """If this fails, as on a full disk, the dataset is as it was, and the episode may be added again."""
        try:
            self._add(episode)
        except OSError:
            self._resume()
            raise

    def _add(self, episode: EpisodeData) -> None:
        frames = np.arange(episode.table.num_rows)
        columns = {
            "timestamp": frames / self._fps,
            "frame_index": frames,
            "episode_index": np.full(len(frames), self.episodes),
            "index": frames + self._frames,
            "task_index": np.full(len(frames), self._tasks.setdefault(episode.task, len(self._tasks))),
        }
        numbers = schema.encode_episode(episode.task, columns, _BOOKKEEPING)
        stats = episode.stats | numbers.stats
        data, meta = self._paths(self.episodes)
        chunk, file = divmod(self.episodes, _FILES_IN_A_CHUNK)
        row = {
            "episode_index": self.episodes,
            "tasks": [episode.task],
            "length": len(frames),
            "data/chunk_index": chunk,
            "data/file_index": file,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + len(frames),
            **{f"stats/{key}/{name}": v.tolist() for key in stats for name, v in stats[key].items()},
            "meta/episodes/chunk_index": chunk,
            "meta/episodes/file_index": file,
        }
        both = (episode.table, numbers.table)
        _write_table(data, pa.table({name: table[name] for table in both for name in table.column_names}))
        _write_table(meta, pa.Table.from_pylist([row]))
        self._count(stats)
        self.episodes, self._frames = self.episodes + 1, self._frames + len(frames)
        self._write_totals()

    def _resume(self) -> None:
        dataset = Dataset(self._root)
        if dataset.provenance != self._provenance or dataset.features != self._features:
            raise InputError(
                f"{self._root} was made with another rig, seed, action space or command; "
                "repeat the first command's options, or use another folder"
            )
        self.episodes, self._frames, self._stats = len(dataset.episodes), dataset.frames, {}
        self._tasks = {task: index for index, task in enumerate(dataset.tasks)}
        for path in self._paths(self.episodes):
            path.unlink(missing_ok=True)
        for index in range(self.episodes):
            (row,) = pq.ParquetFile(self._paths(index)[1]).read().to_pylist()
            stats: dict[str, Stats] = {key: {} for key in self._features}
            for column in (column for column in row if column.startswith("stats/")):
                _, key, name = column.split("/")
                stats[key][name] = np.array(row[column])
            self._count(stats)

    def _count(self, stats: dict[str, Stats]) -> None:
        old = self._stats
        self._stats = {key: merge_stats(old[key], new) if old else new for key, new in stats.items()}

    def _paths(self, episode: int) -> list[Path]:
        chunk, file = divmod(episode, _FILES_IN_A_CHUNK)
        patterns = schema.DATA_PATH, schema.EPISODES_PATH
        return [self._root / pattern.format(chunk_index=chunk, file_index=file) for pattern in patterns]

    def _write_totals(self) -> None:
        tasks = pa.table(
            {"task_index": np.arange(len(self._tasks)), "task": pa.array(self._tasks, pa.string())},
            metadata={"pandas": json.dumps(_TASK_IS_INDEX)},
        )
        info = {
            "codebase_version": "v3.0",
            "robot_type": self._provenance.robot,
            "fps": self._fps,
            "features": {name: asdict(feature) for name, feature in self._features.items()},
            "total_episodes": self.episodes,
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_IN_A_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "data_path": schema.DATA_PATH,
            "video_path": None,
            "splits": {"train": f"0:{self.episodes}"},
        }
        _write_table(self._root / schema.TASKS, tasks)
        write_atomically(
            self._root / schema.STATS, json.dumps(self._stats, default=np.ndarray.tolist).encode()
        )
        write_atomically(self._root / schema.INFO, json.dumps(info, indent=2).encode())


def _write_table(path: Path, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_statistics=False, use_dictionary=False, store_schema=True)
    write_atomically(path, sink.getvalue().to_pybytes())
