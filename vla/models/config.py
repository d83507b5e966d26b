"""The sizes and the interface of a policy."""

from typing import Literal

from pydantic import Field, PositiveInt, model_validator

from vla.runtime.types import ActionSpace
from vla_configs import Config
from vla_drivers.camera_config import CameraName

HEADS = 4
FUSED_STRIDE = 16  # pixels for each patch of the grid that pretrained towers are resampled to


class ImageSize(Config):
    """The size at which a model sees a camera."""

    height: int = Field(ge=16, le=1024, multiple_of=8)
    width: int = Field(ge=16, le=1024, multiple_of=8)


class TowerConfig(Config):
    """A pretrained vision tower, and how many of its layers to keep."""

    pretrained: str  # a hub name or a folder
    layers: PositiveInt | None = None  # how many to keep; by default all but the last, as OpenVLA does


class VisionConfig(Config):
    """Convolutions trained from scratch or, given `towers`, frozen ones and an MLP projector."""

    channels: int = Field(ge=8, le=8192, multiple_of=2)
    blocks: int = Field(default=2, ge=1, le=32)
    towers: dict[str, TowerConfig | None] = Field(default_factory=dict)
    projector: PositiveInt | None = None  # its hidden width; by default 4 times the towers' together


class LanguageConfig(Config):
    """The sentence encoder's sizes, and the model whose word embeddings it reads."""

    pretrained: str  # a hub name or a folder
    embedding: PositiveInt
    width: int = Field(default=96, ge=8, le=2048, multiple_of=HEADS)
    layers: int = Field(default=3, ge=1, le=32)
    any_sentence: bool = False  # one that names no object and target stands for both, as a whole


class ModelConfig(Config):
    """What a model file holds. Bundles and training runs keep a copy."""

    upgrades = ()
    version: int = 1
    cameras: dict[CameraName, ImageSize | None]  # null drops a camera that an extended file has
    action_space: ActionSpace
    chunk: int = Field(ge=8, le=200)
    alternatives: int = Field(ge=1, le=64)
    head: Literal["chunk", "tokens"] = "chunk"
    vision: VisionConfig
    looks: int = Field(default=1, ge=1, le=256)  # tokens for each camera, beside the object's and target's
    language: LanguageConfig
    width: int = Field(ge=8, le=2048, multiple_of=HEADS)
    layers: int = Field(ge=1, le=256)
    lora_rank: PositiveInt | None = None  # with one, the transformer is `language.pretrained` itself
    keypoints: int | None = Field(default=None, ge=8, le=256)  # with them, it is a `KeypointPolicy`
    close_up: int | None = Field(default=None, ge=16, le=256, multiple_of=8)  # pixels round the tool

    @property
    def towers(self) -> list[TowerConfig]:
        return [tower for tower in self.vision.towers.values() if tower]

    @model_validator(mode="after")
    def _parts_fit(self) -> "ModelConfig":
        if self.head == "tokens" and self.alternatives > 1:
            raise ValueError("action tokens give one chunk; set alternatives to 1, or head to chunk")
        if self.keypoints and (
            self.towers or self.lora_rank or self.head != "chunk" or self.alternatives > 1
        ):
            raise ValueError("keypoints go with no towers, lora_rank, token head or alternatives; drop one")
        if self.close_up and not self.keypoints:
            raise ValueError("a close_up needs keypoints; set those, or leave it out")
        sides = [side for size in self.cameras.values() if size for side in (size.height, size.width)]
        if self.towers and any(side % FUSED_STRIDE for side in sides):
            raise ValueError(f"with pretrained towers, camera sizes must be multiples of {FUSED_STRIDE}")
        return self
