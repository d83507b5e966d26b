"""The language encoder: it learns which words describe the object, and which the target."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vla.models.config import LanguageConfig
from vla.models.layers import Transformer
from vla.runtime.vocabulary import MAX_TOKENS

SLOTS = 4  # the object's attribute and noun, then the target's


class LanguageEncoder(nn.Module):
    """Each slot attends to the sentence, and returns the pretrained embedding of what it chose.

    So a slot can carry any word, seen in training or not. One that chooses no word is zero.
    """

    def __init__(self, config: LanguageConfig) -> None:
        super().__init__()
        self._any_sentence = config.any_sentence
        self.project = nn.Linear(config.embedding, config.width)
        self.neighbours = nn.Linear(3 * config.width, config.width)
        self.positions = nn.Embedding(MAX_TOKENS + 1, config.width)
        nn.init.normal_(self.positions.weight, std=0.2)
        self.transformer = Transformer(config.width, config.layers)
        self.head = nn.Linear(config.width, SLOTS)

    def choose(self, tokens: Tensor) -> Tensor:
        """Embeddings (B, T, E), zero as padding -> logits (B, SLOTS, 1 + T); the first is "none"."""
        tokens = functional.pad(tokens, (0, 0, 1, 0), value=1.0)
        padding = (tokens.abs().amax(-1) == 0).float()
        words = functional.pad(self.project(tokens) * (1 - padding[..., None]), (0, 0, 1, 1))
        trigrams = torch.cat([words[:, :-2], words[:, 1:-1], words[:, 2:]], dim=-1)
        hidden = words[:, 1:-1] + self.neighbours(trigrams) + self.positions.weight[: tokens.shape[1]]
        logits: Tensor = self.head(self.transformer(hidden, -1e4 * padding)).float()
        return logits.mT - 1e4 * padding[:, None]

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The slots (B, SLOTS, E), and each one's attention to the tokens (B, SLOTS, T)."""
        attention = self.choose(tokens).softmax(-1)[..., 1:]
        filled = (attention.sum(-1, keepdim=True) > 0.5).float()
        # Cubing keeps a word's pieces equal, and drops what leaked to other words.
        slots = filled * as_slot(attention**3 @ tokens)
        if self._any_sentence:
            read = filled[:, 1:2] * filled[:, 3:4]
            slots = read * slots + (1 - read) * as_slot(tokens.sum(1, keepdim=True))
        return slots, attention


def as_slot(embeddings: Tensor) -> Tensor:
    """Scale a sum of embeddings to unit mean square. Zero stays zero."""
    return embeddings / (embeddings.square().mean(-1, keepdim=True) + 1e-12).sqrt()
