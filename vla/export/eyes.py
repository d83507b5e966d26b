"""Export the agent's eyes, if ONNX Runtime gives what torch gives."""

from pathlib import Path

from torch import Tensor

from vla.export.graphs import TorchGraph, blotches, faithful_onnx
from vla.models.eyes import EyesNetwork
from vla.perception.eyes_bundle import save_eyes
from vla.train.eyes import load_eyes_run


class _Graph(TorchGraph[EyesNetwork]):
    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        points, supports = self.model.find(inputs["image"])
        return {"points": points, "supports": supports}


def export_eyes(run: Path, folder: Path, *, overwrite: bool = False, unfinished: bool = False) -> float:
    """Says the largest difference from torch."""
    module = _Graph(load_eyes_run(run, unfinished))
    size = module.model.spec.size
    graph, gap = faithful_onnx(module, {"image": blotches(size.height, size.width)})
    save_eyes(folder, module.model.spec, graph, overwrite)
    return gap
