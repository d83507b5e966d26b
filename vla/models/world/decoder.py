"""Draws a latent, for people. Nothing plans with it.

It repaints the last real frame, since the latents keep only what matters to the task.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vla.models.layers import mlp
from vla.runtime.spec import CameraSpec

_CHANNELS, _MAPS, _STRIDE = 32, 4, 4  # the stride is in pixels of the half-sized picture


def halve(images: Tensor) -> Tensor:
    """RGB uint8 (B, H, W, 3) -> (B, 3, H / 2, W / 2) in 0..1."""
    return functional.avg_pool2d(images.permute(0, 3, 1, 2).float() / 255, 2)


class Decoder(nn.Module):
    def __init__(self, latent: int, camera: CameraSpec) -> None:
        super().__init__()
        self._grid = camera.height // (2 * _STRIDE), camera.width // (2 * _STRIDE)
        self.code = mlp(latent, 64, 48)
        self.head = nn.Linear(48, _MAPS * self._grid[0] * self._grid[1])
        self.stem = nn.Conv2d(3, _CHANNELS - 2 * _MAPS, _STRIDE, _STRIDE)
        self.mix = nn.Sequential(
            nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=2, dilation=2),
            nn.ReLU(),
            nn.Conv2d(_CHANNELS, 4 * _STRIDE**2, 1),
        )

    def forward(self, images: Tensor, now: Tensor, then: Tensor) -> Tensor:
        """The frames that went with the latents `now` -> the pictures for `then`, as `halve` has them."""
        frames = halve(images)
        maps = [self.head(self.code(latent)).unflatten(1, (_MAPS, *self._grid)) for latent in (now, then)]
        features = torch.cat([self.stem(4 * frames - 2).relu(), *maps], dim=1)
        colour, cover = (
            functional.pixel_shuffle(self.mix(features), _STRIDE).float().sigmoid().split([3, 1], 1)
        )
        return frames + cover * (colour - frames)
