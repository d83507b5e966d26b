"""Reads a photograph as its owner sees it."""

import warnings
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageOps

from vla_drivers.protocols import Image
from vla_safety.errors import InputError

MOST_MEGAPIXELS = 80
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
_LONGEST_SIDE = 2048  # pixels that are kept


def read_photograph(path: Path) -> Image:
    """Upright by its EXIF tag, with white behind whatever is transparent, and reduced if it is large."""
    too_large = InputError(f"{path} has more than {MOST_MEGAPIXELS} megapixels; save a smaller copy")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of odd tags, and of sizes that are refused here anyway
        try:
            image: PIL.Image.Image = PIL.Image.open(file, formats=_FORMATS)
            if image.width * image.height > MOST_MEGAPIXELS * 1e6:
                raise PIL.Image.DecompressionBombError
            image.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))
            ImageOps.exif_transpose(image, in_place=True)
        except PIL.Image.DecompressionBombError:
            raise too_large from None
        except (OSError, SyntaxError, ValueError):
            raise InputError(f"{path} is not a whole picture; save it as a JPEG or a PNG") from None
    if image.mode.startswith("I;16"):  # which `convert` would clip
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return np.array(
        PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "white"), image).convert("RGB")
    )
