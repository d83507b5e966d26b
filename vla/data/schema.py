"""A dataset's columns, and what we keep beside LeRobot's own metadata."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import cv2
import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, PlainSerializer

from vla.data._stats import Stats, column_stats, image_stats
from vla.drawing import encode_png
from vla.runtime.types import ActionSpace
from vla_configs import Config
from vla_drivers.camera_config import CameraConfig
from vla_drivers.protocols import Image
from vla_safety.errors import InputError

INFO, TASKS, STATS, PROVENANCE = ("meta/info.json", "meta/tasks.parquet", "meta/stats.json", "meta/vla.json")
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
STATE, ACTION, COMMANDED = "observation.state", "action", "arm.commanded"
IMAGE_PREFIX = "observation.images."
SUCCESS_FLAGS = ("labels.success", "next.success", "success")
MOST_THINGS = 8  # label columns have a row for each, padded with kind -1
PLAN_STEPS = 8  # in `labels.plan`
OPERATOR, POLICY = 0, 1  # in a recording's column `control`
# All that is stored of a camera. What else a rig says of one may change without changing this format.
_CAMERA_KEYS = ("width", "height", "fov", "link", "position", "look_at", "up", "calibrated")


def stored_camera(camera: CameraConfig) -> dict[str, Any]:
    return {key: getattr(camera, key) for key in _CAMERA_KEYS}


_StoredCamera = Annotated[
    CameraConfig,
    AfterValidator(lambda camera: CameraConfig(**stored_camera(camera))),
    PlainSerializer(stored_camera),
]


class NotColourError(ValueError):
    """A camera's frames have more than 8 bits of grey."""


class Provenance(Config):
    """What LeRobot's `info.json` has no place for. Units are metres, radians and seconds."""

    upgrades = ()
    version: int = 1
    robot: str
    joints: list[str]
    action_space: ActionSpace
    cameras: dict[str, _StoredCamera]
    things: tuple[tuple[str, str], ...] = ()  # the colour and shape that each number in `labels.kinds` means
    first_seed: int | None = None  # of a scripted run
    table_height: float = 0.0


@dataclass(frozen=True)
class Feature:
    """One column of a dataset, as LeRobot describes it."""

    dtype: str
    shape: tuple[int, ...]
    names: tuple[str, ...] | None = None

    @property
    def width(self) -> int:
        """How many numbers a frame has."""
        return math.prod(self.shape)

    @property
    def each_name(self) -> tuple[str, ...]:
        """A name for each number, or else none."""
        return self.names if self.names and len(self.names) == self.width else ()

    @property
    def picture_size(self) -> tuple[int, ...]:
        """A camera's height and width. Its channels may come first, last, or not at all."""
        return (
            self.shape[1:] if len(self.shape) == 3 and self.shape[0] <= 4 < self.shape[2] else self.shape[:2]
        )

    @staticmethod
    def vector(names: list[str]) -> "Feature":
        return Feature("float32", (len(names),), tuple(names))

    @staticmethod
    def image(height: int, width: int) -> "Feature":
        return Feature("image", (height, width, 3), ("height", "width", "channels"))


@dataclass(frozen=True)
class EpisodeData:
    """An episode that is ready to write."""

    task: str
    table: pa.Table
    stats: dict[str, Stats]


def image_key(camera: str) -> str:
    return IMAGE_PREFIX + camera


def encode_episode(
    task: str,
    columns: Mapping[str, np.ndarray],
    features: Mapping[str, Feature],
    encode: Callable[[Image], bytes] = encode_png,
) -> EpisodeData:
    """Columns have a row for each frame."""
    arrays, stats = {}, {}
    for name, feature in features.items():
        values = columns[name]
        if feature.dtype == "image":
            stats[name] = image_stats(values)
            kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
            arrays[name] = pa.array([{"bytes": encode(v), "path": None} for v in values], kind)
        else:
            values = values.astype(feature.dtype).reshape(len(values), *feature.shape)
            stats[name], flat = column_stats(values), pa.array(values.ravel())
            arrays[name] = (
                flat if feature.shape == (1,) else pa.FixedSizeListArray.from_arrays(flat, *feature.shape)
            )
    return EpisodeData(task, pa.table(arrays), stats)


def decode_image(data: bytes | None) -> Image:
    try:
        return decode_colour(data)
    except ValueError as error:
        raise InputError(f"the dataset is damaged ({error}); collect or download it again") from None


def decode_colour(data: bytes | None) -> Image:
    """Raises `ValueError`, for a caller that knows which file to blame."""
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    if (image := cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None) is None:
        raise ValueError("a frame is no image")
    if image.dtype == np.uint16 and image.ndim == 3:
        image = (image // 257).astype(np.uint8)
    if image.dtype != np.uint8:
        raise NotColourError("a frame holds depth")
    return np.asarray(
        cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.ndim == 3 else cv2.COLOR_GRAY2RGB), np.uint8
    )
