"""Reference views: what each camera saw when the rig was set up, as PNG files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np

from vla.drawing import save_picture
from vla.runtime.doctor import Check
from vla.runtime.log import default_log_folder
from vla_configs import presets
from vla_drivers.protocols import Image

_ALIKE = 0.6  # the least correlation between two views of one place, with things moved about on it
_SMALL = (16, 12)


def views_folder(rig: str) -> Path:
    """Beside a rig's file. A preset's are with the run logs."""
    if rig.strip().lower() in presets("rigs"):
        return default_log_folder().parent / "views" / rig.strip().lower()
    return Path(rig).expanduser().with_suffix(".views")


def save_views(folder: Path, images: Mapping[str, Image]) -> None:
    for name, image in images.items():
        save_picture(folder / f"{name}.png", image)


def compare_views(folder: Path, images: Mapping[str, Image]) -> Iterator[Check]:
    files = {name: folder / f"{name}.png" for name in images}
    saved = {name: cv2.imread(str(file)) for name, file in files.items() if file.is_file()}
    references = {name: image[..., ::-1] for name, image in saved.items() if image is not None}
    for name, image in images.items():
        label, again = f"view {name}", "if it is right as it is, run `vla doctor --save-views`"
        if name not in references:
            yield Check(label, False, "there is no reference to compare with", again, warning=True)
            continue
        scores = {other: _correlation(image, reference) for other, reference in references.items()}
        best = max(scores, key=scores.__getitem__)
        if best != name and scores[best] > _ALIKE:
            yield Check(
                label, False, f"it shows what {best} showed", "swap them in connection.cameras", warning=True
            )
        else:
            detail = f"its likeness to {files[name]} is {scores[name]:.2f}"
            yield Check(
                label, scores[name] > _ALIKE, detail, f"put the camera or the arm back; {again}", warning=True
            )


def _correlation(one: Image, other: np.ndarray) -> float:
    """Of coarse grey pictures, so that brightness and small things count little."""
    a, b = (
        cv2.resize(image.mean(axis=2), _SMALL, interpolation=cv2.INTER_AREA).ravel() for image in (one, other)
    )
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
