"""Reads a LeRobot v3.0 or v2.1 dataset an episode at a time."""

import copy
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vla.data import schema
from vla.data.layout import EpisodeEntry, list_contents, reading
from vla.data.schema import Feature, Provenance
from vla_configs import read_text, validate
from vla_drivers.protocols import Image
from vla_safety.errors import InputError

_FASTEST = 1000  # frames a second


class Dataset:
    """Opening reads only the metadata."""

    def __init__(self, root: Path) -> None:
        if not (root / schema.INFO).is_file():
            raise InputError(
                f"{root} is no LeRobot dataset: it has no {schema.INFO}; make one with `vla collect`"
            )
        self.root = root
        self._digests: dict[Path, str] = {}  # shared with every part of it
        with reading(root / schema.INFO):
            info = json.loads(read_text(root / schema.INFO))
            self.tasks, self.episodes = list_contents(root, info)
            self.fps: float = info["fps"]
            self.robot = str(info.get("robot_type") or "unknown")
            if not 0 < self.fps <= _FASTEST:
                raise ValueError(f"its fps is not above 0 and up to {_FASTEST}")
            self.features = {
                name: Feature(str(f["dtype"]), tuple(f["shape"]), tuple(_flat(f.get("names"))) or None)
                for name, f in info["features"].items()
            }
        self.provenance: Provenance | None = None
        if (path := root / schema.PROVENANCE).exists():
            with reading(path):
                self.provenance = validate(Provenance, json.loads(read_text(path)), str(path))

    @property
    def frames(self) -> int:
        return sum(episode.length for episode in self.episodes)

    @property
    def cameras(self) -> list[str]:
        """Their columns' names."""
        return [name for name, feature in self.features.items() if feature.dtype in ("image", "video")]

    @property
    def has_scene_labels(self) -> bool:
        """Whether the simulator has said what is where, as in what `vla collect` makes."""
        return self.provenance is not None and "labels.kinds" in self.features

    @property
    def fingerprint(self) -> str:
        """A digest of what it holds, the same for a copy anywhere. The first call reads every file."""
        episodes = [
            (e.index, e.length, [clip.start for clip in e.clips.values()], list(map(self._digest, e.files)))
            for e in self.episodes
        ]
        metadata = [self._digest(self.root / name) for name in (schema.INFO, schema.PROVENANCE)]
        return digest([metadata, self.tasks, episodes])

    def only(self, wanted: Callable[[int], bool]) -> "Dataset":
        """The episodes whose index is `wanted`."""
        part = copy.copy(self)
        part.episodes = [episode for episode in self.episodes if wanted(episode.index)]
        return part

    def read(self, episode: EpisodeEntry, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """Numbers come as (frames, width). Images stay encoded, and videos are not among the columns."""
        with reading(episode.path):
            table = pq.ParquetFile(episode.path).read([*{*columns, "episode_index"}], use_threads=False)
            rows = np.flatnonzero(table["episode_index"].to_numpy() == episode.index)
            if len(rows) != episode.length:
                raise ValueError(f"episode {episode.index} has {len(rows)} frames, not {episode.length}")
            table = table.slice(rows[0], len(rows))
            return {name: _to_numpy(table[name].combine_chunks()) for name in columns}

    def images(self, episode: EpisodeEntry, camera: str) -> Iterator[Image]:
        """Each frame of one of `cameras`, whether it is kept as images or as video."""
        if clip := episode.clips.get(camera):
            from vla.data._video import decode_clip

            with reading(clip.path):
                yield from decode_clip(clip, episode.length, self.fps)
        else:
            yield from map(schema.decode_image, self.read(episode, [camera])[camera])

    def _digest(self, path: Path) -> str:
        if path not in self._digests and path.is_file():
            with path.open("rb") as file:
                content = hashlib.sha256()
                while block := file.read(1 << 20):
                    content.update(block)
            self._digests[path] = content.hexdigest()
        return self._digests.get(path, "missing")


def digest(value: object) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _flat(names: object) -> list[str]:
    """Real files give a feature's names as a list, as lists in a list or by group, or with their places."""
    if isinstance(names, dict) and all(isinstance(place, int) for place in names.values()):
        return sorted(names, key=names.__getitem__)
    if isinstance(names, dict | list):
        return [
            name for part in (names.values() if isinstance(names, dict) else names) for name in _flat(part)
        ]
    return [] if names is None else [str(names)]


def _to_numpy(column: pa.Array) -> np.ndarray:
    if pa.types.is_struct(column.type):
        return np.asarray(column.field("bytes").to_numpy(zero_copy_only=False))
    values = column
    while pa.types.is_nested(values.type):
        values = values.flatten()
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(len(column), -1)
