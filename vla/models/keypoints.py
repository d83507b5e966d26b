"""A policy for any demonstrated task: convolutions steered by the sentence -> keypoints -> MLP -> a chunk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from vla.models._vision import ConvTower
from vla.models.config import ModelConfig
from vla.models.language import SLOTS, as_slot
from vla.models.layers import full_precision, mlp
from vla.runtime.spec import PolicySpec

WAYPOINTS = 3  # the first keypoints of each view, which hindsight teaches to show where the tool will go
_CONTEXT = 96  # the width of what steers the towers: the sentence and the state
_DESCRIBED, _DESCRIPTION = 4, 24  # keypoints that also say what they see, and in how many numbers
_MAP = 8  # channels in which a view that moves with the tool is passed on whole
_FROM_THE_STATE = 0.3  # the scale of an action that is learnt as an offset from its joint's position


@dataclass(frozen=True)
class Keypoints:
    """K soft maxima over a view's N patches. Places are u, v from -1 at the left and top to 1."""

    logits: Tensor  # (B, K, N)
    guesses: Tensor  # (B, K, N, 2): where each patch would put each keypoint
    grid: Tensor  # (N, 2): the patches' centres
    cell: Tensor  # (2,): a patch's size


@dataclass(frozen=True)
class KeypointPrediction:
    """What a `KeypointPolicy` makes of a batch."""

    chunks: Tensor  # (B, 1, chunk, A), normalised, with the gripper as a logit
    scores: Tensor  # (B, 1)
    done: Tensor  # (B,): a logit
    offsets: Tensor  # (B, WAYPOINTS, 3): from the tool to each; for training
    points: Tensor  # (B, cameras, 2, 4): zeros, since it knows no object and target
    keypoints: dict[str, Keypoints]  # by the name of the picture's input


class KeypointPolicy(nn.Module):
    """A small visuomotor policy that assumes nothing of the task, nor of the sentence's form.

    It has the interface of `VLA`: `read` runs once for each instruction, and `forward` for each decision.
    """

    frozen = None  # it has no pretrained towers
    anchors: Tensor

    def __init__(self, config: ModelConfig, spec: PolicySpec) -> None:
        super().__init__()
        self.config, self.spec = config, spec
        width, states, actions = config.width, len(spec.state.names), len(spec.actions.names)
        self.task = mlp(2 * config.language.embedding, _CONTEXT, _CONTEXT)
        self.body = mlp(3 * states, _CONTEXT, _CONTEXT)
        self.views = nn.ModuleDict()
        for name, camera in spec.cameras.items():
            self.views[f"image_{name}"] = _View(config, *camera.overall, moving=not camera.fixed)
            if camera.focus:
                self.views[f"close_{name}"] = _View(config, camera.focus.side, camera.focus.side, moving=True)
        self.start = nn.Linear(2 * _CONTEXT, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(config.layers))
        self._outputs = [config.chunk * actions, 1, WAYPOINTS * 3]
        self.head = nn.Linear(width, sum(self._outputs))
        self.register_buffer("anchors", _anchors(spec), persistent=False)

    def learned(self) -> dict[str, Tensor]:
        return self.state_dict()

    def read(self, tokens: Tensor, ids: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The sum of the words' embeddings (B, T, E), and a sum weighted by their places, for word order.

        It chooses no word for any slot, so the second result is zeros, (B, 4, T).
        """
        present = (ids >= 0).float()
        places = (present.cumsum(1) - 0.5) / present.sum(1, keepdim=True)
        weights = torch.stack([present, present * (2 * places - 1)], dim=1)
        return {"sentence": as_slot(weights @ tokens).flatten(1)}, 0 * present[:, None].expand(-1, SLOTS, -1)

    def forward(
        self, reading: Mapping[str, Tensor], state: Tensor, seen: Sequence[Tensor]
    ) -> KeypointPrediction:
        """What `read` gave, the normalised state (B, S), and a tensor for each of the spec's `inputs`."""
        inputs, bounded = dict(zip(self.spec.inputs, seen, strict=True)), state.clamp(-3, 3)
        with full_precision(state):
            task = _normalised(self.task(reading["sentence"]))
            body = _normalised(self.body(torch.cat([bounded, (3 * bounded).sin(), (3 * bounded).cos()], -1)))
            hidden, keypoints = self.start(torch.cat([task, body], dim=-1)), {}
        for name, view in self.views.items():
            tool = inputs.get(f"tool_{name.removeprefix('image_')}")
            summary, keypoints[name] = view(inputs[name], task + 0.5 * body, tool)
            hidden = hidden + summary
        with full_precision(state):
            for block in self.blocks:
                hidden = block(hidden, task)
            chunks, done, offsets = self.head(_normalised(hidden)).split(self._outputs, dim=-1)
            scale, shift, anchored = self.anchors[0], self.anchors[1], state @ self.anchors[2:]
            chunks = chunks.unflatten(-1, (self.config.chunk, -1)) * scale + (anchored + shift)[:, None]
        return KeypointPrediction(
            chunks=chunks[:, None],
            scores=0 * done,
            done=done[:, 0],
            offsets=offsets.unflatten(-1, (WAYPOINTS, 3)),
            points=0 * done[..., None, None].expand(-1, len(self.spec.cameras), 2, 4),
            keypoints=keypoints,
        )


class _View(nn.Module):
    """One picture's tower and keypoints.

    One that is `moving` with the tool is small and shows contact: it has one more block, and passes on a map.
    """

    grid: Tensor
    cell: Tensor

    def __init__(self, config: ModelConfig, height: int, width: int, moving: bool) -> None:
        super().__init__()
        assert config.keypoints is not None
        vision = config.vision.model_copy(update={"blocks": config.vision.blocks + moving})
        self._count = config.keypoints
        rows, columns = height // ConvTower.stride, width // ConvTower.stride
        self.tower = ConvTower(vision)
        self.film = _Film(vision.channels * (vision.blocks + 1))
        self._outputs = [self._count, 2 * self._count, _DESCRIPTION, _MAP if moving else 0]
        self.head = nn.Linear(vision.channels, sum(self._outputs))
        summary = 5 * self._count + _DESCRIBED * _DESCRIPTION + rows * columns * self._outputs[-1]
        self.summarise = nn.Linear(summary, config.width)
        cell = 2 / torch.tensor([columns, rows])
        indices = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)
        self.register_buffer("cell", cell, persistent=False)
        self.register_buffer("grid", (indices + 0.5) * cell - 1, persistent=False)

    def forward(self, picture: Tensor, context: Tensor, tool: Tensor | None) -> tuple[Tensor, Keypoints]:
        """Places count from `tool` (B, 2), if that is known: what an action depends on is the difference."""
        features = self.head(self.tower(picture, self.film(context)).flatten(1, 2)).float()
        with full_precision(features):
            logits, offsets, descriptions, whole = features.split(self._outputs, dim=-1)
            logits = 2 * logits.mT
            guesses = self.grid + offsets.unflatten(-1, (-1, 2)).transpose(1, 2) * self.cell
            attention = logits.softmax(-1)
            places = (attention[..., None] * guesses).sum(2)
            places = places if tool is None else places - tool[:, None]
            sharpness = attention.square().sum(-1)
            described = attention[:, WAYPOINTS - 2 :][:, :_DESCRIBED] @ descriptions
            parts = 4 * places, (12 * places).tanh(), 2 * sharpness, described, 0.5 * whole
            summary = self.summarise(torch.cat([part.flatten(1) for part in parts], dim=-1))
        return summary, Keypoints(logits, guesses, self.grid, self.cell)


