"""The two graphs of a bundle, as torch modules with plain tensors in and out."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from vla.models._vla import VLA
from vla.runtime._devices import Graph

LANGUAGE_OUTPUTS = ("slots", "attention")
POLICY_OUTPUTS = ("chunks", "scores", "done", "points")


class DecisionGraph(nn.Module):
    """One decision, with the gripper and "done" as probabilities."""

    def __init__(self, model: VLA) -> None:
        super().__init__()
        self.model = model

    def forward(self, slots: Tensor, state: Tensor, *images: Tensor) -> tuple[Tensor, ...]:
        prediction = self.model(slots, state, images)
        chunks = torch.cat([prediction.chunks[..., :-1], prediction.chunks[..., -1:].sigmoid()], dim=-1)
        return chunks, prediction.scores, prediction.done.sigmoid(), prediction.points


def eager_graph(module: nn.Module) -> Graph:
    """Run a module in eager torch, as if it were its ONNX session."""

    @torch.inference_mode()
    def run(inputs: Mapping[str, np.ndarray]) -> Sequence[np.ndarray]:
        return [output.numpy() for output in module(*map(torch.from_numpy, inputs.values()))]

    return run
