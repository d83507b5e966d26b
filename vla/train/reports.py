"""What a policy's training says of itself as it goes: its loss, its held-out error and the time left."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import torch
from torch import Tensor

from vla.data.held_out import Episode, Errors, moments, stride_for
from vla.models.policies import PolicyModel
from vla.runtime.devices import Arrays
from vla.runtime.network import Network
from vla.runtime.vocabulary import Vocabulary

_REPORTS = 20  # in a run, at most
_FRAMES, _FRAMES_WITH_TOWERS = 160, 48  # that each scores


@dataclass(frozen=True)
class TrainingReport:
    """The state of training at one step."""

    step: int
    steps: int
    loss: float
    held_out: Errors | None  # unless no episode could be spared
    seconds_left: float

    def __str__(self) -> str:
        held_out = f", held-out error {self.held_out}" if self.held_out else ""
        left = f", {timedelta(seconds=round(self.seconds_left))} left" if self.step < self.steps else ""
        return f"step {self.step} of {self.steps}: loss {self.loss:.3f}{held_out}{left}"


class Reporter:
    """A trainer's `Check` that scores the same held-out frames now and then, and tells of it."""

    def __init__(
        self,
        model: PolicyModel,
        vocabulary: Vocabulary,
        held_out: Sequence[Episode],
        steps: int,
        tell: Callable[[TrainingReport], None],
    ) -> None:
        self._model, self._steps, self._tell = model, steps, tell
        self._network = Network(model.spec, vocabulary, self._read, self._decide)
        stride = stride_for(held_out, _FRAMES_WITH_TOWERS if model.frozen else _FRAMES)
        self._moments = [
            m for each in held_out for m in moments(each, model.spec, model.config.chunk, stride)
        ]
        self._due = 0

    def __call__(self, step: int, loss: float, seconds_left: float) -> dict[str, float]:
        if step < min(self._due, self._steps):
            return {}
        self._due, errors = step + self._steps // _REPORTS, Errors(self._model.spec)
        for moment in self._moments:
            errors.add(moment, moment.predict(self._network))
        self._tell(TrainingReport(step, self._steps, loss, errors if errors.frames else None, seconds_left))
        return {"held_out/error": errors.error} if errors.frames else {}

    @torch.no_grad()
    def _read(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        reading, attention = self._model.read(*(self._tensor(inputs[name]) for name in ("tokens", "ids")))
        return _arrays(**reading, attention=attention)

    @torch.no_grad()
    def _decide(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        reading = {name: self._tensor(value) for name, value in inputs.items()}
        state, images = reading.pop("state"), [reading.pop(name) for name in self._model.spec.inputs]
        prediction = self._model(reading, state, images)
        prediction.chunks[..., -1].sigmoid_()
        return _arrays(chunks=prediction.chunks, scores=prediction.scores)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self._model.head.weight.device)


def _arrays(**tensors: Tensor) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
