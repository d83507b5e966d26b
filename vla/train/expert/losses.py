"""What each of the expert's networks is asked to get right."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from vla.data.reader import Dataset
from vla.data.schema import decode_image, image_key
from vla.models.expert import MotionNetwork, SightNetwork
from vla.runtime.expert.patch import ANGLES, CELLS
from vla.train.config import Optimisation
from vla.train.expert.rehearsal import Examples, rehearse

PICTURES = image_key("patch"), image_key("prompt"), "labels.masks"
NUMBERS = "observation.facts", "labels.bounds", "labels.grasps"

_EPISODES_FOR_EACH_STEP, _MOTION_BATCH = 2, 12  # rehearsed; and times the configured batch


class SightLosses:
    """The sight network's losses.

    Called with a step's number. Patches are mirrored, recoloured, blurred and given noise.
    """

    def __init__(self, network: SightNetwork, datasets: Sequence[Dataset], config: Optimisation) -> None:
        keys = (*PICTURES, *NUMBERS)
        episodes = [dataset.read(entry, keys) for dataset in datasets for entry in dataset.episodes]
        self._columns = [np.concatenate([episode[key] for episode in episodes]) for key in keys]
        self._network, self._config = network, config

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng, device = np.random.default_rng([self._config.seed, step]), self._network.spread.weight.device
        rows = [
            self._varied(row, rng)
            for row in rng.integers(len(self._columns[0]), size=self._config.batch_size)
        ]
        patch, masks, facts, bounds, grasps = (
            torch.from_numpy(np.stack(each)).to(device) for each in zip(*rows, strict=True)
        )
        seen = self._network(patch, facts)
        there, errors = bounds[:, 8], (seen.bounds[:, :7] - bounds[:, :7]).abs()
        aside, spread = errors[:, :2].mean(1), seen.bounds[:, 9]
        return {
            "masks": 4 * cross_entropy(seen.masks, masks.permute(0, 3, 1, 2) / 255),
            "place": 25 * (there * aside).mean(),
            "size": 15 * (there * errors[:, 2:].mean(1)).mean(),
            "flags": cross_entropy(seen.bounds[:, 7:9], bounds[:, 7:9]),
            "error": 0.1 * (there * (aside.detach() / spread.exp() + spread)).mean(),  # a Laplace likelihood
            **_grasp_losses(seen.grasps, grasps, there * (1 - bounds[:, 7]), rng),
        }

    def _varied(self, row: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        image, prompt, masks = (decode_image(column[row]) for column in self._columns[:3])
        facts, bounds, grasps = (column[row] for column in self._columns[3:])
        pixels = image[..., rng.permutation(3)].astype(np.float32)
        pixels = pixels.mean(2, keepdims=True) + rng.uniform(0.5, 1.2) * (
            pixels - pixels.mean(2, keepdims=True)
        )
        pixels *= rng.uniform(0.7, 1.35) * rng.uniform(0.9, 1.1, 3).astype(np.float32)
        if rng.random() < 0.2:
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.0))
        if rng.random() < 0.4:
            pixels += rng.uniform(0, 6) * rng.standard_normal(pixels.shape, np.float32)
        patch = np.dstack([pixels.clip(0, 255).astype(np.uint8), prompt[..., 0]])
        grasps = grasps.reshape(-1, 5)
        if rng.random() < 0.5:
            patch, masks = patch[::-1], masks[::-1]
            bounds = bounds * np.array([1, -1, 1, 1, 1, -1, 1, 1, 1], np.float32)
            grasps = grasps * np.array([1, -1, -1, 1, 1], np.float32) + np.array(
                [0, 0, np.pi, 0, 0], np.float32
            )
        return patch, masks, facts, bounds, grasps


def _grasp_losses(
    proposed: Tensor, wanted: Tensor, counts: Tensor, rng: np.random.Generator
) -> dict[str, Tensor]:
    """Each good grasp makes its own cell and angle likelier, and is regressed from one near it."""
    position = torch.cat([(wanted[..., :2] + 0.5) * CELLS, wanted[..., 2:3] * ANGLES / torch.pi], dim=-1)

    def flat(position: Tensor) -> Tensor:
        column, row = position[..., :2].clamp(0, CELLS - 1).long().unbind(-1)
        return (row * CELLS + column) * ANGLES + position[..., 2].floor().long() % ANGLES

    def mean(values: Tensor) -> Tensor:
        return (values.mean(1) * counts).mean()

    proposed, jitter = proposed.flatten(1, 3), wanted.new_tensor(rng.uniform(-0.7, 0.7, position.shape))
    errors = proposed.gather(1, flat(position + jitter)[..., None].expand(-1, -1, 5)) - wanted
    turn = (errors[..., 2] + torch.pi / 2) % torch.pi - torch.pi / 2
    return {
        "choice": 0.4 * mean(-proposed[..., 5].log_softmax(1).gather(1, flat(position))),
        "grasp": mean(10 * errors[..., :2].abs().sum(-1) + turn.abs() + 8 * errors[..., 3:].abs().sum(-1)),
    }


class MotionLosses:
    """The motion network's losses.

    Called with a step's number. It rehearses at the first call, so a finished stage costs nothing.
    """

    def __init__(self, network: MotionNetwork, config: Optimisation, steps: int) -> None:
        self._network, self._config, self._episodes = network, config, _EPISODES_FOR_EACH_STEP * steps
        self._examples: Examples | None = None

    def __call__(self, step: int) -> dict[str, Tensor]:
        config, device = self._config, self._network.head.weight.device
        self._examples = self._examples or rehearse(self._episodes, np.random.default_rng(config.seed))
        size, rng = _MOTION_BATCH * config.batch_size, np.random.default_rng([config.seed, step])
        rows = rng.integers(len(self._examples.done), size=size)
        features, directions, turn, steps, closed, done = (
            torch.from_numpy(each[rows]).to(device) for each in self._examples
        )
        chunk, says_done = self._network(features)
        made = torch.cat(
            [chunk[..., :3] @ directions, chunk[..., 3:4], chunk[..., 4:5] * turn[:, None, None]], -1
        )
        soon = 0.6 ** torch.arange(chunk.shape[1], device=device)  # the first steps are the ones executed
        return {
            "steps": 4 * (soon * (made - steps).abs().sum(-1)).mean(),
            "gripper": 3 * (soon * cross_entropy(chunk[..., 5], closed, reduction="none")).mean(),
            "done": cross_entropy(says_done, done),
        }
