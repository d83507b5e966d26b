"""Finds tall things in the fixed camera's frame. The policy was never taught to look at them."""

import torch
from torch import Tensor, nn

from vla.models._vision import ConvTower
from vla.models.config import VisionConfig
from vla.models.layers import mlp
from vla.runtime.spec import CameraSpec, PolicySpec

_CHANNELS = 32
_UNLIKELY = -6.0  # a logit; so that, untrained, it finds nothing


class Sight(nn.Module):
    grid: Tensor
    cell: Tensor
    centre: Tensor
    reach: Tensor

    def __init__(self, spec: PolicySpec, camera: CameraSpec) -> None:
        super().__init__()
        self.tower = ConvTower(VisionConfig(channels=_CHANNELS, blocks=2))
        self.head = nn.Linear(_CHANNELS, 4)
        self.lens = mlp(3, 32, 2)  # a place in the frame and a height -> a place on the table
        nn.init.zeros_(self.head.weight)
        self.head.bias.data = torch.tensor([0, 0, 0, _UNLIKELY])
        rows, columns = camera.height // ConvTower.stride, camera.width // ConvTower.stride
        cell, (low, high) = 2 / torch.tensor([columns, rows]), torch.tensor([spec.state.q01, spec.state.q99])
        indices = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)
        buffers = {"cell": cell, "grid": (indices + 0.5) * cell - 1}
        for name, value in (
            buffers | {"centre": (low + high)[:3] / 2, "reach": (high - low)[:3] / 2}
        ).items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """RGB uint8 (B, H, W, 3) -> for each patch, u, v of a thing's middle, its height, and a logit."""
        offsets, height, logit = self.head(self.tower(images).flatten(1, 2)).float().split([2, 1, 1], dim=-1)
        height = self.centre[2] + self.reach[2] * height / 4
        return torch.cat([self.grid + offsets * self.cell, height, logit], dim=-1)

    def on_table(self, seen: Tensor) -> Tensor:
        """u, v and height (..., 3) -> x and y."""
        height = (seen[..., 2:] - self.centre[2]) / self.reach[2]
        return (
            self.centre[:2] + self.reach[:2] * self.lens(torch.cat([seen[..., :2], height], dim=-1)).float()
        )

    def sighted(self, images: Tensor) -> Tensor:
        """For each patch: x, y, height and confidence."""
        seen = self(images)
        return torch.cat([self.on_table(seen[..., :3]), seen[..., 2:3], seen[..., 3:].sigmoid()], dim=-1)
