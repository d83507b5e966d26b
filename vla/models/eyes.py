"""The agent's eyes: for every 4 x 4 pixels, which thing has its centre there, and what it is in or on."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from vla.models._vision import Conv
from vla.models.config import VisionConfig
from vla.models.layers import full_precision
from vla.perception.eyes_bundle import SUPPORTS, EyesSpec
from vla_configs.solids import Solid

STRIDE = 4
_CUES = 7
_FAINT = 0.05  # a relative step in brightness; larger ones are compressed


@dataclass(frozen=True)
class Cells:
    """N cells of one layer. Objects and dishes have a layer each, since they may share a centre."""

    kinds: Tensor  # (B, N, 1 + K) log chances; the first is "nothing"
    supports: Tensor  # (B, N, 4) log chances
    places: Tensor  # (B, N, 2): that thing's centre, in pixels
    grid: Tensor  # (N, 2): the cells' own centres


class EyesNetwork(nn.Module):
    """The small detector. It is convolutions only, so it learns from small crops and runs on whole frames."""

    def __init__(self, spec: EyesSpec, vision: VisionConfig) -> None:
        super().__init__()
        self.spec, width, things = spec, vision.channels, [Solid(*name) for name in spec.things]
        self.stem = nn.Sequential(Conv(_CUES, width // 2, 4, 2, 1), Conv(width // 2, width, 4, 2, 1))
        self.blocks = nn.ModuleList(Conv(width, width, 3, 1, 1) for _ in range(vision.blocks))
        self.members = [[k for k, thing in enumerate(things) if thing.is_dish == dish] for dish in (0, 1)]
        self.layers = nn.ModuleList(_Layer(width, [things[k] for k in kinds]) for kinds in self.members)

    def forward(self, images: Tensor) -> list[Cells]:
        """RGB uint8 (B, H, W, 3) -> the objects' cells, and the dishes'."""
        features = self.stem(_cues(images))
        for block in self.blocks:
            features = features + block(features) / 2
        rows, columns = (torch.arange(side, device=images.device) for side in features.shape[2:])
        grid = STRIDE * (torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1) + 0.5)
        return [layer(features.flatten(2).mT, grid) for layer in self.layers]

    def find(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each kind at its likeliest cell: u, v and the chance of it (B, K, 3); its support's (B, K, 4)."""
        half, found = torch.tensor([images.shape[2], images.shape[1]]) / 2, []
        for cells in self(images):
            chances, best = cells.kinds[..., 1:].exp().max(dim=1)
            rest = torch.cat([cells.places / half - 1, cells.supports.exp()], dim=-1)
            rest = rest.gather(1, best[..., None].expand(-1, -1, rest.shape[-1]))
            found.append(torch.cat([rest[..., :2], chances[..., None], rest[..., 2:]], dim=-1))
        kinds = [kind for members in self.members for kind in members]
        in_order = torch.cat(found, dim=1)[:, sorted(range(len(kinds)), key=kinds.__getitem__)]
        return in_order[..., :3], in_order[..., 3:]


class _Layer(nn.Module):
    """A kind's logit is its colour's plus its shape's, so a shape is learnt once for all colours."""

    spelling: Tensor

    def __init__(self, width: int, things: list[Solid]) -> None:
        super().__init__()
        words = sorted({word for thing in things for word in (thing.colour, thing.shape)})
        spelling = [[word in (thing.colour, thing.shape) for thing in things] for word in words]
        self.register_buffer("spelling", torch.tensor(spelling).float(), persistent=False)
        self.head = nn.Linear(width, 1 + len(words) + len(SUPPORTS) + 2)
        with torch.no_grad():
            self.head.weight /= 4
            self.head.bias[0] = 6.0  # most cells hold nothing

    def forward(self, features: Tensor, grid: Tensor) -> Cells:
        sizes = [1, len(self.spelling), len(SUPPORTS), 2]
        with full_precision(features):
            nothing, words, supports, offsets = self.head(features.float()).split(sizes, dim=-1)
            kinds = torch.cat([nothing, words @ self.spelling], dim=-1)
        return Cells(kinds.log_softmax(-1), supports.log_softmax(-1), grid + STRIDE * offsets, grid)


def _cues(images: Tensor) -> Tensor:
    """Hue apart from shading, and the steps in each: a facet then looks the same in every colour."""
    pixels = images.permute(0, 3, 1, 2).float() + 8
    value = pixels.amax(dim=1, keepdim=True)
    hue = pixels / value
    both = functional.pad(torch.cat([value.log(), hue], dim=1), (0, 1, 0, 1), "replicate")
    steps = [after - both[..., :-1, :-1] for after in (both[..., :-1, 1:], both[..., 1:, :-1])]
    shading = [step[:, :1] / (step[:, :1].abs() + _FAINT) for step in steps]
    borders = [step[:, 1:].abs().sum(dim=1, keepdim=True) for step in steps]
    return 2 * torch.cat([1 - hue, *shading, *borders], dim=1).contiguous(memory_format=torch.channels_last)
