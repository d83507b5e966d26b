"""Export the agent's eyes, if ONNX Runtime gives what torch gives."""

from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from vla.export.graphs import TorchGraph, to_onnx
from vla.models.eyes import Eyes
from vla.perception.eyes_bundle import save_eyes
from vla.runtime.devices import onnx_graph
from vla.train.eyes import load_eyes_run
from vla_safety.errors import InputError

_TOLERANCE = 2e-3


class _Graph(TorchGraph[Eyes]):
    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        points, supports = self.model.find(inputs["image"])
        return {"points": points, "supports": supports}


def export_eyes(run: Path, folder: Path, *, overwrite: bool = False, unfinished: bool = False) -> float:
    """Says the largest difference from torch."""
    module = _Graph(load_eyes_run(run, unfinished))
    size, blotches = module.model.spec.size, np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    inputs = {"image": np.asarray(cv2.resize(blotches, (size.width, size.height)))[None]}
    graph = to_onnx(module, inputs)
    got = onnx_graph(graph)(inputs)
    gap = max(float(np.abs(got[name] - value).max()) for name, value in module.run(inputs).items())
    if not gap < _TOLERANCE:
        raise InputError(f"ONNX and torch disagree by {gap:.2g}, so nothing was written; train again")
    save_eyes(folder, module.model.spec, graph, overwrite)
    return gap