class _Film(nn.Module):
    """Feature-wise linear modulation (Perez and others, 2018): a scale and a shift, each (B, C)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head = nn.Linear(_CONTEXT, 2 * channels)
        nn.init.zeros_(self.head.weight)

    def forward(self, context: Tensor) -> tuple[Tensor, Tensor]:
        scale, shift = (0.3 * self.head(context)).chunk(2, dim=-1)
        return 1 + scale, shift


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.film, self.mlp = _Film(width), mlp(width, width, width)

    def forward(self, hidden: Tensor, task: Tensor) -> Tensor:
        scale, shift = self.film(task)
        return hidden + self.mlp(_normalised(hidden) * scale + shift)


def _normalised(features: Tensor) -> Tensor:
    return functional.layer_norm(features, features.shape[-1:])


def _anchors(spec: PolicySpec) -> Tensor:
    """Rows (2 + S, A): a scale for the network's output, a shift, and the matrix that adds the state.

    An action that is a goal for a number of the state, by its name and its range, starts from that number.
    So an untrained policy holds still, and a trained one need not learn to copy.
    """
    anchors = torch.zeros(2 + len(spec.state.names), len(spec.actions.names))
    anchors[0] = 1
    known = {name.rpartition("state.")[2]: index for index, name in enumerate(spec.state.names)}
    for column, name in enumerate(spec.actions.names[:-1]):
        if (row := known.get(name.removeprefix("action."))) is not None:
            low, high = spec.state.q01[row], spec.state.q99[row]
            span = spec.actions.q99[column] - spec.actions.q01[column]
            gain, shift = (high - low) / span, (high + low - 2 * spec.actions.q01[column]) / span - 1
            if abs(gain - 1) < 0.5 and abs(shift) < 0.5:
                anchors[[0, 1, 2 + row], column] = torch.tensor([_FROM_THE_STATE, shift, gain])
    return anchors
