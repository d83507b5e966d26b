"""From words to pretrained subword embeddings."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from vla_safety.errors import InputError

MAX_TOKENS = 48
FILES = ("tokenizer.json", "embeddings.npy")


@dataclass(frozen=True)
class Tokens:
    """Sentences padded to one length T."""

    vectors: NDArray[np.float32]  # (B, T, E), with unit mean square; zero as padding
    ids: NDArray[np.int64]  # (B, T); -1 as padding
    words: NDArray[np.int64]  # (B, T): which word each token is part of; -1 as padding

    def inputs(self) -> dict[str, np.ndarray]:
        """What the language graph is given."""
        return {"tokens": self.vectors, "ids": self.ids.astype(np.int32)}


class Vocabulary:
    """Word pieces and their embeddings. Every word has one, so a new word needs examples, not a new model."""

    def __init__(self, tokenizer: bytes, embeddings: bytes) -> None:
        self.files = dict(zip(FILES, (tokenizer, embeddings), strict=True))
        self.tokenizer = Tokenizer.from_buffer(tokenizer)
        self._table = np.load(io.BytesIO(embeddings), allow_pickle=False)  # int8 directions

    def encode(self, sentences: Sequence[Sequence[str]], length: int | None = None) -> Tokens:
        """Each sentence is a list of words. The length defaults to the longest's."""
        encoded = [
            self.tokenizer.encode(s, is_pretokenized=True, add_special_tokens=False) for s in sentences
        ]
        longest = max(len(sentence.ids) for sentence in encoded)
        if length is not None and longest > length:
            raise InputError(
                f"the instruction has {longest} word pieces and the limit is {length}; shorten it"
            )
        ids, words = np.full((2, len(encoded), length or longest), -1)
        for row, sentence in enumerate(encoded):
            ids[row, : len(sentence)], words[row, : len(sentence)] = sentence.ids, sentence.word_ids
        vectors = self._table[ids].astype(np.float32)
        vectors *= (words >= 0)[..., None] / np.sqrt(np.square(vectors).mean(axis=2, keepdims=True))
        return Tokens(vectors, ids, words)
