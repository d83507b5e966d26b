"""Datasets as a world model meets them: through the frozen policy's eyes, and all in memory."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vla.data.layout import EpisodeEntry
from vla.data.reader import Dataset
from vla.data.schema import SUCCESS_FLAGS, decode_image, image_key
from vla.drawing import encode_png
from vla.runtime.bundle import Bundle
from vla.runtime.network import Network
from vla.runtime.preprocess import fit_image
from vla.runtime.spec import PolicySpec
from vla.runtime.world.senses import goal_of, overview_camera, readout
from vla.train._fit import Progress
from vla_configs.storage import write_atomically
from vla_safety.errors import InputError

MOST_FRAMES = 500_000
# With their widths. Where a dataset lacks them they are NaN.
_LABELS = {"progress": 1, "hazards": 3, "clearance": 1, "places": 3, "vases": 18}

Columns = dict[str, np.ndarray]


def check_experience(datasets: Sequence[Dataset], spec: PolicySpec) -> None:
    for dataset in datasets:
        features, root = dataset.features, dataset.root
        state = features.get("observation.state")
        if not dataset.episodes:
            raise InputError(f"{root} has no episodes; record some")
        if not features.keys() & SUCCESS_FLAGS:
            raise InputError(f"{root} does not say which episodes succeeded; add a column next.success")
        if state is None or list(state.names or ()) != spec.state.names or dataset.fps != spec.rate:
            raise InputError(
                f"{root} does not fit the policy, which needs {spec.rate:g} frames a second and an "
                f"observation.state of {', '.join(spec.state.names)}; use its own kind of data"
            )
        for key in map(image_key, spec.cameras):
            if key not in dataset.cameras:
                raise InputError(
                    f"{root} has no images named {key}, which the policy needs; use data that has"
                )
    if (frames := sum(dataset.frames for dataset in datasets)) > MOST_FRAMES:
        raise InputError(f"the datasets have {frames} frames and the limit is {MOST_FRAMES}; use fewer")


class Experience:
    """Episodes as columns with a row for each frame. `first` and `last` are the rows that bound its own."""

    def __init__(self, datasets: Sequence[Dataset], bundle: Bundle, cache: Path, progress: Progress) -> None:
        self.spec = spec = bundle.manifest.spec
        self._camera, self._progress = overview_camera(spec), progress
        self._network = Network(spec, bundle.vocabulary(), *bundle.graphs("cpu"))
        parts = [self._load(dataset, cache) for dataset in datasets]
        self.columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        lengths = np.array([entry.length for dataset in datasets for entry in dataset.episodes])
        self.starts, self.slots = lengths.cumsum() - lengths, self.columns.pop("slots")
        self.episode = np.repeat(np.arange(len(lengths)), lengths)
        self.first, self.last = self.starts[self.episode], (self.starts + lengths - 1)[self.episode]

    def __len__(self) -> int:
        return len(self.episode)

    def images(self, rows: np.ndarray) -> np.ndarray:
        size = self.spec.cameras[self._camera]
        return np.stack(
            [fit_image(decode_image(self.columns["image"][r]), size.height, size.width) for r in rows]
        )

    def _load(self, dataset: Dataset, cache: Path) -> Columns:
        def each(read: Callable[[Dataset, EpisodeEntry], Columns], stage: str) -> Columns:
            episodes = []
            for entry in dataset.episodes:
                episodes.append(read(dataset, entry))
                self._progress(stage, len(episodes), len(dataset.episodes), None)
            return {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}

        path = cache / f"{dataset.fingerprint}.npz"
        return cached(path, lambda: each(self._watch, "watching")) | each(self._labels, "reading")

    def _watch(self, dataset: Dataset, entry: EpisodeEntry) -> Columns:
        episode = dataset.read(entry, ["observation.state", "task_index"])
        instruction, readouts, goals = dataset.tasks[episode["task_index"][0, 0]], [], []
        views = (dataset.images(entry, image_key(camera)) for camera in self.spec.cameras)
        for state, *images in zip(episode["observation.state"], *views, strict=True):
            seen = self._network.run(instruction, state, dict(zip(self.spec.cameras, images, strict=True)))
            readouts.append(readout(seen))
            goals.append(goal_of(self.spec, seen))
        return {
            "readout": np.array(readouts, np.float32),
            "goal": np.array(goals, np.float32),
            "slots": seen["slots"],
        }

    def _labels(self, dataset: Dataset, entry: EpisodeEntry) -> Columns:
        """With only a success flag, progress is the share of a successful episode that has passed."""
        flag, count = next(name for name in SUCCESS_FLAGS if name in dataset.features), entry.length
        named = {name: f"labels.{name}" for name in ("progress", "hazards", "clearance", "poses", "task")}
        named["vases"] = f"labels.vases.{self._camera}"
        named = named if set(named.values()) <= dataset.features.keys() else {}
        episode = dataset.read(entry, [flag, *named.values()])
        success = np.full(count, episode[flag].any(), np.float32)
        labels = {name: np.full((count, width), np.nan, np.float32) for name, width in _LABELS.items()}
        if named:
            labels |= {name: episode[key] for name, key in named.items()}
            poses, task = labels.pop("poses").reshape(count, -1, 7), labels.pop("task")
            labels["places"] = poses[:, task[0, 0], :3]
        elif success[0]:
            labels["progress"][:, 0] = np.linspace(0, 1, count)
        return labels | {"success": success, "image": self._compressed(dataset, entry)}

    def _compressed(self, dataset: Dataset, entry: EpisodeEntry) -> np.ndarray:
        key, size = image_key(self._camera), self.spec.cameras[self._camera]
        if key not in entry.clips:
            return dataset.read(entry, [key])[key]
        frames = (fit_image(image, size.height, size.width) for image in dataset.images(entry, key))
        return np.array([encode_png(frame) for frame in frames], object)


def cached(path: Path, compute: Callable[[], Columns]) -> Columns:
    if not path.exists():
        file = io.BytesIO()
        arrays: dict[str, Any] = compute()
        np.savez(file, **arrays)
        write_atomically(path, file.getvalue())
    with np.load(path) as saved:
        return dict(saved)
