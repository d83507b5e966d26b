"""A LeRobot checkpoint behind the `Policy` protocol. It needs the `lerobot` package."""

import hashlib
import json
from pathlib import Path

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors

from vla.runtime.preprocess import fit_image, instruction_words
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla_safety.errors import InputError

_STATE, _IMAGES = "observation.state", "observation.images."


class LeRobotPolicy:
    """State and actions pass through in the checkpoint's own units; the client converts them."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "config.json").is_file():
            raise InputError(
                f"{folder} has no config.json; name a LeRobot checkpoint's pretrained_model folder"
            )
        try:
            config = PreTrainedConfig.from_pretrained(folder)
            config.device = "cuda" if torch.cuda.is_available() else "cpu"
            self._model = get_policy_class(config.type).from_pretrained(folder, config=config)
            device = {"device_processor": {"device": config.device}}
            self._before, self._after = make_pre_post_processors(
                config, str(folder), preprocessor_overrides=device
            )
        except (OSError, ValueError, KeyError, json.JSONDecodeError) as error:
            raise InputError(f"LeRobot cannot load {folder} ({error}); check its version") from None
        if config.n_obs_steps != 1 or _STATE not in config.input_features:
            raise InputError(f"{folder} must act on one observation with a state, as ACT and SmolVLA do")
        self._sizes = {key.removeprefix(_IMAGES): f.shape[1:] for key, f in config.image_features.items()}
        self.cameras = {name: "wrist" not in name for name in self._sizes}
        self.state_size: int = config.input_features[_STATE].shape[0]
        self._steps, self.fingerprint = config.n_action_steps, _digest(folder)

    def prepare(self, instruction: str) -> None:
        instruction_words(instruction)

    @torch.inference_mode()
    def decide(self, observation: Observation) -> ActionChunk:
        state = np.append(observation.state.joints, observation.state.gripper)
        batch = {_STATE: torch.tensor(state, dtype=torch.float32)[None], "task": observation.instruction}
        for name, size in self._sizes.items():
            batch[_IMAGES + name] = (
                torch.tensor(fit_image(observation.images[name], *size)).permute(2, 0, 1)[None] / 255
            )
        actions = self._after(self._model.predict_action_chunk(self._before(batch)))[0, : self._steps]
        # A checkpoint does not record its rate. The period is not sent: the client's file gives it.
        return ActionChunk(
            observation.time,
            observation.commanded,
            actions.cpu().double().numpy(),
            ActionSpace.JOINT_POSITIONS,
            1.0,
        )


def _digest(folder: Path) -> str:
    """Of a checkpoint's configuration and weights."""
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
