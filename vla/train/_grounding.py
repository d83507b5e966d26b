"""The pointing loss: in every frame, find what many phrases name, or say that it is not there.

One instruction names two things. Asking each frame about every kind of thing teaches colours
and shapes many times as fast, and teaches absence, which demonstrations alone never show.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from vla.models.language import as_slot
from vla.models.pointer import Patches
from vla.runtime.vocabulary import Vocabulary
from vla.train._words import OtherWords
from vla_sim.grammar import name_of, pick
from vla_sim.things import THINGS, Thing

_OBJECTS = [thing for thing in THINGS if not thing.is_dish]
_TARGETS = [thing for thing in THINGS if thing.is_dish or thing.shape == "block"]
_BLOCKS = [kind for kind, thing in enumerate(THINGS) if thing.shape == "block"]
_HEADING_SCALE = 3.0
_ODD_PAIRS = 8
_SPREAD = 0.5  # of the Gaussian label, in patches
_GLIMPSE = 20  # pixels; a thing that shows fewer is neither seen nor absent


@dataclass(frozen=True)
class Questions:
    """P pairs of an object's and a target's phrase."""

    slots: Tensor  # (P, 4, E)
    meanings: Tensor  # (2 P, kinds + 1): which kinds each phrase fits; the last is padding


def draw_questions(vocabulary: Vocabulary, other: OtherWords, rng: Generator) -> Questions:
    asked = [
        (name_of(thing, rng), [thing]) for pair in zip(_OBJECTS, _TARGETS, strict=True) for thing in pair
    ]
    asked += [_odd_phrase(role, other, rng) for _ in range(_ODD_PAIRS) for role in (_OBJECTS, _TARGETS)]
    tokens = vocabulary.encode([[word] for name, _ in asked for word in (name.colour, name.shape)])
    slots = as_slot(torch.from_numpy(tokens.vectors).sum(dim=1))
    meanings = np.zeros((len(asked), len(THINGS) + 1), np.float32)
    for row, (_, things) in enumerate(asked):
        meanings[row, [THINGS.index(thing) for thing in things]] = 1
    return Questions(slots.unflatten(0, (-1, 4)), torch.from_numpy(meanings))


def _odd_phrase(role: list[Thing], other: OtherWords, rng: Generator) -> tuple[Thing, list[Thing]]:
    """A phrase with no colour, with a word for something else, or for a thing unfit for its role."""
    thing, kind = pick(role, rng), rng.random()
    name = name_of(thing, rng)
    if kind < 0.2:
        return Thing("", name.shape), [alike for alike in role if alike.shape == thing.shape]
    if kind < 0.5:
        return Thing(other.colour(rng), name.shape), []
    if kind < 0.8:
        return Thing(pick((name.colour, name.colour, ""), rng), other.noun(rng)), []
    return name_of(pick([unfit for unfit in THINGS if unfit not in role], rng), rng), []


def pointing_losses(
    patches: Patches, queries: Tensor, fits: Tensor, sightings: Tensor, counts: Tensor
) -> dict[str, Tensor]:
    """Queries (B, Q, 1 + K); `fits` (B, Q, T) says which of the things each one means.

    `counts` (B, Q) weighs the queries, and its first column also weighs each frame's centres.
    """
    places, pixels = sightings[..., :2], sightings[..., 2]
    clear = (pixels >= _GLIMPSE).float()
    labels = _labels(patches, places)
    log_chances = patches.logits(queries).log_softmax(-1)
    entropy = -torch.xlogy(labels, labels).sum(-1)
    divergence = -log_chances[..., 1:] @ labels.mT - entropy[:, None]  # (B, Q, T)

    seen = fits * clear[:, None]
    absent = ((fits * pixels[:, None]).sum(-1) == 0).float()
    share = seen / seen.sum(-1, keepdim=True).clamp(min=1)
    # Each patch also says where, more finely than the grid, the centre of its thing lies.
    weights = (labels * clear[..., None]).mT  # (B, N, T)
    mass = weights.sum(-1, keepdim=True)
    miss = (patches.places - weights @ places / (mass + 1e-9)) / patches.cell
    return {
        "point": (counts * ((share * divergence).sum(-1) - absent * log_chances[..., 0])).sum() / len(fits),
        "centre": (counts[:, :1, None] * mass * miss.abs()).sum() / len(fits),
    }


def heading_loss(patches: Patches, sightings: Tensor, kinds: Tensor, headings: Tensor) -> Tensor:
    """Teaches four features of each patch to say how its block is turned, for a camera on the hand.

    Imitation alone does not learn this: the right turn is as often left as right, and L1 settles on none.
    """
    blocks = torch.isin(kinds, torch.tensor(_BLOCKS).to(kinds)) & (sightings[..., 2] >= _GLIMPSE)
    pooled = _labels(patches, sightings[..., :2]) @ patches.features[..., :4].float()
    wanted = torch.stack([(4 * headings).cos(), (4 * headings).sin()], dim=-1)
    miss = (pooled[..., :2] - pooled[..., 2:]) / _HEADING_SCALE - wanted  # features are never negative
    return (miss.square().sum(-1) * blocks).sum() / len(blocks)


def _labels(patches: Patches, places: Tensor) -> Tensor:
    """A small Gaussian over the patches at each place, (B, T, N)."""
    return (-patches.distances(places) / (2 * _SPREAD**2)).softmax(-1)
