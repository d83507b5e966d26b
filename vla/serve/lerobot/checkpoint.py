"""What a LeRobot checkpoint's files say, and those of its dataset. It needs no torch."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from huggingface_hub import constants, snapshot_download
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file

from vla_configs import read_text
from vla_safety.errors import InputError
from vla_safety.types import Array

STATE, ACTION, IMAGES = "observation.state", "action", "observation.images."
_CONFIG, _BEFORE, _AFTER = "config.json", "policy_preprocessor.json", "policy_postprocessor.json"
_INFO, _PROVENANCE = "meta/info.json", "meta/vla.json"
_WITHIN = ".", "pretrained_model", "checkpoints/last/pretrained_model"  # a folder, where its files may be
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_UNUSED = ["*.bin", "*.pt", "*.pth", "*.pkl", "*.mp4", "checkpoints/*", "training_state/*"]
_PADDING = ("smolvla", "pi0", "pi05", "pi0_fast", "xvla")  # the types that take a frame of any shape

Size = tuple[int, int]
_Model = TypeVar("_Model", bound=BaseModel)


class _Feature(BaseModel):
    shape: tuple[PositiveInt, ...] = Field(min_length=1)
    names: Any = None

    @property
    def size(self) -> Size:
        """A camera's height and width, wherever its channels are."""
        height, width = (*(self.shape[1:] if self.shape[0] == 3 else self.shape), 1, 1)[:2]
        return height, width


class _Policy(BaseModel):
    type: str
    input_features: dict[str, _Feature]
    output_features: dict[str, _Feature]
    n_obs_steps: PositiveInt = 1
    n_action_steps: PositiveInt = 1


class _Step(BaseModel):
    registry_name: str | None = None
    imports: str = Field(default="", alias="class")
    state_file: str | None = None
    config: dict[str, Any] = Field(default_factory=dict)


class _Pipeline(BaseModel):
    steps: list[_Step]


class _Origin(BaseModel):
    repo_id: str
    root: Path | None = None


class _Training(BaseModel):
    dataset: _Origin


class _Provenance(BaseModel):
    robot: str
    action_space: str


class TrainingData(BaseModel):
    """A dataset's `meta/info.json`, and for one of ours its `meta/vla.json`."""

    fps: PositiveFloat
    features: dict[str, _Feature]
    total_frames: int = 0
    total_episodes: int = 0
    ours: _Provenance | None = None

    @property
    def joints(self) -> list[str]:
        """The actions' names, if it has them. They come as a list, or as one under a heading."""
        names = self.features[ACTION].names if ACTION in self.features else None
        names = next(iter(names.values()), None) if isinstance(names, dict) else names
        return [str(name) for name in np.ravel(np.array(names or [], object))]


@dataclass(frozen=True)
class LeRobotCheckpoint:
    """A trained LeRobot policy on disk."""

    name: str  # as the user gave it
    folder: Path
    cameras: Mapping[str, Size]  # those that it was trained with, by the dataset's names
    pads: bool  # whether it takes frames of any shape, and pads them itself
    state_size: int
    history: int  # observations that it takes
    action_steps: int  # that LeRobot would execute of each chunk
    extremes: Array  # (2, A): the least and greatest actions in training, or failing those their mean
    data: TrainingData | None  # if it can still be found

    def digest(self) -> str:
        """Of its configuration and weights."""
        digest = hashlib.sha256()
        for path in sorted([*self.folder.glob("*.json"), *self.folder.glob("*.safetensors")]):
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()


def names_checkpoint(source: str) -> bool:
    """Whether it is a folder, or else looks like a Hub id and not like a slip in a folder's name."""
    if _HUB_ID.fullmatch(source) and not _is_folder(source.partition("/")[0]):
        return True
    return _is_folder(source)


