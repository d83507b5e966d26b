"""From OWL-ViT's box for every patch to one box for each object."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from vla.perception.boxes import area, overlap, pixels_of, within
from vla.perception.detector import Box, Mask
from vla.perception.nouns import HOLDERS, THINGS
from vla.perception.towers import Floats
from vla.perception.words import EmbeddedName, GeneralWords

NESTED = 0.8  # the share of a box that is within another

_MOST = 40  # boxes in a frame
_SAME, _IDENTICAL = 0.5, 0.85  # overlaps
_FLUSH = 0.05  # the share of a box's side within which two edges are one
_FULL = 0.2, 0.7  # the least and the most of a holder's box that its contents take up
_ARM, _SURELY_ARM = 0.5, 0.7  # shares of a box that are hidden
_BACKDROP = 0.9  # the share of the frame that a box covers
# The rest are logits. They are lower throughout in some pictures, so most are gaps from a stronger box.
_FAINTEST, _FAINT_GAP, _CLEAR_GAP = -4.0, 3.0, 2.5
_INSIDE_GAP, _AROUND_GAP, _HOLDER_GAP, _CONTENTS_GAP, _FLOOR_GAP = 0.25, 0.5, 1.5, 2.0, 1.0
_PLAIN_GAP, _NOT_SCENERY = 1.25, 2.0  # for a box between those shares: from the strongest, and over SCENERY
_HOLDS = 0.6  # the most by which a holder's best noun may beat all of HOLDERS


@dataclass(frozen=True)
class Proposal:
    """A box that may be an object."""

    patch: int
    box: Box
    strength: float  # the logit of its best noun
    holds: bool  # whether other things may lie in or on it
    whole: bool  # or else it is faint, or seems to be a part of an object or a group of them
    contents: Box | None = None  # of what takes up much of it, if it should be a holder


class Proposals:
    """What OWL-ViT saw in one frame."""

    def __init__(self, boxes: Floats, features: Floats, words: GeneralWords) -> None:
        self._boxes, self._features = boxes, features
        self.nouns = (words.owl @ features.T).max(axis=0).T  # logits (patches, NOUNS)
        self._strengths = self.nouns[:, : len(THINGS)].max(axis=1)
        self._holds = self.nouns[:, : len(HOLDERS)].max(axis=1) > self._strengths - _HOLDS

    def logits(self, name: EmbeddedName) -> Floats:
        """For each patch."""
        return (name.owl @ self._features.T).max(axis=0)

    def distinct(self, hidden: Mask | None) -> list[Proposal]:
        """Strongest first, whatever is asked for."""
        kept: list[Proposal] = []
        for patch in self._visible(self._strengths, hidden):
            strength, box = self._strengths[patch], self._boxes[patch]
            gap = kept[0].strength - strength if kept else 0.0
            if strength < _FAINTEST or gap > _FAINT_GAP or len(kept) == _MOST:
                break
            twins = compress(kept, overlap(box, self._boxes[[each.patch for each in kept]]) > _SAME)
            if all(self._fills(patch, twin) for twin in twins):
                apart = all(self._is_apart(patch, other) for other in kept if other.whole)
                kept.append(self._proposal(patch, whole=bool(apart and gap < _CLEAR_GAP)))
        return [replace(each, contents=_contents(each, kept)) for each in kept]

    def beyond(self, known: list[Proposal], name: EmbeddedName, hidden: Mask | None) -> list[Proposal]:
        """The name's own best box if it is a new one, as for a thing that no general noun fits."""
        patch = next(self._visible(self.logits(name), hidden), None)
        if patch is None or any(overlap(self._boxes[patch], each.box) > _IDENTICAL for each in known):
            return []
        return [self._proposal(patch, whole=False)]

    def _visible(self, logits: Floats, hidden: Mask | None) -> Iterator[int]:
        for patch in np.argsort(-logits):
            box = self._boxes[patch]
            if 0 < area(box) < _BACKDROP and (hidden is None or not self._is_arm(patch, hidden)):
                yield int(patch)

    def _is_arm(self, patch: int, hidden: Mask) -> bool:
        """The mask is larger than the arm, so it may cover half of what is plainly an object."""
        strength, scenery = self._strengths[patch], self.nouns[patch, len(THINGS) :].max()
        plain = strength > max(self._strengths.max() - _PLAIN_GAP, scenery + _NOT_SCENERY)
        return bool(pixels_of(hidden, self._boxes[patch]).mean() >= (_SURELY_ARM if plain else _ARM))

    def _fills(self, patch: int, stronger: Proposal) -> bool:
        """Whether two much alike boxes may be a holder and what fills it, as a banana does a bowl."""
        near = stronger.strength - self._strengths[patch] < _HOLDER_GAP
        differ = overlap(self._boxes[patch], stronger.box) < _IDENTICAL
        return bool(near and differ and self._holds[patch] != stronger.holds)

    def _is_apart(self, patch: int, stronger: Proposal) -> bool:
        """Whether it is neither a part of that object, nor a group that the object is in."""
        box, gap = self._boxes[patch], stronger.strength - self._strengths[patch]
        if within(box, stronger.box) > NESTED:
            # A bowl's floor passes for a second, fainter bowl.
            floor = gap > _FLOOR_GAP and self.nouns[patch, : len(THINGS)].argmax() < len(HOLDERS)
            return bool(gap < _INSIDE_GAP or (stronger.holds and not (floor or _is_flush(box, stronger.box))))
        if within(stronger.box, box) > NESTED:
            holds = self._holds[patch] and not _is_flush(stronger.box, box)
            return bool(gap < (_HOLDER_GAP if holds else _AROUND_GAP))
        return True

    def _proposal(self, patch: int, whole: bool) -> Proposal:
        x0, y0, x1, y1 = self._boxes[patch].tolist()
        return Proposal(
            patch, (x0, y0, x1, y1), float(self._strengths[patch]), bool(self._holds[patch]), whole
        )


def _is_flush(inner: ArrayLike, outer: ArrayLike) -> bool:
    """A part shares two edges or more with its whole, as what lies in a holder seldom does."""
    start, end = np.reshape(outer, (2, 2))
    return bool((np.abs(np.subtract(inner, outer)) < _FLUSH * np.tile(end - start, 2)).sum() >= 2)


def _contents(holder: Proposal, others: list[Proposal]) -> Box | None:
    """What is in a bowl may stick out of it, so need not be wholly within its box."""
    for other in others:
        fills = _FULL[0] < area(other.box) / area(holder.box) < _FULL[1]
        clear = other.whole or holder.strength - other.strength < _CONTENTS_GAP
        if fills and clear and within(other.box, holder.box) > _SAME:
            return other.box
    return None
