"""Decodes an episode's frames from a dataset's video."""

from collections.abc import Iterator

import av
import numpy as np

from vla.data.layout import Clip
from vla_drivers.protocols import Image


def decode_clip(clip: Clip, count: int, fps: float) -> Iterator[Image]:
    """Raises `ValueError` where a frame is missing, or the later ones would go with the wrong actions."""
    wanted = 0
    try:
        # With the format named, a playlist in a video's place cannot send FFmpeg elsewhere.
        with av.open(str(clip.path), format="mp4") as container:
            container.seek(int(clip.start * av.time_base))  # to the key frame before
            for frame in container.decode(video=0):
                index = round((frame.time - clip.start) * fps)
                if index > wanted or wanted == count:
                    break
                if index == wanted:
                    wanted += 1
                    yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from None
    if wanted < count:
        raise ValueError(f"it lacks frame {wanted} of the {count} from {clip.start:g} s")
