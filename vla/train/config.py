"""The settings of a training run."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from vla.models.config import ModelConfig
from vla_configs import Config, load, locate


class Optimisation(Config):
    """The settings that every kind of training has. A run keeps a copy."""

    upgrades = ()
    version: int = 1
    steps: PositiveInt
    batch_size: int = Field(ge=2, le=65536)
    learning_rate: float = Field(gt=0, le=0.1)
    precision: Literal["auto", "fp32"] = "auto"  # auto is bfloat16 where that is faster
    seed: NonNegativeInt = 0
    checkpoint_seconds: PositiveFloat = 60.0


class TrainingConfig(Optimisation):
    """The settings of a policy's training."""

    model: str  # a preset or a file
    language_steps: PositiveInt = 2000
    episodes_in_memory: PositiveInt = 400  # this, not the dataset's size, sets the memory used
    corrections_share: float = Field(default=0.3, gt=0, lt=1)  # of the frames, in `vla improve`
    held_out: float = Field(default=0.1, ge=0, le=0.5)  # the share of episodes that only score the policy
    cache_features: bool = False  # run frozen towers once for each frame, with no augmentation


def load_training(name: str) -> tuple[TrainingConfig, ModelConfig]:
    path = locate("training", name)
    config = load(TrainingConfig, "training", path)
    return config, load(ModelConfig, "models", locate("models", config.model, path.parent))
