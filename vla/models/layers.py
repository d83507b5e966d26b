"""Building blocks that export to plain ONNX operators."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from vla.models.config import HEADS


def mlp(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.GELU())]
    return nn.Sequential(*layers[:-1])


class Transformer(nn.Module):
    """A pre-norm transformer, with attention in both directions."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Block(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, bias: Tensor | None = None, last: int = 0) -> Tensor:
        """Tokens (B, T, W) -> all their outputs, or only the `last` few.

        `bias` (B, T) is added to the attention that each token gets.
        """
        for block in self.blocks:
            tokens = block(tokens, bias, last if block is self.blocks[-1] else 0)
        return self.norm(tokens)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = mlp(width, 2 * width, width)

    def forward(self, tokens: Tensor, bias: Tensor | None, last: int) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        query, tokens = query[:, :, -last:], tokens[:, -last:]
        with full_precision(tokens):
            logits = query.float() @ key.float().mT * query.shape[-1] ** -0.5
            if bias is not None:
                logits = logits + bias[:, None, None]
            mixed = logits.softmax(-1) @ value.float()
        tokens = tokens + self.merge(mixed.transpose(1, 2).flatten(2))
        return tokens + self.mlp(self.norm2(tokens))


def full_precision(like: Tensor) -> torch.autocast:
    """A region that stays in float32 under mixed precision."""
    return torch.autocast(like.device.type, enabled=False)
