"""Training batches from datasets of any size, with only a window of episodes in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from vla.data._reader import Dataset
from vla.data._schema import decode_image, image_key
from vla.runtime._preprocess import fit_image
from vla.runtime._spec import CameraSpec, PolicySpec
from vla.train._config import TrainingConfig

_COLUMNS = ("observation.state", "action", "task_index")
_LABELS = ("plan", "poses", "kinds", "task", "done")
_SHIFT = 3  # pixels, for fixed cameras
_NOISE = (0, 0, 0, 2, 4, 6, 8)  # grey levels, one for each image
_FIRST_FRAME_REPEATS = 1  # extra draws of it in each epoch, since a refusal is decided on it


@dataclass(frozen=True)
class Batch:
    """T is the most things that a scene may hold."""

    tasks: list[str]
    images: list[Tensor]  # for each camera, uint8 (B, H, W, 3)
    sightings: list[Tensor]  # for each camera, (B, T, 3): u, v, visible pixels
    state: Tensor  # (B, S), normalised
    actions: Tensor  # (B, chunk, A), normalised
    valid: Tensor  # (B, chunk): zero past the episode's end
    done: Tensor  # (B,)
    kinds: Tensor  # (B, T): indices into THINGS, or -1
    roles: Tensor  # (B, 2): which of the T are the object and the target
    offsets: Tensor  # (B, 2, 3): metres from the tool to those two
    headings: Tensor  # (B, T): each thing's yaw less the tool's. Both need a state that holds the tool


class Batches:
    """Episodes are shuffled and read a window at a time. Frames stay compressed until drawn."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        spec: PolicySpec,
        chunk: int,
        config: TrainingConfig,
        device: torch.device,
        share: slice = slice(None),
    ) -> None:
        self._spec, self._chunk, self._config, self._device = spec, chunk, config, device
        self._share = share  # this process's part of each batch
        self._episodes = [(dataset, episode) for dataset in datasets for episode in dataset.episodes]
        self._windows = -(-len(self._episodes) // config.episodes_in_memory)
        frames = sum(dataset.frames for dataset in datasets)
        self._steps_in_window = max(frames // (self._windows * config.batch_size), 1)
        self._loaded = -1
        rng = np.random.default_rng(config.seed)
        size = 4 * max(camera.height * camera.width * 3 for camera in spec.cameras.values())
        self._noise = {
            level: (level * rng.standard_normal(size)).round().astype(np.int16) for level in _NOISE
        }

    def draw(self, step: int, rng: Generator) -> Batch:
        window, within = divmod(step, self._steps_in_window)
        if window != self._loaded:
            self._load(window)
        size, spec, columns = self._config.batch_size, self._spec, self._columns
        rows = self._order.take(np.arange(within * size, (within + 1) * size), mode="wrap")
        chances = rng.random((len(spec.cameras), size, 4))[:, self._share]
        rows = rows[self._share]
        size = len(rows)
        ahead = rows[:, None] + np.arange(self._chunk)
        last = columns["last"][rows]
        # The expert's plan is cleaner than what came next, which corrects noise that is yet to happen.
        actions, valid = columns["action"][np.minimum(ahead, last[:, None])], ahead <= last[:, None]
        planned = columns["labels.plan"][rows].reshape(size, -1, actions.shape[2])[:, : self._chunk]
        actions[:, : planned.shape[1]], valid[:, : planned.shape[1]] = planned, True
        poses = columns["labels.poses"][rows].reshape(size, -1, 7)
        state, roles = columns["observation.state"][rows], columns["labels.task"][rows]
        places = poses[np.arange(size)[:, None], roles, :3]
        views = [
            self._view(*camera, rows, each)
            for camera, each in zip(spec.cameras.items(), chances, strict=True)
        ]

        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).to(self._device)

        return Batch(
            tasks=columns["task"][rows].tolist(),
            images=[tensor(images) for images, _ in views],
            sightings=[tensor(sightings) for _, sightings in views],
            state=tensor(spec.state.apply(state)),
            actions=tensor(spec.actions.apply(actions)),
            valid=tensor(valid).float(),
            done=tensor(columns["labels.done"][rows, 0]).float(),
            kinds=tensor(columns["labels.kinds"][rows]),
            roles=tensor(roles),
            offsets=tensor(places - state[:, None, :3]),
            headings=tensor(_headings(poses[..., 3:]) - state[:, 5:6]),
        )

    def _load(self, window: int) -> None:
        epoch, part = divmod(window, self._windows)
        shuffled = np.random.default_rng([self._config.seed, epoch]).permutation(len(self._episodes))
        names = [*_COLUMNS, *(f"labels.{label}" for label in _LABELS)]
        names += [
            key for camera in self._spec.cameras for key in (image_key(camera), f"labels.sightings.{camera}")
        ]
        self._columns: dict[str, np.ndarray] = {}
        episodes, starts = [], [0]
        for index in shuffled[part :: self._windows]:
            dataset, entry = self._episodes[index]
            episode = dataset.read(entry, names)
            starts.append(starts[-1] + entry.length)
            episode["last"] = np.full(entry.length, starts[-1] - 1)
            episode["task"] = np.array([dataset.tasks[task] for task in episode["task_index"][:, 0]], object)
            episodes.append(episode)
        self._columns = {
            name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]
        }
        rows = np.concatenate([np.arange(starts[-1]), np.repeat(starts[:-1], _FIRST_FRAME_REPEATS)])
        self._order = np.random.default_rng([self._config.seed, epoch, part]).permutation(rows)
        self._loaded = window

    def _view(
        self, name: str, camera: CameraSpec, rows: np.ndarray, chances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One camera's frames, shifted a little and with sensor noise, and their labels to match."""
        height, width, reach = camera.height, camera.width, _SHIFT if camera.fixed else 0
        images = np.empty((len(rows), height, width, 3), np.uint8)
        choices = (chances * (2 * reach + 1, 2 * reach + 1, len(_NOISE), 3 * images[0].size)).astype(int)
        shifts = choices[:, :2] - reach
        for index, data in enumerate(self._columns[image_key(name)][rows]):
            (right, down), (level, start) = shifts[index], choices[index, 2:]
            image = fit_image(decode_image(data), height, width)
            padded = cv2.copyMakeBorder(image, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
            shifted = padded[reach - down :, reach - right :][:height, :width]
            noise = self._noise[_NOISE[level]][start:]
            images[index] = cv2.add(shifted, noise[: image.size].reshape(image.shape), dtype=cv2.CV_8U)
        sightings = self._columns[f"labels.sightings.{name}"][rows].reshape(len(rows), -1, 3)
        sightings[..., :2] += 2 * shifts[:, None] / (width, height)
        return images, sightings


def _headings(quaternions: np.ndarray) -> np.ndarray:
    """The yaw of whichever of a body's x and y axes lies flatter, so that a tipped block has one too."""
    x, y, z, w = np.moveaxis(quaternions, -1, 0)
    along_x = np.arctan2(2 * (x * y + z * w), 1 - 2 * (y * y + z * z))
    along_y = np.arctan2(1 - 2 * (x * x + z * z), 2 * (x * y - z * w))
    return np.where(np.abs(x * z - y * w) < np.abs(y * z + x * w), along_x, along_y)
