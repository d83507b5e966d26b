"""A video of a run: the table, what the policy saw and pointed at, and the instruction."""

import os
import textwrap
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from vla.drawing import DARK, GREY, WHITE, write_text
from vla.runtime.inference import Answer
from vla_configs.storage import writing_atomically
from vla_drivers.camera_config import CameraConfig
from vla_drivers.protocols import Image
from vla_safety.errors import InputError
from vla_safety.types import Array

if TYPE_CHECKING:  # a log's video is also saved where there is no simulator
    from vla_sim.world import World

FPS = 10
_LONGEST_GIF = 3300  # frames; they are all in memory at once
_CODECS = {".mp4": "mp4v", ".webm": "VP80", ".gif": None}
_VIEW = CameraConfig(width=448, height=336, fov=0.62, position=(1.3, -0.55, 0.8), look_at=(0.48, 0.0, 0.1))
_PANEL, _BANNER = 192, 56  # pixels
_MARKS = (cv2.MARKER_CROSS, cv2.MARKER_SQUARE)  # object, target


class Footage:
    """A run's poses, kept while the arm moves and drawn afterwards, so that no tick waits."""

    def __init__(self, world: "World") -> None:
        self._world = world
        self._moments: list[tuple[Array, Answer]] = []

    def answer(self, answer: Answer, _: str | None) -> None:
        self._moments.append((self._world.snapshot(), answer))

    def frames(self, ending: str) -> Iterator[Image]:
        """One frame a decision, then the last pose for a second and a half with `ending` on it."""
        from vla_sim.camera import SimCamera

        world, camera = self._world, SimCamera(self._world, _view(self._world.setting.scale))
        last = [(world.snapshot(), answer) for _, answer in self._moments[-1:]]
        for index, (snapshot, answer) in enumerate(self._moments + last):
            world.restore(snapshot)
            ended = index == len(self._moments)
            frame = _compose(camera.read().image, answer, ending if ended else "")
            yield from [frame] * (15 if ended else 1)


def _view(scale: float) -> CameraConfig:
    places = {name: tuple(scale * np.array(getattr(_VIEW, name))) for name in ("position", "look_at")}
    return _VIEW.model_copy(update=places)


def check_video_path(path: Path, also: str = "") -> None:
    if path.suffix.lower() not in _CODECS or path.is_dir():
        endings = ", ".join(filter(None, [also, *_CODECS]))
        raise InputError(f"cannot save a video as {path}; name a file that ends in {endings}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}; choose a folder that you may write to")


def save_video(path: Path, frames: Iterable[Image]) -> None:
    """Afterwards `path` plays every frame, or else holds what it held before. All have one size."""
    check_video_path(path)
    pictures = (cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) for frame in frames)
    if (first := next(pictures, None)) is None:
        raise InputError(f"there is no frame to save in {path}: the run ended before its first decision")
    try:
        with writing_atomically(path, lambda video: _playable_frames(video) == count) as draft:
            count: int = _encode(draft, first, pictures)
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror or error}), so nothing there was changed; "
            "free some space, or choose another folder"
        ) from None


def _encode(path: Path, first: cv2.typing.MatLike, rest: Iterator[cv2.typing.MatLike]) -> int:
    """Returns how many pictures there were."""
    if codec := _CODECS[path.suffix.lower()]:
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), FPS, first.shape[1::-1])
        count = len([writer.write(picture) for picture in chain([first], rest)])
        writer.release()
        return count
    if len(pictures := [first, *islice(rest, _LONGEST_GIF)]) > _LONGEST_GIF:
        raise InputError(f"a GIF holds at most {_LONGEST_GIF // FPS} s; name a file that ends in .mp4")
    animation = cv2.Animation()
    animation.frames, animation.durations = pictures, [1000 // FPS] * len(pictures)
    cv2.imwriteanimation(str(path), animation, [cv2.IMWRITE_GIF_DITHER, 3])
    return len(pictures)


def _playable_frames(path: Path) -> int:
    video = cv2.VideoCapture(str(path))
    count = sum(iter(video.grab, False))
    video.release()
    return count


def _compose(view: Image, answer: Answer, ending: str) -> Image:
    frame = np.full((_BANNER + _VIEW.height, _VIEW.width + _PANEL, 3), DARK, np.uint8)
    frame[_BANNER:, : _VIEW.width] = view
    chunk = None if isinstance(answer.plan, Exception) else answer.plan.chunk
    points, ahead = (chunk.points, chunk.foresight) if chunk else ({}, None)
    if ahead and not ending:
        ending = ahead.warning or (
            "" if ahead.choice == "policy" else f"the planner takes a detour: {ahead.choice}"
        )
    top = _BANNER
    for name, image in answer.observation.images.items():
        height = _PANEL * image.shape[0] // image.shape[1]
        inset = cv2.resize(image, (_PANEL, height), interpolation=cv2.INTER_NEAREST)
        for (u, v, found), mark in zip(points.get(name, ()), _MARKS, strict=False):
            if found > 0.5:
                cv2.drawMarker(inset, (int((u + 1) / 2 * _PANEL), int((v + 1) / 2 * height)), WHITE, mark, 14)
        room = frame[top : top + height, _VIEW.width :]
        room[:] = inset[: len(room)]
        top += height + 10
    lines = textwrap.wrap(answer.observation.instruction, 66, max_lines=1, placeholder=" ...")
    for text, baseline, colour in (("".join(lines), 23, WHITE), (ending, 46, GREY)):
        write_text(frame, text, 10, baseline, colour)
    return frame
