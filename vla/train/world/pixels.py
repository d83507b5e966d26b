"""The two stages that work on frames: finding tall things, and drawing latents."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vla.models.world.decoder import Decoder, halve
from vla.models.world.sight import Sight
from vla.runtime.world.senses import LANDMARKS, remember
from vla.runtime.world.types import HORIZON
from vla.train.world.experience import Experience

_SHIFT = 8  # pixels
_GLIMPSE = 30  # pixels; a vase that shows fewer is neither seen nor absent
_ON, _OFF = (
    0.8**2,
    1.6**2,
)  # squared patches from a vase's middle, within which it is found, and past which not


class SightLosses:
    def __init__(self, model: Sight, experience: Experience, batch: int, seed: int) -> None:
        self._model, self._experience, self._batch, self._seed = model, experience, batch, seed
        self._vases = experience.columns["vases"].reshape(len(experience), -1, 6)
        weights = np.where(np.isnan(self._vases[:, 0, 0]), 0.0, np.where(self._vases[:, 0, 2] > 0, 4.0, 1.0))
        self._shares = weights.cumsum() / weights.sum()

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng, model = np.random.default_rng([self._seed, step]), self._model
        rows = self._shares.searchsorted(rng.random(self._batch), "right")
        images, shifts = _shifted(self._experience.images(rows), rng)
        seen = model(torch.from_numpy(images).to(model.grid.device))
        vases, moved = (torch.from_numpy(each).to(seen) for each in (self._vases[rows], shifts[:, None]))
        middles, pixels = vases[..., 3:5] + moved, vases[..., 5]

        apart = ((middles[:, None] - model.grid[:, None]) / model.cell).square().sum(-1)  # (B, N, vases)
        apart, nearest = torch.where(pixels[:, None] > 0, apart, torch.inf).min(-1)
        wanted = torch.cat([middles, vases[..., 2:3], pixels[..., None]], -1)
        wanted = wanted.gather(1, nearest[..., None].expand(-1, -1, 4))
        clear = wanted[..., 3] >= _GLIMPSE
        on, near = (apart < _ON) & clear, (apart < _OFF) & clear
        wrong = functional.binary_cross_entropy_with_logits(seen[..., 3], on.float(), reduction="none")
        miss = (
            ((seen[..., :3] - wanted[..., :3]) / torch.cat([model.cell, model.reach[2:] / 4])).abs().sum(-1)
        )
        placed = (model.on_table(vases[..., [3, 4, 2]]) - vases[..., :2]) / model.reach[1]
        return {
            "found": (wrong * (on | (apart > _OFF))).sum() / len(rows),
            "middle": (miss * near * (0.3 + on)).sum() / len(rows),
            "lens": 5 * (placed.abs().sum(-1) * (pixels > 0)).sum() / len(rows),
        }


def _shifted(images: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The frames moved a little and with sensor noise, and how far in u and v."""
    count, height, width, _ = images.shape
    shifts = rng.integers(-_SHIFT, _SHIFT + 1, (count, 2))
    noise = (rng.uniform(0, 6) * rng.standard_normal(images.shape[1:], np.float32)).astype(np.int16)
    for image, (right, down) in zip(images, shifts, strict=True):
        padded = cv2.copyMakeBorder(image, _SHIFT, _SHIFT, _SHIFT, _SHIFT, cv2.BORDER_REPLICATE)
        image[:] = cv2.add(padded[_SHIFT - down :, _SHIFT - right :][:height, :width], noise, dtype=cv2.CV_8U)
    return images, 2 * shifts / (width, height)


@torch.no_grad()
def find_landmarks(model: Sight, experience: Experience) -> np.ndarray:
    """What would be remembered at each frame, (frames, L, 4)."""
    landmarks = np.zeros((len(experience), LANDMARKS, 4), np.float32)
    for start in experience.starts:
        rows, known = np.arange(start, experience.last[start] + 1), np.zeros((LANDMARKS, 4))
        sighted = model.sighted(torch.from_numpy(experience.images(rows)).to(model.grid.device))
        for row, patches in zip(rows, sighted.cpu().numpy(), strict=True):
            landmarks[row] = known = remember(experience.spec, known, patches)
    return landmarks


class DecoderLosses:
    def __init__(
        self, model: Decoder, experience: Experience, latents: Tensor, batch: int, seed: int
    ) -> None:
        self._model, self._experience, self._latents = model, experience, latents
        self._batch, self._seed = batch, seed

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng, experience = np.random.default_rng([self._seed, step]), self._experience
        now = rng.integers(len(experience), size=self._batch)
        then = np.minimum(now + rng.integers(1, HORIZON + 1, self._batch), experience.last[now])
        before, after = (
            torch.from_numpy(experience.images(rows)).to(self._latents.device) for rows in (now, then)
        )
        drawn = self._model(before, self._latents[now], self._latents[then])
        return {"picture": 100 * functional.mse_loss(drawn, halve(after))}
