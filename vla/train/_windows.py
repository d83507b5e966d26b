"""Draws rows from datasets of any size, with only a window of episodes in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vla.data.layout import EpisodeEntry
from vla.data.reader import Dataset
from vla.data.schema import image_key
from vla.runtime.spec import PolicySpec
from vla.train._features import FeatureCache
from vla.train._labels import read_labels
from vla.train._waypoints import waypoints
from vla.train.config import TrainingConfig

_COLUMNS = ("observation.state", "action", "task_index")
_FIRST_FRAME_REPEATS = 1  # extra draws of it in each epoch, since a refusal is decided on it


@dataclass(frozen=True)
class Rows:
    """A batch as the datasets have it. Frames are still compressed, or are places in the cache."""

    columns: dict[str, np.ndarray]
    actions: np.ndarray  # (B, chunk, A)
    valid: np.ndarray  # (B, chunk): false past the episode's end, and where nobody taught
    chances: np.ndarray  # (cameras, B, 4): uniform numbers for augmentation
    seed: tuple[int, ...]  # for more of it


class Windows:
    """Each step's rows, which depend on its number alone. Episodes are read a shuffled window at a time."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        spec: PolicySpec,
        chunk: int,
        config: TrainingConfig,
        share: slice = slice(None),
        cache: FeatureCache | None = None,
    ) -> None:
        self.spec, self.cached = spec, cache is not None
        self._chunk, self._config, self._cache = chunk, config, cache
        self._share = share  # this process's part of each batch
        self._episodes = [(dataset, episode) for dataset in datasets for episode in dataset.episodes]
        self._windows = -(-len(self._episodes) // config.episodes_in_memory)
        frames = sum(dataset.frames for dataset in datasets)
        self._steps_in_window = max(frames // (self._windows * config.batch_size), 1)
        self._shuffled = -1
        self._held: list[int] = []

    def draw(self, step: int) -> Rows:
        window, within = divmod(step, self._steps_in_window)
        if window != self._shuffled:
            self._shuffle(window)
        size, columns = self._config.batch_size, self._columns
        rows = self._order.take(np.arange(within * size, (within + 1) * size), mode="wrap")[self._share]
        chances = np.random.default_rng([self._config.seed, step, 1]).random(
            (len(self.spec.cameras), size, 4)
        )
        ahead, last = rows[:, None] + np.arange(self._chunk), columns["last"][rows, None]
        actions, valid = columns["action"][np.minimum(ahead, last)], ahead <= last
        valid &= columns["labels.taught"][rows]
        # The expert's plan is cleaner than what came next, which corrects noise that is yet to happen.
        planned = columns["labels.plan"][rows].reshape(len(rows), -1, actions.shape[2])[:, : self._chunk]
        known = columns["surveyed"][rows]
        actions[known, : planned.shape[1]], valid[known, : planned.shape[1]] = planned[known], True
        batch = {name: column[rows] for name, column in columns.items()}
        return Rows(
            batch, actions, valid, chances[:, self._share], (self._config.seed, step, self._share.start or 0)
        )

    def _shuffle(self, window: int) -> None:
        epoch, part = divmod(window, self._windows)
        shuffled = np.random.default_rng([self._config.seed, epoch]).permutation(len(self._episodes))
        wanted = sorted(shuffled[part :: self._windows])
        if wanted != self._held:
            self._columns: dict[str, np.ndarray] = {}
            read = {(dataset, entry.index): entry for dataset, entry in (self._episodes[i] for i in wanted)}
            once = {key: self._read(key[0], entry) for key, entry in read.items()}  # one may count twice
            episodes = [once[dataset, entry.index] for dataset, entry in (self._episodes[i] for i in wanted)]
            self._columns = {name: np.concatenate([each[name] for each in episodes]) for name in episodes[0]}
            lengths = [len(episode["action"]) for episode in episodes]
            self._columns["last"] = np.repeat(np.cumsum(lengths) - 1, lengths)
            self._held, self._starts = wanted, np.cumsum(lengths) - lengths
        rows = np.append(np.arange(len(self._columns["last"])), np.repeat(self._starts, _FIRST_FRAME_REPEATS))
        self._order = np.random.default_rng([self._config.seed, epoch, part]).permutation(rows)
        self._shuffled = window

    def _read(self, dataset: Dataset, entry: EpisodeEntry) -> dict[str, np.ndarray]:
        cameras, cache = self.spec.cameras, self._cache
        images = [] if cache else [image_key(camera) for camera in cameras]
        episode = dataset.read(entry, [*_COLUMNS, *images]) | read_labels(dataset, entry, self.spec)
        episode["waypoints"] = waypoints(episode["observation.state"], self.spec)
        episode["task"] = np.array([dataset.tasks[task] for task in episode["task_index"][:, 0]], object)
        for camera in cameras if cache else ():
            assert cache is not None
            path = cache.path(dataset, entry, camera)
            episode[image_key(camera)] = np.array([(path, row) for row in range(entry.length)], object)
        return episode
