"""What the finder of obstacles learns from panoramas, and the RSSM from play."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from vla.data.reader import Dataset
from vla.data.schema import decode_image, image_key
from vla.models.world.contact import ContactModel
from vla.models.world.obstacles import UNIT, ObstacleNetwork
from vla.models.world.rssm import balanced_divergence
from vla.models.world.two_hot import symlog
from vla.runtime.world.panorama import CELLS, SIZE, STRIDE
from vla.runtime.world.strokes import SEQUENCE
from vla.train.config import Optimisation

PANORAMAS = image_key("panorama"), "labels.owners", "observation.slants", "labels.codes"
PLAY = "action", "observation.outcome", "observation.upset"

_STRIP = 12  # cells across
_FILLED = 0.3  # the share of a cell at which it shows a thing
_PRECISION = 25.0  # of an outcome in symlog: the weight of its squared error against the KL
_SEQUENCES = 6  # times the configured batch
_MIRRORED = (1, 1, -1, 1, -1, 1, 1, 1), (1, -1, 1, -1), (1,)  # the signs in a mirror, of each of `PLAY`


def columns(datasets: Sequence[Dataset], keys: Sequence[str]) -> list[np.ndarray]:
    episodes = [dataset.read(entry, keys) for dataset in datasets for entry in dataset.episodes]
    return [np.concatenate([episode[key] for episode in episodes]) for key in keys]


def sequences(datasets: Sequence[Dataset]) -> list[np.ndarray]:
    """Each of `PLAY` as (N, SEQUENCE, ...). Every sequence also comes as in a mirror."""
    parts = (each.reshape(-1, SEQUENCE, each.shape[1]) for each in columns(datasets, PLAY))
    return [
        np.concatenate([part, part * signs]).astype(np.float32)
        for part, signs in zip(parts, _MIRRORED, strict=True)
    ]


class ObstacleLosses:
    """The obstacle finder's losses.

    Called with a step's number. It takes strips of panoramas, mirrored, recoloured and blotched.
    """

    def __init__(self, network: ObstacleNetwork, datasets: Sequence[Dataset], config: Optimisation) -> None:
        self._network, self._config, self._columns = network, config, columns(datasets, PANORAMAS)

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng, device = np.random.default_rng([self._config.seed, step]), self._network.head.weight.device
        rows = [
            self._varied(row, rng)
            for row in rng.integers(len(self._columns[0]), size=self._config.batch_size)
        ]
        strips, slants, shown, weights, wanted = (
            torch.from_numpy(np.stack(each)).to(device) for each in zip(*rows, strict=True)
        )
        logits, codes, spreads = self._network(strips, slants)
        errors, weights = (codes - wanted).abs() / UNIT, weights / weights.sum().clamp(min=1)
        ends = torch.stack([errors[..., :2].sum(-1), errors[..., 2]], dim=-1)
        return {
            "shown": 15 * cross_entropy(logits, shown),
            "ends": (weights * ends.sum(-1)).sum(),
            "axes": 2 * (weights * errors[..., 3:].sum(-1)).sum(),
            "error": 0.1 * (weights * (ends.detach() / spreads.exp() + spreads).sum(-1)).sum(),  # Laplace's
        }

    def _varied(self, row: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        image, cells = (decode_image(column[row]) for column in self._columns[:2])
        slants, codes = self._columns[2][row].reshape(-1, 2), self._columns[3][row].reshape(-1, 6).copy()
        if rng.random() < 0.5:
            image, cells = image[:, ::-1], cells[:, ::-1]
            codes[:, 1], codes[:, 4] = SIZE - codes[:, 1], -codes[:, 4]
        filled = np.flatnonzero(cells[..., 1].any(axis=0))
        middle = rng.choice(filled) + rng.integers(-3, 4) if len(filled) and rng.random() < 0.8 else None
        first = int(
            np.clip(rng.integers(CELLS) if middle is None else middle - _STRIP // 2, 0, CELLS - _STRIP)
        )
        codes[:, 1] -= STRIDE * first
        image, cells = image[:, STRIDE * first :][:, : STRIDE * _STRIP], cells[:, first : first + _STRIP]
        owners, shown = cells[..., 0], cells[..., 1] > 255 * _FILLED
        counts = np.bincount(owners[shown], minlength=len(codes))  # a thin thing matters as a wide one does
        weights = (shown / np.sqrt(counts[owners].clip(1))).astype(np.float32)
        return (
            _recoloured(image, cells[..., 1] > 240, rng),
            slants,
            shown.astype(np.float32),
            weights,
            codes[owners],
        )


def _recoloured(image: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real packages have labels all over, so some get blotches `inside` their outline."""
    pixels = image[..., rng.permutation(3)].astype(np.float32)
    if rng.random() < 0.5:
        size, grain = pixels.shape[1::-1], rng.integers(3, 9)
        blotches = rng.random((size[1] // grain, size[0] // grain, 4), np.float32)
        blotches = np.asarray(cv2.resize(blotches, size, interpolation=cv2.INTER_CUBIC), np.float32)
        where = cv2.resize(inside.astype(np.float32), size) * (blotches[..., 3] > rng.uniform(0.4, 0.8))
        pixels += where[..., None] * rng.uniform(0.3, 0.9) * (230 * blotches[..., :3] - pixels)
    pixels *= (rng.uniform(0.75, 1.3) * rng.uniform(0.93, 1.07, 3)).astype(np.float32)
    if rng.random() < 0.3:
        pixels += rng.uniform(0, 5) * rng.standard_normal(pixels.shape, np.float32)
    return pixels.clip(0, 255).astype(np.uint8)


class ContactLosses:
    """DreamerV3's losses of prediction, dynamics and representation. Called with a step's number."""

    def __init__(self, model: ContactModel, play: Sequence[np.ndarray], config: Optimisation) -> None:
        self._model, self._play, self._config = model, play, config

    def __call__(self, step: int) -> dict[str, Tensor]:
        model, rng = self._model, np.random.default_rng([self._config.seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        rows = rng.integers(len(self._play[0]), size=_SEQUENCES * self._config.batch_size)
        sizes = model.rssm.sizes
        strokes, outcomes, upset = (
            torch.from_numpy(each[rows]).to(model.head.weight.device) for each in self._play
        )
        latents, posteriors = model.observe(
            strokes.new_zeros(len(rows), sizes.latent), strokes, outcomes, upset
        )
        guessed, logits = model.decode(latents)
        return {
            "outcome": _PRECISION * (guessed - symlog(outcomes)).square().sum(-1).mean(),
            "upset": 4 * cross_entropy(logits, upset),
            "divergence": balanced_divergence(
                posteriors, model.rssm.prior(latents[..., : sizes.recurrent])
            ).mean(),
        }
