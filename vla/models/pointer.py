"""Pointing: a query looks over one camera's patches, and says where it finds a match."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vla.models.layers import full_precision, mlp

KEY_WIDTH = 32
_FOCUS_RADIUS = 2.0  # patches


@dataclass(frozen=True)
class Patches:
    """One camera's N patches. Places are u, v from -1 at the left and top to 1."""

    features: Tensor  # (B, N, C)
    keys: Tensor  # (B, N, KEY_WIDTH)
    places: Tensor  # (B, N, 2): the centre of the thing that each patch shows
    grid: Tensor  # (N, 2): the patches' own centres
    cell: Tensor  # (2,): a patch's size

    def logits(self, queries: Tensor) -> Tensor:
        """Queries (B, Q, 1 + KEY_WIDTH) -> (B, Q, 1 + N). The first logit is "nothing here"."""
        with full_precision(queries):
            return torch.cat([queries[..., :1], queries[..., 1:] @ self.keys.mT], dim=-1)

    def distances(self, places: Tensor) -> Tensor:
        """Squared distance, in patches, from places (B, Q, 2) to every patch: (B, Q, N)."""
        u, v = (places / self.cell)[:, :, None].unbind(-1)
        columns, rows = (self.grid / self.cell).unbind(-1)
        return (u - columns).square() + (v - rows).square()


class Pointer(nn.Module):
    """The layer that pools a grid of patches into one token for each query."""

    grid: Tensor
    cell: Tensor

    def __init__(self, channels: int, rows: int, columns: int, hidden: int, width: int) -> None:
        super().__init__()
        self.head = nn.Linear(channels, KEY_WIDTH + 2)
        self.project = mlp(channels + 10, hidden, width)
        cell = 2 / torch.tensor([columns, rows])
        indices = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)
        self.register_buffer("cell", cell, persistent=False)
        self.register_buffer("grid", (indices + 0.5) * cell - 1, persistent=False)

    def patches(self, features: Tensor) -> Patches:
        features = features.flatten(1, 2)
        keys, offsets = self.head(features).float().split([KEY_WIDTH, 2], dim=-1)
        return Patches(features, keys, self.grid + offsets * self.cell, self.grid, self.cell)

    def forward(self, patches: Patches, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens (B, Q, W) and points (B, Q, 4): u, v, found, and focus.

        `found` is the chance that there is a match. `focus` is the share of that which lies near
        u, v: it is low when two things match.
        """
        logits = patches.logits(queries)
        found = 1 - logits.softmax(-1)[..., :1]
        attention = (2 * logits[..., 1:]).softmax(-1)  # sharpened: a faint look-alike must not pull
        pooled = (attention @ patches.features).float()
        with full_precision(queries):
            place = attention @ patches.places
            near = (patches.distances(place) < _FOCUS_RADIUS**2).float()
            focus = (logits[..., 1:].softmax(-1) * near).sum(-1, keepdim=True)
            where = torch.cat([3 * place, (4 * place).sin(), (4 * place).cos(), (10 * place).sin()], -1)
            seen = found.detach()  # only the pointing loss may say what is there
            token = self.project(torch.cat([seen * pooled / 2, seen * where, seen, 1 - seen], dim=-1))
        return token, torch.cat([place, found, focus], dim=-1)
