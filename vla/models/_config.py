"""The sizes and the interface of a policy."""

from typing import Literal

from pydantic import Field, PositiveInt

from vla.runtime.types import ActionSpace
from vla_configs import Config
from vla_drivers.rig import CameraName

HEADS = 4


class ImageSize(Config):
    height: int = Field(ge=16, le=1024, multiple_of=8)
    width: int = Field(ge=16, le=1024, multiple_of=8)


class VisionConfig(Config):
    channels: int = Field(ge=8, le=1024, multiple_of=2)
    blocks: int = Field(ge=1, le=32)


class LanguageConfig(Config):
    pretrained: str  # a hub name or a folder; only its tokenizer and embedding table are used
    embedding: PositiveInt
    width: int = Field(ge=8, le=2048, multiple_of=HEADS)
    layers: int = Field(ge=1, le=32)


class ModelConfig(Config):
    version: Literal[1] = 1
    cameras: dict[CameraName, ImageSize | None]  # null drops a camera that an extended file has
    action_space: ActionSpace
    chunk: int = Field(ge=8, le=200)
    alternatives: int = Field(ge=1, le=64)
    vision: VisionConfig
    language: LanguageConfig
    width: int = Field(ge=8, le=2048, multiple_of=HEADS)
    layers: int = Field(ge=1, le=32)
