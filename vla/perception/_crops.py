"""SigLIP's features of boxes. They are most of a look's cost, so each is kept while its pixels last."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from vla.perception.boxes import overlap
from vla.perception.change import alike, thumbnail
from vla.perception.detector import Box
from vla.perception.towers import Floats, Siglip
from vla_drivers.protocols import Image

_CONTEXT = 1.25  # a crop's side, over its box's longer one
_SAME_BOX = 0.85  # overlap
_KEPT = 64


@dataclass(frozen=True)
class _Crop:
    box: Box
    thumbnail: Image
    features: Floats


class Crops:
    """A memory of the boxes that were last embedded."""

    def __init__(self, siglip: Siglip) -> None:
        self._siglip, self._kept = siglip, deque[_Crop](maxlen=_KEPT)

    def features(self, frame: Image, box: Box) -> Floats:
        for kept in reversed(self._kept):
            if overlap(box, kept.box) > _SAME_BOX and alike(thumbnail(frame, kept.box), kept.thumbnail):
                return kept.features
        self._kept.append(crop := _Crop(box, thumbnail(frame, box), self._siglip.see(_square(frame, box))))
        return crop.features


def _square(frame: Image, box: Box) -> Image:
    """Past the frame's edge, its last pixels repeat."""
    start, end = np.reshape(box, (2, 2)) * frame.shape[1::-1]
    side = max(int(_CONTEXT * (end - start).max()), 8)
    return np.asarray(cv2.getRectSubPix(frame, (side, side), ((start + end - 1) / 2).tolist()), np.uint8)
