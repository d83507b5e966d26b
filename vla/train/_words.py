"""The vocabulary that a new model starts from, and words that name nothing in the simulator."""

import io
import re

import numpy as np
from numpy.random import Generator
from tokenizers import decoders, pre_tokenizers

from vla.models.config import LanguageConfig
from vla.models.hub import WEIGHTS_ONLY, loading, revision
from vla.runtime.vocabulary import Vocabulary
from vla_configs.solids import SYNONYMS
from vla_safety.errors import InputError
from vla_sim.grammar import pick

_OTHER_COLOURS = "black white grey gray pink brown cyan teal silver beige magenta turquoise tan striped clear"
_OTHER_NOUNS = (
    "banana apple pyramid cone star ring bottle spoon fork knife pen key phone book toy car sponge towel "
    "hammer screw coin egg lemon drawer shelf bin bag basket table floor sink duck triangle mug pot pan"
)


def pretrained_vocabulary(config: LanguageConfig) -> Vocabulary:
    """A text model's tokenizer, and its embeddings cut to their principal components, as int8."""
    from transformers import AutoModel, AutoTokenizer

    with loading(name := config.pretrained):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision(name)).backend_tokenizer
        model = AutoModel.from_pretrained(name, revision=revision(name), **WEIGHTS_ONLY)
    if isinstance(tokenizer.decoder, decoders.ByteLevel):  # words come one by one, so add their spaces
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    table = model.get_input_embeddings().weight.detach().float().numpy()
    if config.embedding > min(table.shape):
        raise InputError(f"language.embedding must be at most {min(table.shape)} for {config.pretrained}")
    table = table - table.mean(axis=0)
    reduced = table @ np.linalg.eigh(table.T @ table)[1][:, ::-1][:, : config.embedding]
    stored = io.BytesIO()
    np.save(stored, (127 * reduced / np.abs(reduced).max(axis=1, keepdims=True)).round().astype(np.int8))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return Vocabulary(tokenizer.to_str().encode(), stored.getvalue())


class OtherWords:
    """A source of words that mean none of the simulator's colours and shapes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        known = {word + ending for words in SYNONYMS.values() for word in words for ending in ("", "s")}
        ranks = vocabulary.tokenizer.get_vocab()
        # Some tokenizers mark the pieces that start a word; the others mark those that do not.
        ranks = {piece[1:]: rank for piece, rank in ranks.items() if piece[0] in "Ġ▁"} or ranks
        words = (word for word in ranks if re.fullmatch("[a-z]+", word) and word not in known)
        self._words = sorted(words, key=ranks.__getitem__)

    def any(self, rng: Generator) -> str:
        """More often a common word, since tokenizers list those first."""
        return self._words[rng.integers(min(pick((300, 2000, 12_000, 30_000), rng), len(self._words)))]

    def colour(self, rng: Generator) -> str:
        return pick(_OTHER_COLOURS.split(), rng) if rng.random() < 0.6 else pick(self._words, rng)

    def noun(self, rng: Generator) -> str:
        return pick(_OTHER_NOUNS.split(), rng) if rng.random() < 0.5 else pick(self._words, rng)
