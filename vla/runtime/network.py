"""A bundle's two graphs, from raw inputs to actions. It needs no rig, so it also runs on a dataset."""

from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np

from vla.runtime.devices import Arrays, Graph
from vla.runtime.preprocess import instruction_words
from vla.runtime.spec import PolicySpec
from vla.runtime.types import ActionSpace
from vla.runtime.vocabulary import MAX_TOKENS, Vocabulary
from vla_drivers.protocols import Image
from vla_safety.types import Array


class Network:
    """A policy's two graphs, with the preprocessing that they need."""

    def __init__(self, spec: PolicySpec, vocabulary: Vocabulary, language: Graph, policy: Graph) -> None:
        self._spec, self._policy = spec, policy
        # Not a cached method: that cycle would keep a dropped policy's graphs alive.
        self._understand = lru_cache(maxsize=32)(partial(_read, vocabulary, language))

    def run(self, instruction: str, state: Array, images: Mapping[str, Image]) -> Arrays:
        """The policy graph's inputs and outputs, together."""
        inputs = self._understand(instruction)[0] | {"state": self._spec.state.apply(state)[None]}
        inputs |= self._spec.cut(images, state)
        return inputs | self._policy(inputs)

    def chunk(self, seen: Arrays) -> Array:
        """The likeliest (K, A) in what `run` gave."""
        chunk = seen["chunks"][0, seen["scores"][0].argmax()]
        if self._spec.action_space is ActionSpace.TOOL_STEPS:  # no step larger than any in training
            chunk = np.minimum(np.maximum(chunk, -1), 1)
        actions = self._spec.actions.undo(chunk)
        actions[:, -1] = np.rint(actions[:, -1])
        return actions

    def words(self, instruction: str) -> list[list[str]]:
        """The words that it chose for each of four slots."""
        return self._understand(instruction)[1]


def _read(vocabulary: Vocabulary, language: Graph, instruction: str) -> tuple[Arrays, list[list[str]]]:
    words = instruction_words(instruction)
    tokens = vocabulary.encode([words], MAX_TOKENS)
    reading = language(tokens.inputs())
    attention = reading.pop("attention")
    reading = {name: array.copy() for name, array in reading.items()}
    for array in reading.values():
        array.flags.writeable = False  # so a GPU keeps it from one decision to the next
    chosen = [tokens.words[0, (row > row.max() / 2) & (row.sum() > 0.5)] for row in attention[0]]
    return reading, [[words[index] for index in dict.fromkeys(indices)] for indices in chosen]