def open_checkpoint(name: str) -> LeRobotCheckpoint:
    folder = _folder(name)
    policy = _read(_Policy, folder / _CONFIG)
    if not (folder / _BEFORE).is_file():
        raise InputError(
            f"{name} has no {_BEFORE}, so it is from before LeRobot 0.4; convert it with "
            "`python -m lerobot.processor.migrate_policy_normalization`"
        )
    before, after = (_read(_Pipeline, folder / file).steps for file in (_BEFORE, _AFTER))
    if foreign := [
        s.imports for s in before + after if not (s.registry_name or s.imports.startswith("lerobot."))
    ]:
        raise InputError(f"{name} would have LeRobot run {foreign[0]!r}, which is not its own; use another")
    if STATE not in policy.input_features or ACTION not in policy.output_features:
        raise InputError(f"{name} must take {STATE} and give {ACTION}; train it with the arm's state")
    data, statistics = _training_data(folder), _statistics(folder, before)
    extremes = [statistics.get(f"{ACTION}.{end}", statistics.get(f"{ACTION}.mean")) for end in ("min", "max")]
    if any(np.shape(each) != policy.output_features[ACTION].shape[:1] for each in extremes):  # type: ignore[arg-type]
        raise InputError(
            f"{name} has no statistics of its actions, so they would stay normalised; "
            "a base model must be fine-tuned on your arm first"
        )
    return LeRobotCheckpoint(
        name=name,
        folder=folder,
        cameras=_cameras(policy, before, statistics, data),
        pads=policy.type in _PADDING,
        state_size=policy.input_features[STATE].shape[0],
        history=policy.n_obs_steps,
        action_steps=policy.n_action_steps,
        extremes=np.array(extremes, float),
        data=data,
    )


def _cameras(
    policy: _Policy, before: list[_Step], statistics: Mapping[str, Array], data: TrainingData | None
) -> dict[str, Size]:
    """A fine-tune lists its base model's cameras. The dataset's were renamed to some of those."""
    renamed = {new: old for step in before for old, new in step.config.get("rename_map", {}).items()}
    listed = {renamed.get(key, key): feature for key, feature in policy.input_features.items()}
    recorded = data.features if data else {key.rpartition(".")[0]: None for key in statistics}
    known = {*recorded, *renamed.values()}
    keys = [key for key in listed if key.startswith(IMAGES)]
    if policy.type in _PADDING:
        keys = [key for key in keys if key in known] or keys
    return {key.removeprefix(IMAGES): (recorded.get(key) or listed[key]).size for key in keys}


def _statistics(folder: Path, steps: list[_Step]) -> dict[str, Array]:
    statistics: dict[str, Array] = {}
    for path in (folder / step.state_file for step in steps if step.state_file):
        try:
            statistics |= load_file(path)
        except (OSError, SafetensorError, TypeError):
            raise InputError(f"{path} is missing or damaged; copy the checkpoint again") from None
    return statistics


def _folder(name: str) -> Path:
    if not (root := Path(name)).is_dir():
        try:
            root = Path(snapshot_download(name, ignore_patterns=_UNUSED))
        except Exception as error:  # the hub's versions use three HTTP libraries, each with errors of its own
            raise InputError(
                f"{name} is no folder, and the Hugging Face Hub does not give it ({type(error).__name__}); "
                "check the name and the network, and for a private one run `hf auth login`"
            ) from None
    for folder in (root / within for within in _WITHIN):
        if (folder / _CONFIG).is_file():
            return folder.absolute()
    raise InputError(
        f"{name} has no {_CONFIG}; name a LeRobot checkpoint's pretrained_model folder, or use --bundle"
    )


def _training_data(folder: Path) -> TrainingData | None:
    """From where it was in training, or LeRobot's cache, or the Hub. Only its description is fetched."""
    if not (folder / "train_config.json").is_file():
        return None
    origin = _read(_Training, folder / "train_config.json").dataset
    cache = Path(os.environ.get("HF_LEROBOT_HOME") or Path(constants.HF_HOME, "lerobot")).expanduser()
    root = next((each for each in (origin.root, cache / origin.repo_id) if each and _has_info(each)), None)
    if root is None:
        with suppress(Exception):  # as in `_folder`
            files = [_INFO, _PROVENANCE]
            root = Path(snapshot_download(origin.repo_id, repo_type="dataset", allow_patterns=files))
    if root is None or not _has_info(root):
        return None
    ours = _read(_Provenance, root / _PROVENANCE) if (root / _PROVENANCE).is_file() else None
    return _read(TrainingData, root / _INFO).model_copy(update={"ours": ours})


def _is_folder(name: str) -> bool:
    return bool(name) and os.access(f"{name}/.", os.R_OK)  # unlike a `Path`, it takes any text


def _has_info(root: Path) -> bool:
    return os.access(root / _INFO, os.R_OK)  # the path may be from another machine, and mean anything here


def _read(model: type[_Model], path: Path) -> _Model:
    try:
        return model.model_validate_json(read_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "it"
        raise InputError(
            f"{path} is not as LeRobot writes it ({where}: {first['msg']}); copy it again"
        ) from None
