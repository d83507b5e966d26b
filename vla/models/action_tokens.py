"""OpenVLA's action tokens: 256 edges over -1..1, on the last 256 ids of a vocabulary."""

import torch
from torch import Tensor

BINS = 256


def to_tokens(actions: Tensor, vocabulary_size: int = BINS) -> Tensor:
    """The id is the vocabulary's size less the number of edges at or below the value."""
    edges = torch.linspace(-1, 1, BINS, dtype=torch.float64, device=actions.device)
    return vocabulary_size - torch.bucketize(actions.double().clamp(-1, 1), edges, right=True)


def from_tokens(ids: Tensor, vocabulary_size: int = BINS) -> Tensor:
    """The centre of the id's bin. There are 255, so the two highest ids' values are the same."""
    bins = (vocabulary_size - 1 - ids).float().clamp(0, BINS - 2)
    return (2 * bins + 1) / (BINS - 1) - 1
