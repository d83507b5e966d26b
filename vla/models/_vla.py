"""The policy: vision towers -> projector -> transformer over vision, language and state -> a chunk."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vla.models._config import ModelConfig
from vla.models._language import LanguageEncoder
from vla.models._layers import Transformer, full_precision, mlp
from vla.models._pointer import KEY_WIDTH, Patches, Pointer
from vla.models._vision import ConvTower
from vla.runtime._spec import PolicySpec

_ROLES = 2  # object and target
_QUERIES = _ROLES + 1  # and one that is free to look at whatever helps


@dataclass
class Prediction:
    chunks: Tensor  # (B, alternatives, chunk, A), normalised, with the gripper as a logit
    scores: Tensor  # (B, alternatives): logits for which chunk is best
    done: Tensor  # (B,): a logit
    offsets: Tensor  # (B, 2, 3): from the tool to the object and to the target; for training
    points: Tensor  # (B, cameras, 2, 4): see `Pointer`
    queries: Tensor  # (B, 2, 1 + KEY_WIDTH)
    patches: list[Patches]


class VLA(nn.Module):
    """`language` runs once for each instruction, and `forward` once for each decision."""

    def __init__(self, config: ModelConfig, spec: PolicySpec) -> None:
        super().__init__()
        self.config, self.spec = config, spec
        width, embedding = config.width, config.language.embedding
        self.language = LanguageEncoder(config.language)
        towers = [ConvTower(config.vision) for _ in spec.cameras]
        self.towers = nn.ModuleList(towers)
        self.pointers = nn.ModuleList(
            Pointer(tower.channels, camera.height // tower.stride, camera.width // tower.stride, width)
            for tower, camera in zip(towers, spec.cameras.values(), strict=True)
        )
        self.attribute_query = mlp(embedding, 2 * width, 1 + KEY_WIDTH)
        self.noun_query = mlp(embedding, 2 * width, _ROLES * (1 + KEY_WIDTH))
        self.free_query = nn.Parameter(0.1 * torch.randn(1, 1, 1 + KEY_WIDTH))
        self.language_token = nn.Linear(1 + KEY_WIDTH, width)
        self.state_token = mlp(len(spec.state.names), width, width)
        count = len(towers) * _QUERIES + _ROLES + 1 + config.alternatives
        self.positions = nn.Parameter(0.3 * torch.randn(1, count, width))
        self.transformer = Transformer(width, config.layers)
        self._outputs = [config.chunk * len(spec.actions.names), 1, 1, _ROLES * 3]
        self.decode = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU())
        self.head = nn.Linear(2 * width, sum(self._outputs))

    def queries(self, slots: Tensor) -> Tensor:
        """Slots (B, 4, E) -> what to look for as the object and as the target, (B, 2, 1 + KEY_WIDTH).

        Attribute and noun add up, so a pair that was never seen together still means something.
        """
        with full_precision(slots):
            nouns = self.noun_query(slots[:, 1::2]).unflatten(-1, (_ROLES, -1))
            in_role = torch.stack([nouns[:, role, role] for role in range(_ROLES)], dim=1)
            return self.attribute_query(slots[:, ::2]) + in_role

    def forward(self, slots: Tensor, state: Tensor, images: Sequence[Tensor]) -> Prediction:
        """Slots (B, 4, E), normalised state (B, S), and RGB uint8 (B, H, W, 3) for each camera."""
        queries = self.queries(slots)
        looks = torch.cat([queries, self.free_query.expand(len(state), -1, -1)], dim=1)
        patches, tokens, points = [], [], []
        for tower, pointer, image in zip(self.towers, self.pointers, images, strict=True):
            assert isinstance(pointer, Pointer)
            patches.append(pointer.patches(tower(image)))
            token, point = pointer(patches[-1], looks)
            tokens.append(token)
            points.append(point[:, :_ROLES])

        with full_precision(state):
            body = self.state_token(state.clamp(-3, 3))[:, None]
            words = self.language_token(queries.detach().tanh())
        # Each action query starts from the state, and decodes a whole chunk in this one pass.
        tokens += [words, body.expand(-1, 1 + self.config.alternatives, -1)]
        hidden = self.transformer(torch.cat(tokens, dim=1) + self.positions)
        with full_precision(state):
            decoded = self.head(self.decode(hidden[:, -self.config.alternatives :]))
        chunks, scores, done, offsets = decoded.split(self._outputs, dim=-1)
        return Prediction(
            chunks=chunks.unflatten(-1, (self.config.chunk, -1)),
            scores=scores[..., 0],
            done=done[:, 0, 0],
            offsets=offsets[:, 0].unflatten(-1, (_ROLES, 3)),
            points=torch.stack(points, dim=1),
            queries=queries,
            patches=patches,
        )
