"""The recurrent state-space model of DreamerV3 (Hafner et al., 2023).

    deterministic   h' = GRU(h, z, a)
    prior           z' ~ p(z' | h')
    posterior       z' ~ q(z' | h', x')

A latent is h and z side by side. z holds `variables` one-hot vectors of `classes`.
"""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from vla_configs import Config

_BLOCKS = 8
_UNIFORM = 0.01  # mixed into every distribution, which bounds the KL
_FREE_NATS, _DYNAMICS, _REPRESENTATION = 1.0, 1.0, 0.1


class Sizes(Config):
    """An RSSM's widths."""

    recurrent: int = Field(ge=16, le=8192, multiple_of=_BLOCKS)
    hidden: int = Field(ge=8, le=4096)
    variables: int = Field(ge=1, le=256)
    classes: int = Field(ge=2, le=256)

    @property
    def latent(self) -> int:
        return self.recurrent + self.variables * self.classes


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.SiLU())


class RSSM(nn.Module):
    """DreamerV3's recurrent state-space model."""

    def __init__(self, sizes: Sizes, actions: int) -> None:
        super().__init__()
        self.sizes, hidden, block = sizes, sizes.hidden, sizes.recurrent // _BLOCKS
        choices = sizes.variables * sizes.classes
        self.state_in = nn.Linear(sizes.latent, hidden)
        self.action_in = nn.Linear(actions, hidden, bias=False)
        self.mixed_norm, self.block_norm = nn.LayerNorm(hidden), nn.LayerNorm(sizes.recurrent)
        self.spread = nn.Linear(hidden, sizes.recurrent)
        self.within, self.gates = _BlockLinear(block, block), _BlockLinear(block, 3 * block)
        self.prior_net = nn.Sequential(dense(sizes.recurrent, hidden), nn.Linear(hidden, choices))
        self.posterior_net = nn.Sequential(
            dense(sizes.recurrent + hidden, hidden), nn.Linear(hidden, choices)
        )

    def advance(self, latent: Tensor, action: Tensor) -> Tensor:
        """The block GRU: (B, latent) and (B, A) -> h' (B, recurrent). Blocks meet only in `mixed`."""
        state = latent[:, : self.sizes.recurrent]
        mixed = functional.silu(self.mixed_norm(self.state_in(latent) + self.action_in(action)))
        hidden = functional.silu(self.block_norm(self.within(state).flatten(1) + self.spread(mixed)))
        reset, candidate, update = self.gates(hidden).chunk(3, dim=-1)
        update, candidate = (update - 1).sigmoid().flatten(1), (reset.sigmoid() * candidate).tanh().flatten(1)
        return state + update * (candidate - state)

    def prior(self, state: Tensor) -> Tensor:
        """Probabilities (..., variables, classes)."""
        return self._chances(self.prior_net(state))

    def posterior(self, state: Tensor, embedding: Tensor) -> Tensor:
        return self._chances(self.posterior_net(torch.cat([state, embedding], dim=-1)))

    def observe(self, latent: Tensor, actions: Tensor, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Each action (B, T, A) and what was seen after it -> latents, and posteriors, for each step."""
        latents, posteriors = [], []
        for action, embedding in zip(actions.unbind(1), embeddings.unbind(1), strict=True):
            state = self.advance(latent, action)
            posteriors.append(self.posterior(state, embedding))
            latent = torch.cat([state, self._choose(posteriors[-1]).flatten(1)], dim=-1)
            latents.append(latent)
        return torch.stack(latents, dim=1), torch.stack(posteriors, dim=1)

    def one_hot(self, scores: Tensor) -> Tensor:
        return (scores.argmax(-1, keepdim=True) == torch.arange(self.sizes.classes).to(scores.device)).float()

    def _chances(self, logits: Tensor) -> Tensor:
        chances = logits.float().unflatten(-1, (self.sizes.variables, self.sizes.classes)).softmax(-1)
        return (1 - _UNIFORM) * chances + _UNIFORM / self.sizes.classes

    def _choose(self, chances: Tensor) -> Tensor:
        """One-hot: in training a sample, with straight-through gradients, and otherwise the mode."""
        drawn = chances.detach() / torch.empty_like(chances).exponential_() if self.training else chances
        chosen = self.one_hot(drawn)
        return chosen + chances - chances.detach() if self.training else chosen


def divergence(posterior: Tensor, prior: Tensor) -> Tensor:
    """KL(q || p) in nats, summed over the variables."""
    return (posterior * (posterior.log() - prior.log())).sum((-2, -1))


def balanced_divergence(posterior: Tensor, prior: Tensor) -> Tensor:
    """Pulls the prior toward the posterior ten times as hard as the reverse, and neither below one nat."""
    dynamics = divergence(posterior.detach(), prior).clamp(min=_FREE_NATS)
    representation = divergence(posterior, prior.detach()).clamp(min=_FREE_NATS)
    return _DYNAMICS * dynamics + _REPRESENTATION * representation


class _BlockLinear(nn.Module):
    """(B, blocks * inputs) -> (B, blocks, outputs), with a matrix for each block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(_BLOCKS, inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(_BLOCKS, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return (values.unflatten(1, (_BLOCKS, -1)).transpose(0, 1) @ self.weight).transpose(0, 1) + self.bias
