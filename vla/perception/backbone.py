"""The pretrained detector: any everyday object, by its English name."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from vla.perception._crops import Crops
from vla.perception._proposals import NESTED, Proposal, Proposals
from vla.perception.boxes import within
from vla.perception.change import alike, thumbnail
from vla.perception.detector import Box, Detection, Mask
from vla.perception.nouns import COLOURS, DISHES, NOUNS, SCENERY, SHAPES
from vla.perception.towers import Floats, Owl, Siglip, load_all
from vla.perception.words import EmbeddedName, GeneralWords, plain
from vla.runtime.devices import choose_device
from vla.runtime.published import fetch
from vla_drivers.protocols import Image

# The terms of a match's evidence, in logits. A name fits where their sum is above zero.
_ALLOWANCE = 4.5  # since a synonym among the nouns may beat the name
_CLARITY, _CLEAR = 0.5, 14.0  # the weight of SigLIP's own logit for the name, and a usual one
_COLOUR, _SHAPE = 3.0, 2.0  # the weights of the gaps to the colour and the shape that fit best
_DOUBTFUL = 2.0  # against a box that is not a whole object

# How far down OWL-ViT's ranking for a name boxes are embedded: in all, below the best, and below a match.
_MOST_CROPS, _HOPELESS_GAP, _RIVAL_GAP = 8, 3.5, 0.6
_SURE = 2.0  # a match with less evidence widens the last gap
_TWIN_GAP = 0.5  # an object is embedded anyway if no general noun beats the name by more

_OUTSHONE = 1.0  # by how much a general noun beats a holder's name, in OWL-ViT's logits
_RUNNER_UP_GAP = 2.5  # of evidence, past which a second match is only a look-alike
_ONE_OBJECT = 0.6  # the share of one match's box that is within another's
_CLEAR_COLOUR = 0.7  # the lead of a colour that a label tells
_SHAPES = [NOUNS.index(shape) for shape in SHAPES]


@dataclass(frozen=True)
class _Match:
    proposal: Proposal
    evidence: float
    label: str


class Backbone:
    """A `Detector` in which OWL-ViT proposes boxes, and SigLIP 2 says what is in each.

    It keeps the last frame's boxes, recent crops and names, so give each thread its own. A look takes
    seconds, and never belongs on the control thread. Weights that are not at hand are fetched.

    Loading holds Python's lock for seconds, so make it before an arm is powered. Where none is, `lazy`
    saves loading what is never used.
    """

    def __init__(self, device: str = "cpu", threads: int = 1, lazy: bool = False) -> None:
        device = choose_device(device)
        fetch()
        self._owl, self._siglip = Owl(device, threads), Siglip(device, threads)
        self._words, self._crops = GeneralWords.shipped(), Crops(self._siglip)
        self._name = lru_cache(maxsize=1024)(self._read)
        self._last: tuple[Image, Mask | None, Proposals] | None = None
        if not lazy:
            load_all(self._siglip, self._owl)

    def boxes(self, frame: Image, hidden: Mask | None = None) -> list[Box]:
        """Where the objects are, clearest first, without the cost of naming them."""
        return [each.box for each in self._see(frame, hidden).distinct(hidden) if each.whole]

    def survey(self, frame: Image, hidden: Mask | None = None) -> list[Detection]:
        seen, found = self._see(frame, hidden), []
        for proposal in (each for each in seen.distinct(hidden) if each.whole):
            crop = self._crops.features(frame, proposal.box, proposal.contents if proposal.holds else None)
            found.append(
                Detection(proposal.box, _score(proposal.strength), self._label(crop, seen, proposal))
            )
        return [each for each in found if each.label not in SCENERY]

    def find(
        self, frame: Image, names: Sequence[str], hidden: Mask | None = None
    ) -> dict[str, list[Detection]]:
        wanted = {text: self._name(plain(text)) for text in names}
        seen = self._see(frame, hidden)
        known = seen.distinct(hidden)
        return {
            text: _one_each(self._matches(frame, seen, known + seen.beyond(known, name, hidden), name))
            for text, name in wanted.items()
        }

    def appearance(self, frame: Image, box: Box) -> Floats:
        """It costs nothing for a box that was just named."""
        features = self._crops.features(frame, box)
        return features / np.linalg.norm(features)

    def _read(self, phrase: str) -> EmbeddedName:
        return (
            self._words.noun(phrase)
            if phrase in NOUNS
            else EmbeddedName.read(phrase, self._owl, self._siglip)
        )

    def _see(self, frame: Image, hidden: Mask | None) -> Proposals:
        """An arm that has stirred, but has neither covered nor uncovered anything, is no change."""
        small = thumbnail(frame)
        if self._last:
            before, was_hidden, seen = self._last
            if alike(small, before, _both(was_hidden, hidden)):
                return seen
        self._last = small, hidden, Proposals(*self._owl.see(frame), self._words)
        return self._last[2]

    def _matches(
        self, frame: Image, seen: Proposals, boxes: list[Proposal], name: EmbeddedName
    ) -> list[_Match]:
        """Embeds the likeliest boxes first, and stops once the rest can hardly change the answer."""
        logits = seen.logits(name)
        promise = {each: logits[each.patch] - (0 if each.whole else _DOUBTFUL / 2) for each in boxes}
        floor, matches = max(promise.values(), default=0.0) - _HOPELESS_GAP, []
        for proposal in sorted(boxes, key=promise.__getitem__, reverse=True)[:_MOST_CROPS]:
            may_be_twin = proposal.whole and proposal.strength - promise[proposal] < _TWIN_GAP
            if promise[proposal] < floor and not may_be_twin:
                continue
            # A full bowl may look most like what is in it, which is then painted over.
            outshone = name.holds and proposal.strength - logits[proposal.patch] > _OUTSHONE
            crop = self._crops.features(frame, proposal.box, proposal.contents if outshone else None)
            evidence = self._evidence(crop, seen, proposal, name)
            if evidence > 0:
                matches.append(_Match(proposal, evidence, self._label(crop, seen, proposal)))
                floor = max(floor, promise[proposal] - _RIVAL_GAP - max(_SURE - evidence, 0) / 2)
        return matches

    def _evidence(self, crop: Floats, seen: Proposals, proposal: Proposal, name: EmbeddedName) -> float:
        """How much better the name fits than all the general nouns, and its colour than the others."""
        fit = crop @ name.siglip
        nouns = self._noun_logits(crop, seen, proposal)
        prior = seen.logits(name)[proposal.patch]
        evidence = _ALLOWANCE + fit + prior - np.logaddexp.reduce(nouns) + _CLARITY * (fit - _CLEAR)
        if name.colours:
            colours = self._words.colours @ crop
            asked = colours[list(name.colours)].max()
            # The nouns would gain `asked` from the colour too.
            evidence -= _COLOUR * (colours.max() - asked) + asked
        if name.shape is not None:
            shapes = nouns[_SHAPES]
            rivals = shapes[-len(DISHES) :] if name.holds else shapes  # a plain dish also passes for a ball
            evidence -= _SHAPE * (rivals.max() - shapes[name.shape])
        return float(evidence - (0 if proposal.whole else _DOUBTFUL))

    def _noun_logits(self, crop: Floats, seen: Proposals, proposal: Proposal) -> Floats:
        """Both models have a say: OWL-ViT knows better which of the things in a crop the box is round."""
        return self._words.siglip @ crop + seen.nouns[proposal.patch]

    def _label(self, crop: Floats, seen: Proposals, proposal: Proposal) -> str:
        noun, colours = NOUNS[self._noun_logits(crop, seen, proposal).argmax()], self._words.colours @ crop
        colour, (second, first) = COLOURS[colours.argmax()], np.sort(colours)[-2:]
        told = first - second > _CLEAR_COLOUR and noun not in (*SCENERY, colour)
        return f"{colour} {noun}" if told else noun


def _both(first: Mask | None, second: Mask | None) -> Mask | None:
    return None if first is None or second is None or first.shape != second.shape else first & second


def _one_each(matches: list[_Match]) -> list[Detection]:
    """Best first, without a match that is a part of a better one, or what a better one lies in."""
    kept: list[_Match] = []
    wholes = [each for each in matches if not any(_is_part(each, other) for other in matches)]
    for match in sorted(wholes, key=lambda each: -each.evidence):
        box, others = match.proposal.box, np.reshape([each.proposal.box for each in kept], (-1, 4))
        same = np.maximum(within(box, others), within(others, box)) > _ONE_OBJECT
        if not kept or (
            kept[0].evidence - match.evidence < _RUNNER_UP_GAP and match.proposal.whole and not same.any()
        ):
            kept.append(match)
    return [Detection(each.proposal.box, _score(each.evidence / 3), each.label) for each in kept]


def _is_part(inner: _Match, outer: _Match) -> bool:
    """A bowl's floor or a tool's handle may fit the name better than all of it does."""
    nested = within(inner.proposal.box, outer.proposal.box) > NESTED
    return bool(nested and outer.proposal.whole and not inner.proposal.whole and inner.label == outer.label)


def _score(logit: float) -> float:
    return float(1 / (1 + np.exp(-logit)))
