"""Graphs as torch modules from named tensors to named tensors, and a policy's two."""

import logging
import math
import warnings
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import cv2
import numpy as np
import torch
from onnxscript import opset18
from torch import Tensor, nn

from vla.models.policies import PolicyModel
from vla.models.vla import VLA
from vla.runtime.devices import Arrays, onnx_graph
from vla_safety.errors import InputError

_OPSET = 18
_TOLERANCE = 2e-3

Model = TypeVar("Model", bound=nn.Module, covariant=True)


class TorchGraph(nn.Module, Generic[Model]):
    """A model with the inputs and outputs that its ONNX graph is to have."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.eval()

    @torch.inference_mode()
    def run(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        """Run in eager torch, as if this were its ONNX session."""
        outputs = self({name: torch.tensor(value) for name, value in inputs.items()})
        return {name: value.numpy() for name, value in outputs.items()}


class LanguageGraph(TorchGraph[PolicyModel]):
    """All the work that depends on the instruction alone."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        reading, attention = self.model.read(inputs["tokens"], inputs["ids"])
        asked = self.model.ask(reading["slots"]) if isinstance(self.model, VLA) else {}
        return {**reading, **asked, "attention": attention}


class DecisionGraph(TorchGraph[PolicyModel]):
    """One decision, with the gripper and "done" as probabilities."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        reading = dict(inputs)
        state = reading.pop("state")
        images = [reading.pop(name) for name in self.model.spec.inputs]
        prediction = self.model(reading, state, images)
        return {
            "chunks": torch.cat([prediction.chunks[..., :-1], prediction.chunks[..., -1:].sigmoid()], dim=-1),
            "scores": prediction.scores,
            "done": prediction.done.sigmoid(),
            "points": prediction.points,
        }


def _gelu(self: Any, approximate: str = "none") -> Any:
    """In the order of operations that ONNX Runtime fuses into one. The exporter's own stays five."""
    op: Any = opset18
    half, one = (op.Constant(value_float=value) for value in (0.5, 1.0))
    if approximate == "tanh":
        cubed = op.Mul(op.Pow(self, op.Constant(value_float=3.0)), op.Constant(value_float=0.044715))
        curve = op.Tanh(op.Mul(op.Add(self, cubed), op.Constant(value_float=math.sqrt(2 / math.pi))))
    else:
        curve = op.Erf(op.Div(self, op.Constant(value_float=math.sqrt(2))))
    return op.Mul(op.Mul(self, op.Add(curve, one)), half)


def to_onnx(module: TorchGraph[nn.Module], inputs: Arrays) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            (),
            kwargs={"inputs": {name: torch.from_numpy(value) for name, value in inputs.items()}},
            input_names=list(inputs),
            output_names=list(module.run(inputs)),
            opset_version=_OPSET,
            custom_translation_table={torch.ops.aten.gelu.default: _gelu},
            verbose=False,
        )
    assert program is not None
    proto: Any = program.model_proto
    # The exporter notes each node's stack trace, with this machine's paths in it.
    graph = proto.graph
    for item in (
        proto,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        item.ClearField("metadata_props")
    return bytes(proto.SerializeToString())


def faithful_onnx(module: TorchGraph[nn.Module], inputs: Arrays) -> tuple[bytes, float]:
    """The graph and its largest difference from torch on `inputs`. Raises `InputError` if that is large."""
    got = onnx_graph(graph := to_onnx(module, inputs))(inputs)
    gap = max(float(np.abs(got[name] - value).max()) for name, value in module.run(inputs).items())
    if not gap < _TOLERANCE:
        raise InputError(f"ONNX and torch disagree by {gap:.2g}, so nothing was written; train again")
    return graph, gap


def blotches(height: int, width: int, channels: int = 3) -> np.ndarray:
    """A batch of one made-up picture."""
    coarse = np.random.default_rng(0).integers(0, 256, (12, 12, channels), np.uint8)
    return np.asarray(cv2.resize(coarse, (width, height)))[None]
