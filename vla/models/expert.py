"""The action expert's two networks: sight, from a patch to bounds and grasps; and motion, to a chunk."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vla.models._vision import Conv
from vla.models.layers import mlp
from vla.runtime.expert.patch import ANGLES, CELLS, FACTS
from vla.runtime.expert.situation import FEATURES, STEPS

_FINE, _COARSE, _DEEP, _WHOLE = 48, 80, 112, 192  # channels at 16, 8, 4 and 1 cells a side
_MOTION = 192


class Seen(NamedTuple):
    """What the sight network makes of a patch. Lengths are in sides of the patch, and flags are logits."""

    bounds: (
        Tensor  # (B, 10): x, y, bottom, top, three of its axes, hollow, seen, and log of the error in x, y
    )
    grasps: Tensor  # (B, CELLS, CELLS, ANGLES, 6): x, y, angle, tips, opening and worth
    masks: Tensor  # (B, 3, 2 * CELLS, 2 * CELLS), which only training uses


class SightNetwork(nn.Module):
    """A small U-net. Each cell proposes a grasp at each angle, and votes on the object's middle."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(Conv(4, _FINE // 2, 4, 2, 1), Conv(_FINE // 2, _FINE, 4, 2, 1))
        self.told = mlp(FACTS + 2, _FINE, _FINE)
        self.down = nn.ModuleList([Conv(_FINE, _COARSE, 3, 2, 1), Conv(_COARSE, _DEEP, 3, 2, 1)])
        self.fine = nn.ModuleList(Conv(_FINE, _FINE, 3, 1, 1) for _ in range(2))
        self.coarse = nn.ModuleList(Conv(_COARSE, _COARSE, 3, 1, 1) for _ in range(3))
        self.whole = mlp(_DEEP * (CELLS // 4) ** 2 + FACTS, _WHOLE, _WHOLE, _WHOLE)
        self.spread, self.up = nn.Linear(_WHOLE, _COARSE), Conv(_COARSE, 4 * _FINE, 1, 1, 0)
        self.last = Conv(_FINE, _COARSE, 1, 1, 0)
        self.cell_head = nn.Linear(_COARSE, 6 * ANGLES + 12 + 3)
        self.pooled, self.bounds_head = nn.Linear(_COARSE + _WHOLE, _WHOLE), nn.Linear(_WHOLE, 10)
        for head in (self.cell_head, self.bounds_head):
            nn.init.zeros_(head.weight)

    def forward(self, patch: Tensor, facts: Tensor) -> Seen:
        """`patch` is (B, SIZE, SIZE, 4) uint8: RGB and the prompt."""
        steps = (torch.arange(CELLS, device=patch.device) + 0.5) / CELLS - 0.5
        cells = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)
        places = 4 * cells.expand(len(patch), -1, -1, -1)
        told = self.told(torch.cat([places, facts[:, None, None].expand(-1, CELLS, CELLS, -1)], dim=-1))

        fine = self.stem((patch.float() / 64 - 2).permute(0, 3, 1, 2)) + told.permute(0, 3, 1, 2)
        fine = fine + self.fine[0](fine)
        coarse = self.down[0](fine)
        for block in self.coarse[:2]:
            coarse = coarse + block(coarse)
        whole = self.whole(torch.cat([self.down[1](coarse).flatten(1), facts], dim=1))
        coarse = coarse + self.spread(whole)[..., None, None]
        fine = fine + functional.pixel_shuffle(self.up(coarse + self.coarse[2](coarse)), 2)
        features = self.last(fine + self.fine[1](fine)).permute(0, 2, 3, 1)

        proposals, masks, votes = self.cell_head(features).split([6 * ANGLES, 12, 3], dim=-1)
        weights = votes[..., 2].flatten(1).softmax(1)[:, None]
        middle = (weights @ (cells + 0.1 * votes[..., :2]).flatten(1, 2))[:, 0]
        pooled = self.pooled(torch.cat([(weights @ features.flatten(1, 2))[:, 0], whole], dim=1))
        bounds = self.bounds_head(functional.gelu(pooled)) * facts.new_tensor(
            [0.02] * 2 + [0.1] * 5 + [1] * 3
        )
        bounds = (
            bounds
            + functional.pad(middle, (0, 8))
            + facts.new_tensor([0, 0, -0.1, 0.1, 0.2, 0, 0.2, 0, 0, -3])
        )

        angles = (torch.arange(ANGLES, device=patch.device) + 0.5) * torch.pi / ANGLES
        anchors = functional.pad(cells[:, :, None], (0, 4)) + functional.pad(angles[:, None], (2, 3))
        scales, usual = facts.new_tensor([[0.05, 0.05, 0.2, 0.1, 0.1, 1], [0, 0, 0, -0.1, 0.4, 0]])
        grasps = anchors + usual + scales * proposals.unflatten(-1, (ANGLES, 6))
        return Seen(bounds, grasps, functional.pixel_shuffle(masks.permute(0, 3, 1, 2), 2))


class MotionNetwork(nn.Module):
    """The action expert's motion.

    From `Situation.features` to a chunk for `Situation.steps`, with logits for "closed" and "done".
    """

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = mlp(FEATURES, _MOTION, _MOTION, _MOTION), nn.Linear(_MOTION, 6 * STEPS + 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(B, STEPS, 6) and (B,)."""
        outputs = self.head(functional.gelu(self.body(features)))
        return outputs[:, :-1].unflatten(1, (STEPS, 6)) * features.new_tensor([0.3] * 5 + [2]), outputs[:, -1]
