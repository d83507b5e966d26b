"""The two graphs of a bundle, as torch modules from named tensors to named tensors."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from vla.models._vla import VLA
from vla.runtime._devices import Arrays


class TorchGraph(nn.Module):
    def __init__(self, model: VLA) -> None:
        super().__init__()
        self.model = model
        self.eval()

    @torch.inference_mode()
    def run(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        """Run in eager torch, as if this were its ONNX session."""
        outputs = self({name: torch.from_numpy(value) for name, value in inputs.items()})
        return {name: value.numpy() for name, value in outputs.items()}


class LanguageGraph(TorchGraph):
    """All the work that depends on the instruction alone."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        reading, attention = self.model.read(inputs["tokens"], inputs["ids"])
        return {**reading, "attention": attention}


class DecisionGraph(TorchGraph):
    """One decision, with the gripper and "done" as probabilities."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        reading = dict(inputs)
        state = reading.pop("state")
        images = [reading.pop(f"image_{name}") for name in self.model.spec.cameras]
        prediction = self.model(reading, state, images)
        return {
            "chunks": torch.cat([prediction.chunks[..., :-1], prediction.chunks[..., -1:].sigmoid()], dim=-1),
            "scores": prediction.scores,
            "done": prediction.done.sigmoid(),
            "points": prediction.points,
        }
