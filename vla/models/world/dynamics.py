"""The RSSM with what goes into it and what is read from it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vla.models.layers import full_precision, mlp
from vla.models.world.rssm import RSSM, Sizes, dense
from vla.models.world.two_hot import TwoHot, symlog
from vla.runtime.spec import PolicySpec

_WORDS, _CONTEXT, _POOLED = 8, 12, 16  # widths
_NEVER = -12.0  # a logit
NEAR = 0.04  # metres; the unit in which clearance is learnt


class Predicted(NamedTuple):
    """For latents (..., latent)."""

    readout: Tensor  # the observation, in symlog
    progress: Tensor  # two-hot logits
    value: Tensor
    end: Tensor  # a logit
    hazards: Tensor  # (..., 3): logits, in the order of `HAZARDS`
    clearance: Tensor  # to the nearest landmark, in metres
    places: Tensor  # (..., 3): of the object, in metres


class Dynamics(nn.Module):
    """Actions are pairs of goals: see `goal_of`."""

    centre: Tensor
    reach: Tensor
    strides: Tensor

    def __init__(self, sizes: Sizes, spec: PolicySpec, slots: int) -> None:
        super().__init__()
        hidden, observed = sizes.hidden, len(spec.state.names) + 6 * len(spec.cameras) + 2 * 7 + 1
        low, high = torch.tensor([spec.state.q01[:7], spec.state.q99[:7]])
        self.register_buffer("centre", (low + high) / 2, persistent=False)
        self.register_buffer("reach", (high - low) / 2, persistent=False)
        self.register_buffer("strides", torch.tensor(spec.actions.q99), persistent=False)
        self.words = nn.Linear(slots, _WORDS)
        self.encoder = nn.Sequential(dense(observed + _WORDS, hidden), dense(hidden, hidden))
        self.rssm = RSSM(sizes, 2 * 7)
        self.trunk = nn.Sequential(dense(sizes.latent, hidden), dense(hidden, hidden))
        self._outputs = [observed, 3, 1, 2, _CONTEXT]
        self.head = nn.Linear(hidden, sum(self._outputs))
        self.progress = TwoHot(hidden)
        self.near = mlp(5 + 2 + 2 * 7 + _CONTEXT, 64, 64, 2 + _POOLED)
        self.outlook, self.value = dense(hidden + _POOLED, 64), TwoHot(64)

    def embed(self, readout: Tensor, slots: Tensor) -> Tensor:
        """Readouts (B, T, R), and the policy's reading of the instruction (B, 4, E)."""
        words = self.words(slots.flatten(1)).tanh()[:, None].expand(-1, readout.shape[1], -1)
        return self.encoder(torch.cat([symlog(readout), words], dim=-1))

    def actions(self, goals: Tensor) -> Tensor:
        """Goals (..., 1 + T, 7) -> (..., T, 14): each goal and the step to it, both about -1..1."""
        later, earlier = goals[..., 1:, :], goals[..., :-1, :]
        return torch.cat([(later - self.centre) / self.reach, (later - earlier) / self.strides], -1).clamp(
            -3, 3
        )

    def predict(self, latents: Tensor, goals: Tensor, landmarks: Tensor) -> Predicted:
        """Latents (B, T, latent), their goals (B, 1 + T, 7), and landmarks (B, T or 1, L, 4)."""
        features = self.trunk(latents)
        readout, places, end, mishaps, context = self.head(features).float().split(self._outputs, dim=-1)
        nearness, knock, pooled = self._near(goals, context, landmarks).split([1, 1, _POOLED], dim=-1)
        return Predicted(
            readout=readout,
            progress=self.progress(features),
            value=self.value(self.outlook(torch.cat([features, pooled.relu()], dim=-1))),
            end=end[..., 0],
            hazards=torch.cat([mishaps, 4 * knock], dim=-1),
            clearance=-NEAR * nearness[..., 0],
            places=self.centre[:3] + self.reach[:3] * places,
        )

    def _near(self, goals: Tensor, context: Tensor, landmarks: Tensor) -> Tensor:
        """Each landmark is judged by where it stands from the hand, and the worst counts.

        Landmarks bypass the latents, which are too coarse for the last centimetre.
        """
        with full_precision(goals):
            goal, stride = goals[:, 1:, None], self.strides[1]
            x, y, z = ((landmarks[..., :3] - goal[..., :3]) / stride / 2).clamp(-4, 4).unbind(-1)
            cos, sin = goal[..., 5].cos(), goal[..., 5].sin()
            offsets = torch.stack([x, y, z, (cos * x + sin * y).abs(), (cos * y - sin * x).abs()], dim=-1)
            own = torch.stack([landmarks[..., 2] / stride / 2, landmarks[..., 3]], dim=-1)
            shared = torch.cat([self.actions(goals), context], dim=-1)[:, :, None]
            parts = [part.expand(*x.shape, -1) for part in (offsets, own, shared)]
            judged = self.near(torch.cat(parts, dim=-1))
            return torch.where(landmarks[..., 3:] > 0, judged, _NEVER / 4).amax(-2)
