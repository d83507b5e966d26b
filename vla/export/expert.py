"""Export the action expert, if ONNX Runtime gives what torch gives."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vla.export.graphs import TorchGraph, blotches, faithful_onnx
from vla.models.expert import MotionNetwork, SightNetwork
from vla.runtime.expert.bundle import save_expert
from vla.runtime.expert.patch import FACTS, SIZE
from vla.runtime.expert.situation import FEATURES
from vla.train.expert.training import load_expert_run


class SightGraph(TorchGraph[SightNetwork]):
    """The sight network, with probabilities in place of logits and an error in place of its logarithm."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        bounds, grasps, _ = self.model(inputs["patch"], inputs["facts"])
        grasps = grasps.flatten(1, 3)
        return {
            "bounds": torch.cat([bounds[:, :7], bounds[:, 7:9].sigmoid(), bounds[:, 9:].exp()], dim=1),
            "grasps": torch.cat([grasps[..., :5], grasps[..., 5:].log_softmax(1)], dim=-1),
        }


class MotionGraph(TorchGraph[MotionNetwork]):
    """The motion network, with "closed" and "done" as probabilities."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        chunk, done = self.model(inputs["features"])
        return {
            "chunk": torch.cat([chunk[..., :5], chunk[..., 5:].sigmoid()], dim=-1),
            "done": done.sigmoid(),
        }


def export_expert(run: Path, folder: Path, *, overwrite: bool = False, unfinished: bool = False) -> float:
    """Says the largest difference from torch."""
    (sight, motion), rng = load_expert_run(run, unfinished), np.random.default_rng(0)
    patch = {"patch": blotches(SIZE, SIZE, 4), "facts": rng.random((1, FACTS), np.float32)}
    first, gap = faithful_onnx(SightGraph(sight), patch)
    second, other_gap = faithful_onnx(
        MotionGraph(motion), {"features": rng.random((1, FEATURES), np.float32)}
    )
    save_expert(folder, first, second, overwrite)
    return max(gap, other_gap)
