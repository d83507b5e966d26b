"""The agent's eyes: the policy's way of pointing, asked about every kind of thing at once."""

import torch
from torch import Tensor, nn

from vla.models._config import VisionConfig
from vla.models._layers import full_precision, mlp
from vla.models._pointer import KEY_WIDTH, Patches, Pointer
from vla.models._vision import ConvTower
from vla.runtime._eyes import SUPPORTS, EyesSpec

_WIDTH = 96


class Eyes(nn.Module):
    def __init__(self, spec: EyesSpec, vision: VisionConfig) -> None:
        super().__init__()
        rows, columns = (side // ConvTower.stride for side in (spec.size.height, spec.size.width))
        self.spec, self.tower = spec, ConvTower(vision)
        self.pointer = Pointer(vision.channels, rows, columns, _WIDTH, _WIDTH)
        self.queries = nn.Parameter(0.1 * torch.randn(1, len(spec.things), 1 + KEY_WIDTH))
        self.kinds = nn.Parameter(0.1 * torch.randn(1, len(spec.things), _WIDTH))
        self.support = mlp(_WIDTH, _WIDTH, len(SUPPORTS))

    def forward(self, images: Tensor) -> tuple[Patches, Tensor, Tensor]:
        """RGB uint8 (B, H, W, 3) -> patches, each kind's point and its support's logits, both (B, K, 4)."""
        patches = self.pointer.patches(self.tower(images))
        tokens, points = self.pointer(patches, self.queries.expand(len(images), -1, -1))
        with full_precision(tokens):
            return patches, points, self.support(tokens + self.kinds)
