"""The policy: vision towers -> projector -> transformer over vision, language and state -> a chunk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vla.models._llama import Llama
from vla.models._towers import FusedTowers
from vla.models._vision import ConvTower
from vla.models.action_tokens import BINS, from_tokens
from vla.models.config import FUSED_STRIDE, ModelConfig
from vla.models.language import LanguageEncoder
from vla.models.layers import Transformer, full_precision, mlp
from vla.models.pointer import KEY_WIDTH, Patches, Pointer
from vla.runtime.spec import PolicySpec

PROMPT = "memory", "present"  # what a language model keeps of an instruction
_ROLES = 2  # object and target
_CERTAIN = 10.0  # a logit


@dataclass
class Prediction:
    """What a `VLA` makes of a batch."""

    chunks: Tensor  # (B, alternatives, chunk, A), normalised, with the gripper as a logit
    logits: Tensor | None  # (B, chunk, A, 256), if the chunk came from action tokens
    scores: Tensor  # (B, alternatives): logits for which chunk is best
    done: Tensor  # (B,): a logit
    offsets: Tensor  # (B, 2, 3): from the tool to the object and to the target; for training
    points: Tensor  # (B, cameras, 2, 4): see `Pointer`
    queries: Tensor  # (B, 2, 1 + KEY_WIDTH)
    patches: list[Patches]


class VLA(nn.Module):
    """The policy's network. `read` runs once for each instruction, and `forward` once for each decision."""

    def __init__(self, config: ModelConfig, spec: PolicySpec) -> None:
        super().__init__()
        self.config, self.spec = config, spec
        inner, embedding, vision = config.width, config.language.embedding, config.vision
        self.language = LanguageEncoder(config.language)
        self.transformer = (
            Llama(config.language.pretrained, config.layers, config.lora_rank)
            if config.lora_rank
            else Transformer(inner, config.layers)
        )
        width = self.transformer.width if isinstance(self.transformer, Llama) else inner

        # Each camera trains a tower of its own or, on the pretrained ones, a projector of its own.
        self.frozen = FusedTowers(config.towers) if config.towers else None
        fused, stride = (self.frozen.channels, FUSED_STRIDE) if self.frozen else (0, ConvTower.stride)
        projector = fused, vision.projector or 4 * fused, vision.channels, vision.channels
        self.towers = nn.ModuleList(mlp(*projector) if fused else ConvTower(vision) for _ in spec.cameras)
        self.pointers = nn.ModuleList(
            Pointer(vision.channels, camera.height // stride, camera.width // stride, inner, width)
            for camera in spec.cameras.values()
        )
        self.attribute_query = mlp(embedding, 2 * inner, 1 + KEY_WIDTH)
        self.noun_query = mlp(embedding, 2 * inner, _ROLES * (1 + KEY_WIDTH))
        self.free_query = nn.Parameter(0.1 * torch.randn(1, config.looks, 1 + KEY_WIDTH))
        self.language_token = nn.Linear(1 + KEY_WIDTH, width)
        self.state_token = mlp(len(spec.state.names), inner, width)

        values = config.chunk * len(spec.actions.names)
        self._slots = config.alternatives + (values if config.head == "tokens" else 0)
        self.tokens_per_camera = _ROLES + config.looks
        count = len(spec.cameras) * self.tokens_per_camera + _ROLES + 1 + self._slots
        self.positions = nn.Parameter(0.3 * torch.randn(1, count, width))
        self._outputs = [values, 1, 1, _ROLES * 3]
        self.decode = nn.Sequential(nn.Linear(width, 2 * inner), nn.GELU())
        self.head = nn.Linear(2 * inner, sum(self._outputs))
        self.token_head = nn.Linear(width, BINS, bias=False) if config.head == "tokens" else None
        if self.token_head and isinstance(self.transformer, Llama):
            self.token_head.weight.data.copy_(self.transformer.last_words)

    def learned(self) -> dict[str, Tensor]:
        """The state without the pretrained weights, which load by their names."""
        return {
            name: tensor
            for name, tensor in self.state_dict().items()
            if "lora_" in name or not name.startswith(("frozen.", "transformer.model."))
        }

    def read(self, tokens: Tensor, ids: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Word pieces as embeddings (B, T, E) and ids (B, T) -> what `forward` needs of them.

        The second result is each slot's attention to the pieces, (B, 4, T).
        """
        slots, attention = self.language(tokens)
        prompt = self.transformer.read(ids) if isinstance(self.transformer, Llama) else {}
        return {"slots": slots, **prompt}, attention

    def queries(self, slots: Tensor) -> Tensor:
        """Slots (B, 4, E) -> what to look for as the object and as the target, (B, 2, 1 + KEY_WIDTH).

        Attribute and noun add up, so a pair that was never seen together still means something.
        """
        with full_precision(slots):
            nouns = self.noun_query(slots[:, 1::2]).unflatten(-1, (_ROLES, -1))
            in_role = torch.stack([nouns[:, role, role] for role in range(_ROLES)], dim=1)
            return self.attribute_query(slots[:, ::2]) + in_role

    def ask(self, slots: Tensor) -> dict[str, Tensor]:
        """What `forward` makes of the slots alone. It is still learning, so only an export does it once."""
        queries = self.queries(slots)
        with full_precision(slots):
            words = self.language_token(queries.detach().tanh())
        return {
            "looks": torch.cat([queries, self.free_query.expand(len(slots), -1, -1)], dim=1),
            "words": words,
        }

    def forward(self, reading: Mapping[str, Tensor], state: Tensor, images: Sequence[Tensor]) -> Prediction:
        """What `read` gave, the normalised state (B, S), and RGB uint8 (B, H, W, 3) for each camera.

        In place of frames, `images` may hold what `frozen` made of them.
        """
        asked = reading if "looks" in reading else self.ask(reading["slots"])
        patches, tokens, points = [], [], []
        for tower, pointer, image in zip(self.towers, self.pointers, images, strict=True):
            assert isinstance(pointer, Pointer)
            seen = self.frozen(image) if self.frozen and image.dtype == torch.uint8 else image
            patches.append(pointer.patches(tower(seen)))
            token, point = pointer(patches[-1], asked["looks"])
            tokens.append(token)
            points.append(point[:, :_ROLES])

        with full_precision(state):
            body = self.state_token(state.clamp(-3, 3))[:, None]
        # Each action slot starts from the state, and all are decoded in this one pass.
        tokens += [asked["words"], body.expand(-1, 1 + self._slots, -1)]
        prompt = {name: reading[name] for name in PROMPT if name in reading}
        hidden = self.transformer(torch.cat(tokens, dim=1) + self.positions, last=self._slots, **prompt)
        with full_precision(state):
            decoded = self.head(self.decode(hidden[:, : self.config.alternatives]))
            chunks, scores, done, offsets = decoded.split(self._outputs, dim=-1)
            chunks, logits = chunks.unflatten(-1, (self.config.chunk, -1)), None
            if self.token_head:
                logits = self.token_head(hidden[:, 1:]).unflatten(1, (self.config.chunk, -1))
                values = from_tokens(logits.argmax(-1))[:, None]
                chunks = torch.cat([values[..., :-1], _CERTAIN * (2 * values[..., -1:] - 1)], dim=-1)
        return Prediction(
            chunks=chunks,
            logits=logits,
            scores=scores[..., 0],
            done=done[:, 0, 0],
            offsets=offsets[:, 0].unflatten(-1, (_ROLES, 3)),
            points=torch.stack(points, dim=1),
            queries=asked["looks"][:, :_ROLES],
            patches=patches,
        )
