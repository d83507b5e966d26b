"""Where LeRobot v3.0 and v2.1 keep each episode, read from their metadata."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vla.data.schema import TASKS
from vla_safety.errors import InputError

_POINTER = b"version https://git-lfs"

Info = Mapping[str, Any]


@dataclass(frozen=True)
class Clip:
    """One camera's video of an episode. Several episodes may share the file."""

    path: Path
    start: float = 0.0


@dataclass(frozen=True)
class EpisodeEntry:
    index: int
    length: int
    path: Path
    clips: Mapping[str, Clip]

    @property
    def files(self) -> list[Path]:
        return [self.path, *(clip.path for clip in self.clips.values())]


def list_contents(root: Path, info: Info) -> tuple[list[str], list[EpisodeEntry]]:
    """The tasks, by their index, and the episodes."""
    videos = [name for name, feature in info["features"].items() if feature["dtype"] == "video"]
    version = info["codebase_version"]
    if version not in ("v3.0", "v2.1"):
        raise InputError(f"{root} is LeRobot {version}; convert it to v3.0 or v2.1 with LeRobot")
    return _list_v3(root, info, videos) if version == "v3.0" else _list_v2(root, info, videos)


def is_pointer(path: Path) -> bool:
    """Whether Git LFS left a few lines of text in the file's place."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_POINTER)) == _POINTER


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong inside is blamed on `path`."""
    if is_pointer(path):
        raise InputError(f"{path} is a Git LFS pointer; run `git lfs pull` in the dataset")
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        pa.ArrowException,
    ) as error:
        raise InputError(f"{path} is missing or damaged ({error}); copy or collect it again") from None


def _list_v3(root: Path, info: Info, videos: list[str]) -> tuple[list[str], list[EpisodeEntry]]:
    total, count = int(info["total_episodes"]), int(info["total_tasks"])
    with reading(root / TASKS):  # the text's column has had several names
        tasks = pq.ParquetFile(root / TASKS).read().sort_by("task_index").drop_columns("task_index")
        texts = [str(text) for text in tasks.column(0).to_pylist()[:count]]

    def file(kind: str, row: Info, prefix: str, key: str = "") -> Path:
        numbers = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        return _inside(root, info[kind].format(video_key=key, **numbers))

    episodes = []
    for path in sorted(root.glob("meta/episodes/*/*.parquet")):
        with reading(path):
            table = pq.ParquetFile(path)
            columns = [name for name in table.schema_arrow.names if not name.startswith("stats/")]
            for row in table.read(columns, use_threads=False).to_pylist():
                if row["episode_index"] < total:  # one past the total was never committed
                    clips = {
                        key: Clip(
                            file("video_path", row, f"videos/{key}", key),
                            float(row[f"videos/{key}/from_timestamp"]),
                        )
                        for key in videos
                    }
                    data = file("data_path", row, "data")
                    episodes.append(EpisodeEntry(row["episode_index"], int(row["length"]), data, clips))
    if len(episodes) != total:
        raise InputError(
            f"{root} lists {total} episodes but meta/episodes describes {len(episodes)}; copy it again"
        )
    return texts, episodes


def _list_v2(root: Path, info: Info, videos: list[str]) -> tuple[list[str], list[EpisodeEntry]]:
    with reading(path := root / "meta/tasks.jsonl"):
        tasks = {row["task_index"]: str(row["task"]) for row in _json_lines(path)}
        texts = [tasks[index] for index in range(len(tasks))]
    with reading(path := root / "meta/episodes.jsonl"):
        lengths = {int(row["episode_index"]): int(row["length"]) for row in _json_lines(path)}

    def file(kind: str, index: int, key: str = "") -> Path:
        chunk = index // info["chunks_size"]
        return _inside(root, info[kind].format(episode_chunk=chunk, episode_index=index, video_key=key))

    return texts, [
        EpisodeEntry(
            i, length, file("data_path", i), {key: Clip(file("video_path", i, key)) for key in videos}
        )
        for i, length in sorted(lengths.items())
    ]


def _json_lines(path: Path) -> list[Info]:
    with path.open(encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def _inside(root: Path, name: str) -> Path:
    """Links are followed, since the Hugging Face cache is made of them."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"{root} names {name}, outside its own folder; correct the paths in meta/info.json")
    return root / name
