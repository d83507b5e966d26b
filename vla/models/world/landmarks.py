"""The networks of a world model of format 1, as far as a stored run of one needs them to be exported."""

import torch
from torch import Tensor, nn

from vla.models._vision import ConvTower
from vla.models.config import VisionConfig
from vla.models.layers import mlp
from vla.models.world.rssm import RSSM, Sizes, dense, divergence
from vla.models.world.two_hot import TwoHot, symlog
from vla.runtime.spec import CameraSpec, PolicySpec

_CHANNELS, _WORDS, _CONTEXT, _POOLED = 32, 8, 12, 16  # widths
_NEVER = -3.0  # a logit


class LandmarkSight(nn.Module):
    """The finder of vases: from an `image` to x, y, height and confidence for each of its patches."""

    def __init__(self, spec: PolicySpec, camera: CameraSpec) -> None:
        super().__init__()
        self.tower = ConvTower(VisionConfig(channels=_CHANNELS, blocks=2))
        self.head, self.lens = nn.Linear(_CHANNELS, 4), mlp(3, 32, 2)
        rows, columns = camera.height // ConvTower.stride, camera.width // ConvTower.stride
        self._cell = 2 / torch.tensor([columns, rows])
        low, high = torch.tensor([spec.state.q01, spec.state.q99])
        self._grid = (
            torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) + 0.5
        ) * self._cell - 1
        self._centre, self._reach = (low + high)[:3] / 2, (high - low)[:3] / 2

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        offsets, height, logit = self.head(self.tower(inputs["image"]).flatten(1, 2)).split([2, 1, 1], dim=-1)
        place = self.lens(torch.cat([self._grid + offsets * self._cell, height / 4], dim=-1))
        top = self._centre + self._reach * torch.cat([place, height / 4], dim=-1)
        return {"sighted": torch.cat([top, logit.sigmoid()], dim=-1)}


class LandmarkDynamics(nn.Module):
    """One step of its RSSM, with the value and the surprise. Unless `looking`, the prior stands in."""

    def __init__(self, sizes: Sizes, spec: PolicySpec, slots: int) -> None:
        super().__init__()
        hidden, self.observed = sizes.hidden, len(spec.state.names) + 6 * len(spec.cameras) + 2 * 7 + 1
        low, high = torch.tensor([spec.state.q01[:7], spec.state.q99[:7]])
        self._centre = (low + high) / 2
        self._reach = (high - low) / 2
        self._strides = torch.tensor(spec.actions.q99)
        self.words = nn.Linear(slots, _WORDS)
        self.encoder = nn.Sequential(dense(self.observed + _WORDS, hidden), dense(hidden, hidden))
        self.rssm = RSSM(sizes, 2 * 7)
        self.trunk = nn.Sequential(dense(sizes.latent, hidden), dense(hidden, hidden))
        self.head, self.progress = nn.Linear(hidden, self.observed + 6 + _CONTEXT), TwoHot(hidden)
        self.near = mlp(5 + 2 + 2 * 7 + _CONTEXT, 64, 64, 2 + _POOLED)
        self.outlook, self.value = dense(hidden + _POOLED, 64), TwoHot(64)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        earlier, goal = inputs["goals"].split(1, dim=1)
        action = torch.cat([(goal - self._centre) / self._reach, (goal - earlier) / self._strides], -1).clamp(
            -3, 3
        )
        told = torch.cat([symlog(inputs["readout"]), self.words(inputs["slots"].flatten(1)).tanh()], dim=-1)
        seen, posterior = self.rssm.observe(inputs["latent"], action, self.encoder(told)[:, None])
        prior = self.rssm.prior(state := seen[..., : self.rssm.sizes.recurrent])
        features = self.trunk(seen)
        pooled = self._pooled(
            goal, torch.cat([action, self.head(features)[..., -_CONTEXT:]], -1), inputs["landmarks"]
        )
        return {
            "next_latent": torch.where(inputs["looking"] > 0, seen, torch.cat([state, prior.flatten(2)], -1))[
                :, 0
            ],
            "value": self.value.mean(
                self.value(self.outlook(torch.cat([features[:, 0], pooled.relu()], -1)))
            ),
            "surprise": divergence(posterior, prior)[:, 0],
        }

    def _pooled(self, goal: Tensor, shared: Tensor, landmarks: Tensor) -> Tensor:
        unit = 2 * self._strides[1]
        x, y, z = ((landmarks[..., :3] - goal[..., :3]) / unit).clamp(-4, 4).unbind(-1)
        cos, sin = goal[..., 5].cos(), goal[..., 5].sin()
        own = [
            x,
            y,
            z,
            (cos * x + sin * y).abs(),
            (cos * y - sin * x).abs(),
            landmarks[..., 2] / unit,
            landmarks[..., 3],
        ]
        judged = self.near(torch.cat([torch.stack(own, dim=-1), shared.expand(*x.shape, -1)], dim=-1))
        return torch.where(landmarks[..., 3:] > 0, judged, _NEVER).amax(-2)[..., 2:]
