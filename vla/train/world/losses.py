"""What the RSSM learns from play."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from vla.data.reader import Dataset
from vla.models.world.contact import ContactModel
from vla.models.world.rssm import balanced_divergence
from vla.models.world.two_hot import symlog
from vla.runtime.world.strokes import SEQUENCE
from vla.train.config import Optimisation

PLAY = "action", "observation.outcome", "observation.upset"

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
