"""Export a run, and check that ONNX Runtime gives what torch gives."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors.torch import save
from torch import nn

from vla.export._graphs import LANGUAGE_OUTPUTS, POLICY_OUTPUTS, DecisionGraph, eager_graph
from vla.runtime._bundle import LANGUAGE_GRAPH, POLICY_GRAPH, WEIGHTS, check_replaceable, save_bundle
from vla.runtime._spec import PolicySpec
from vla.runtime._vocabulary import MAX_TOKENS, Vocabulary
from vla.runtime.policy import Graph, onnx_graph
from vla.runtime.types import ActionSpace
from vla.train._run import load_run
from vla_safety.errors import InputError

_OPSET = 18
_SENTENCES = (
    "put the red block in the blue bowl",
    "the green plate needs the orange ball",
    "stack the yellow cube on the purple one",
    "make me a coffee",
)


@dataclass(frozen=True)
class Parity:
    """The largest difference between ONNX Runtime and torch."""

    millimetres: float
    degrees: float
    probability: float

    @property
    def holds(self) -> bool:
        return self.millimetres < 0.05 and self.degrees < 0.05 and self.probability < 0.01


def export(run: Path, folder: Path) -> Parity:
    """Write the bundle only if parity holds."""
    check_replaceable(folder)
    model, vocabulary = load_run(run)
    decision, spec = DecisionGraph(model).eval(), model.spec
    eager = eager_graph(model.language), eager_graph(decision)
    probes = list(_probes(spec, vocabulary))
    tokens, rest = probes[0]
    files = {
        LANGUAGE_GRAPH: _to_onnx(model.language, tokens, LANGUAGE_OUTPUTS),
        POLICY_GRAPH: _to_onnx(decision, {"slots": eager[0](tokens)[0], **rest}, POLICY_OUTPUTS),
        WEIGHTS: save(model.state_dict()),
        **vocabulary.files,
    }
    exported = onnx_graph(files[LANGUAGE_GRAPH]), onnx_graph(files[POLICY_GRAPH])
    parity = _compare(spec, eager, exported, probes)
    if not parity.holds:
        raise InputError(
            f"ONNX and torch disagree ({parity}), so nothing was written; reinstall the train extra"
        )
    save_bundle(folder, spec, model.config.model_dump(mode="json"), files)
    return parity


Probe = tuple[dict[str, np.ndarray], dict[str, np.ndarray]]  # the language's inputs, and the others


def _probes(spec: PolicySpec, vocabulary: Vocabulary) -> Iterator[Probe]:
    rng = np.random.default_rng(0)
    for sentence in _SENTENCES * 4:
        state = rng.uniform(-1, 1, (1, len(spec.state.names))).astype(np.float32)
        inputs: dict[str, np.ndarray] = {"state": state}
        for name, camera in spec.cameras.items():
            blotches = rng.integers(0, 256, (12, 12, 3), np.uint8)
            inputs[f"image_{name}"] = cv2.resize(blotches, (camera.width, camera.height))[None]
        yield {"tokens": vocabulary.encode([sentence.split()], MAX_TOKENS).vectors}, inputs


def _compare(
    spec: PolicySpec, a: tuple[Graph, Graph], b: tuple[Graph, Graph], probes: Sequence[Probe]
) -> Parity:
    motion, chances = [], []
    for tokens, rest in probes:
        first, second = (policy({"slots": language(tokens)[0], **rest}) for language, policy in (a, b))
        gap = np.abs(spec.actions.undo(first[0]) - spec.actions.undo(second[0]))
        motion.append(gap[..., :-1].max(axis=(0, 1, 2)))
        chances += [
            gap[..., -1].max(),
            abs(first[2] - second[2]).max(),
            abs(first[3] - second[3])[..., 2].max(),
        ]
    worst, lengths = np.max(motion, axis=0), 3 if spec.action_space is ActionSpace.TOOL_STEPS else 0
    return Parity(
        float(1e3 * worst[:lengths].max(initial=0)),
        float(np.degrees(worst[lengths:].max())),
        float(np.max(chances)),
    )


def _to_onnx(module: nn.Module, inputs: Mapping[str, np.ndarray], outputs: Sequence[str]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, inputs.values())),
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=_OPSET,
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
