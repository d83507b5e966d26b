"""Teaches the language encoder which words fill which slot, from the grammar's sentences."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from vla.models.language import SLOTS, LanguageEncoder
from vla.runtime.preprocess import split_words
from vla.runtime.vocabulary import MAX_TOKENS, Vocabulary
from vla.train._words import OtherWords
from vla_sim import grammar
from vla_sim.scene import tasks_among
from vla_sim.things import THINGS, Task, Thing

_BATCH = 96
_NO_SLOT = -1
_BLUR = 0.5  # noise on the embeddings, so that a near synonym reads alike
_TASKS = [task for task in tasks_among(THINGS) if not task.held_out]
# Only the wording tells which of two blocks goes on which, so those get extra practice.
_PRACTICE = _TASKS + 8 * [task for task in _TASKS if task.object.shape == task.target.shape]

Tagged = list[tuple[str, int]]  # each word with its slot


class LanguageLosses:
    """The sentence encoder's losses, on generated sentences. Called with a step's number."""

    def __init__(self, model: LanguageEncoder, vocabulary: Vocabulary, seed: int) -> None:
        self._model, self._vocabulary, self._seed = model, vocabulary, seed
        self._other = OtherWords(vocabulary)

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self._seed, step])
        sentences = sorted((self._sentence(rng) for _ in range(_BATCH)), key=len)
        # Short sentences go apart from the long ones, which halves the padding.
        parts = sentences[: 3 * _BATCH // 4], sentences[3 * _BATCH // 4 :]
        return {"slots": torch.cat([self._loss(part, rng) for part in parts]).mean()}

    def _loss(self, sentences: list[Tagged], rng: Generator) -> Tensor:
        tokens = self._vocabulary.encode([[word for word, _ in sentence] for sentence in sentences])
        words, vectors = tokens.words[:, :MAX_TOKENS], tokens.vectors[:, :MAX_TOKENS]
        slots = np.array(
            [[s[w][1] if w >= 0 else _NO_SLOT for w in row] for s, row in zip(sentences, words, strict=True)]
        )
        wanted = slots[:, None] == np.arange(SLOTS)[:, None]
        wanted = np.concatenate([~wanted.any(axis=2, keepdims=True), wanted], axis=2)
        blur = _BLUR * rng.random((*words.shape, 1), np.float32) * (words >= 0)[..., None]
        vectors = vectors + blur.astype(np.float32) * rng.standard_normal(vectors.shape, np.float32)
        logits = self._model.choose(torch.from_numpy(vectors).to(self._model.head.weight))
        target = torch.from_numpy(wanted / wanted.sum(axis=2, keepdims=True)).to(logits)
        return (torch.xlogy(target, target) - target * logits.log_softmax(-1)).sum(dim=(1, 2))

    def _sentence(self, rng: Generator) -> Tagged:
        task, kind = grammar.pick(_PRACTICE, rng), rng.random()
        if kind < 0.06:  # any words at all, perhaps around one thing's name
            words = [self._other.any(rng) for _ in range(rng.integers(1, 10))]
            if rng.random() < 0.5:
                words.insert(rng.integers(len(words) + 1), f"the {grammar.pick(THINGS, rng)}")
            return [(word, _NO_SLOT) for word in " ".join(words).split()]
        if kind < 0.25:
            return self._garble(_tag(grammar.no_task(task, rng)), 0.0, rng)
        names = Task(self._name(task.object, rng), self._name(task.target, rng))
        return self._garble(
            _tag(grammar.describe(task, rng, names=names)), grammar.pick((0.0, 0.1, 0.25), rng), rng
        )

    def _name(self, thing: Thing, rng: Generator) -> Thing:
        name, chance = grammar.name_of(thing, rng), rng.random()
        colour = "" if chance < 0.03 else self._other.colour(rng) if chance < 0.08 else name.colour
        return Thing(colour, self._other.noun(rng) if rng.random() < 0.05 else name.shape)

    def _garble(self, sentence: Tagged, swaps: float, rng: Generator) -> Tagged:
        """Swap in and add unrelated words, so that a wording outside the grammar still reads."""
        garbled: Tagged = []
        for word, slot in sentence:
            if slot == _NO_SLOT and rng.random() < 0.02 + swaps / 2:
                garbled.append((self._other.any(rng), _NO_SLOT))
            swap = slot == _NO_SLOT and rng.random() < swaps
            garbled.append((self._other.any(rng) if swap else word, slot))
        return garbled


def _tag(sentence: grammar.GeneratedSentence) -> Tagged:
    tagged: Tagged = []
    position = 0
    for (start, end), slot in sorted((span, slot) for slot, span in enumerate(sentence.spans) if span):
        tagged += [(word, _NO_SLOT) for word in split_words(sentence.text[position:start])]
        tagged.append((sentence.text[start:end], slot))
        position = end
    return tagged + [(word, _NO_SLOT) for word in split_words(sentence.text[position:])]
