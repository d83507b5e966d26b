"""The finder of tall and wide things: each cell of a panorama votes for the bounds of what it shows."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vla.models._vision import Conv
from vla.runtime.world.panorama import STRIDE

_FINE, _COARSE, _DEEP = 32, 64, 96  # channels at a cell, and at two and four cells a side
UNIT = 8.0  # pixels


class ObstacleNetwork(nn.Module):
    """A small U-net of convolutions alone."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(Conv(3, 16, 4, 2, 1), Conv(16, _FINE, 4, 2, 1))
        self.told = nn.Linear(2, _COARSE)
        self.down = nn.ModuleList([Conv(_FINE, _COARSE, 3, 2, 1), Conv(_COARSE, _DEEP, 3, 2, 1)])
        self.fine = Conv(_FINE, _FINE, 3, 1, 1)
        self.coarse = nn.ModuleList(Conv(_COARSE, _COARSE, 3, 1, 1) for _ in range(3))
        self.deep = nn.ModuleList(Conv(_DEEP, _DEEP, 3, 1, 1) for _ in range(3))
        self.up = nn.ModuleList([Conv(_DEEP, 4 * _COARSE, 1, 1, 0), Conv(_COARSE, 4 * _COARSE, 1, 1, 0)])
        self.skip, self.last = Conv(_FINE, _COARSE, 1, 1, 0), Conv(_COARSE, _COARSE, 1, 1, 0)
        self.head = nn.Linear(_COARSE, 9)
        nn.init.zeros_(self.head.weight)

    def forward(self, panoramas: Tensor, slants: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """RGB uint8 (B, H, W, 3), and `Panorama.slants`.

        For each cell: the logit that it shows such a thing, that thing's code, and the logarithm of the
        error to expect in its foot and in its top, in `UNIT`s.
        """
        fine = self.stem((panoramas.float() / 64 - 2).permute(0, 3, 1, 2))
        fine = fine + self.fine(fine)
        coarse = self.down[0](fine) + self.told(slants[:, ::2]).mT[..., None]
        coarse = coarse + self.coarse[0](coarse)
        deep = self.down[1](coarse)
        for block in self.deep:
            deep = deep + block(deep)
        coarse = coarse + functional.pixel_shuffle(self.up[0](deep), 2)
        for block in self.coarse[1:]:
            coarse = coarse + block(coarse)
        fine = self.last(self.skip(fine) + functional.pixel_shuffle(self.up[1](coarse), 2))
        logits, codes, errors = self.head(fine.permute(0, 2, 3, 1)).float().split([1, 6, 2], dim=-1)

        steps = (STRIDE * (torch.arange(side, device=codes.device) + 0.5) for side in codes.shape[1:3])
        rows, columns = torch.meshgrid(*steps, indexing="ij")
        own = functional.pad(torch.stack([rows, columns, rows], dim=-1), (0, 3))
        return logits[..., 0], own + UNIT * codes, errors
