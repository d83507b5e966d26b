"""Inputs with the outputs that they should give, to check an export and then each device."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vla.runtime.devices import Arrays, Graph
from vla.runtime.spec import PolicySpec
from vla.runtime.types import ActionSpace

_WORDS = ("tokens", "ids")  # the language graph's inputs; the others are the policy's
_OUTPUTS = ("chunks", "done", "points")


@dataclass(frozen=True)
class Parity:
    """The largest difference from torch in any step of any chunk, and in any probability."""

    millimetres: float
    degrees: float
    probability: float

    def within(self, bounds: "Parity") -> bool:
        return all(
            gap <= bound for gap, bound in zip(vars(self).values(), vars(bounds).values(), strict=True)
        )

    def __str__(self) -> str:
        return (
            f"{self.millimetres:.2g} mm, {self.degrees:.2g} degrees and {self.probability:.2g} in probability"
        )


BOUNDS = {"fp32": Parity(0.05, 0.05, 0.01), "fp16": Parity(1.0, 0.5, 0.05), "int8": Parity(5.0, 3.0, 0.25)}


def policy_inputs(language: Graph, inputs: Arrays) -> Arrays:
    both = language({name: value for name, value in inputs.items() if name in _WORDS}) | inputs
    return {name: value for name, value in both.items() if name not in (*_WORDS, "attention")}


def record_references(language: Graph, policy: Graph, probes: Sequence[Arrays]) -> bytes:
    rows = [inputs | _outputs(language, policy, inputs) for inputs in probes]
    file = io.BytesIO()
    arrays: dict[str, Any] = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def read_references(data: bytes) -> list[tuple[Arrays, Arrays]]:
    """Each probe's inputs and outputs."""
    stored = dict(np.load(io.BytesIO(data), allow_pickle=False))
    return [
        (
            {name: rows[index] for name, rows in stored.items() if name not in _OUTPUTS},
            {name: stored[name][index] for name in _OUTPUTS},
        )
        for index in range(len(stored["tokens"]))
    ]


def measure_parity(spec: PolicySpec, language: Graph, policy: Graph, references: bytes) -> Parity:
    motion, chances = [], []
    for inputs, expected in read_references(references):
        got = _outputs(language, policy, inputs)
        gap = np.abs(spec.actions.undo(got["chunks"]) - spec.actions.undo(expected["chunks"]))
        found = np.abs(got["points"] - expected["points"])[..., 2]
        motion.append(gap[..., :-1].max(axis=(0, 1, 2)))
        chances += [gap[..., -1].max(), np.abs(got["done"] - expected["done"]).max(), found.max()]
    worst, lengths = np.max(motion, axis=0), 3 if spec.action_space is ActionSpace.TOOL_STEPS else 0
    metres, radians = worst[:lengths].max(initial=0), worst[lengths:].max()
    return Parity(float(1e3 * metres), float(np.degrees(radians)), float(np.max(chances)))


def _outputs(language: Graph, policy: Graph, inputs: Arrays) -> Arrays:
    outputs = policy(policy_inputs(language, inputs))
    return {name: outputs[name] for name in _OUTPUTS}
