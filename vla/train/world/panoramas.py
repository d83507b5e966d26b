"""What the finder of obstacles learns from panoramas."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.utils import data

from vla.data.reader import Dataset
from vla.data.schema import decode_image, image_key
from vla.models.world.obstacles import UNIT, ObstacleNetwork
from vla.runtime.world.panorama import SIZE
from vla.train._feed import Feed
from vla.train.world.losses import columns

PANORAMAS = image_key("panorama"), "labels.owners", "observation.slants", "labels.codes"

_FILLED = 0.3  # the share of a cell at which it shows a thing


class PanoramaBatch(NamedTuple):
    """One step's panoramas, and for each of their cells what it should say."""

    images: Tensor
    slants: Tensor
    shown: Tensor  # 1 where a cell shows a bulky thing
    weights: Tensor  # a thin thing matters nearly as a wide one does
    codes: Tensor


class Panoramas(data.Dataset[PanoramaBatch]):
    """The batch for each step's number: mirrored, recoloured and blotched."""

    def __init__(self, datasets: Sequence[Dataset], size: int, seed: int) -> None:
        self._columns, self._size, self._seed = columns(datasets, PANORAMAS), size, seed

    def __getitem__(self, step: int) -> PanoramaBatch:
        rng = np.random.default_rng([self._seed, step])
        rows = [self._varied(row, rng) for row in rng.integers(len(self._columns[0]), size=self._size)]
        return PanoramaBatch(*(torch.from_numpy(np.stack(each)) for each in zip(*rows, strict=True)))

    def _varied(self, row: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        image, cells = (decode_image(column[row]) for column in self._columns[:2])
        slants, codes = self._columns[2][row].reshape(-1, 2), self._columns[3][row].reshape(-1, 6).copy()
        if rng.random() < 0.5:
            image, cells = np.asarray(cv2.flip(image, 1)), cells[:, ::-1]
            codes[:, 1], codes[:, 4] = SIZE - codes[:, 1], -codes[:, 4]
        owners, shown = cells[..., 0], cells[..., 1] > 255 * _FILLED
        counts = np.bincount(owners[shown], minlength=len(codes))
        weights = (shown / np.sqrt(counts[owners].clip(1))).astype(np.float32)
        image = _recoloured(image, cells[..., 1] > 240, rng)
        return image, slants, shown.astype(np.float32), weights, codes[owners]


def _recoloured(image: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real packages have labels all over, so some get blotches `inside` their outline."""
    if rng.random() < 0.5:
        size, side = (SIZE, SIZE), SIZE // rng.integers(3, 9)
        colours = rng.integers(230, size=(side, side, 3), dtype=np.uint8)
        blotches = cv2.resize(colours, size, interpolation=cv2.INTER_CUBIC)
        where = cv2.resize(rng.random((side, side), np.float32), size, interpolation=cv2.INTER_CUBIC)
        share = cv2.resize(inside * np.float32(rng.uniform(0.3, 0.9)), size) * (where > rng.uniform(0.4, 0.8))
        image = cv2.blendLinear(blotches, image, share, 1 - share)
    if rng.random() < 0.2:  # or nearly all that is white would be the arm
        red, green, blue = cv2.split(image)
        image = cv2.merge([cv2.max(cv2.max(red, green), blue)] * 3)
    gains = rng.uniform(0.75, 1.3) * rng.uniform(0.93, 1.07, 3)
    image = cv2.transform(image, np.diag(gains)[:, rng.permutation(3)])
    if rng.random() < 0.3:
        noise = rng.uniform(0, 5) * rng.standard_normal(image.shape, np.float32)
        image = cv2.add(image, noise, dtype=cv2.CV_8U)
    return image


class ObstacleLosses:
    """The finder's losses. Called with a step's number."""

    def __init__(self, network: ObstacleNetwork, feed: Feed[PanoramaBatch]) -> None:
        self._network, self._feed = network, feed

    def __call__(self, step: int) -> dict[str, Tensor]:
        batch = self._feed.draw(step)
        logits, codes, spreads = self._network(batch.images, batch.slants)
        errors, weights = (codes - batch.codes).abs() / UNIT, batch.weights / batch.weights.sum().clamp(min=1)
        ends = torch.stack([errors[..., :2].sum(-1), errors[..., 2]], dim=-1)
        return {
            "shown": 15 * cross_entropy(logits, batch.shown),
            "ends": (weights * ends.sum(-1)).sum(),
            "axes": 2 * (weights * errors[..., 3:].sum(-1)).sum(),
            "error": 0.1 * (weights * (ends.detach() / spreads.exp() + spreads).sum(-1)).sum(),  # Laplace's
        }
