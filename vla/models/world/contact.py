"""What a stroke of the hand does to a thing, as an RSSM; and the actor and critic that learn inside it."""

import copy

import torch
from torch import Tensor, nn

from vla.models.world.rssm import RSSM, Sizes, dense
from vla.models.world.two_hot import TwoHot, symlog
from vla.runtime.world.strokes import ACTION, OUTCOME, SITUATION, STROKE

_NARROWEST, _WIDEST = 0.04, 1.0  # the actor's standard deviation


class ContactModel(nn.Module):
    """One step is one stroke. Its state holds what earlier ones showed: that a thing rolls, say."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        hidden = sizes.hidden
        self.strokes = nn.Sequential(dense(STROKE, hidden), dense(hidden, hidden))
        self.encoder = nn.Sequential(dense(OUTCOME + 1, hidden), dense(hidden, hidden))
        self.rssm = RSSM(sizes, hidden)
        self.decoder, self.head = dense(sizes.latent, hidden), nn.Linear(hidden, OUTCOME + 1)

    def observe(
        self, latent: Tensor, strokes: Tensor, outcomes: Tensor, upset: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Sequences (B, T, ...) -> latents, and posteriors."""
        embeddings = self.encoder(torch.cat([symlog(outcomes), upset], dim=-1))
        return self.rssm.observe(latent, self.strokes(strokes), embeddings)

    def imagine(self, latent: Tensor, stroke: Tensor, luck: Tensor) -> Tensor:
        """The next latent, as a sample of the prior. `luck` has an exponential draw for each class."""
        state = self.rssm.advance(latent, self.strokes(stroke))
        chances = self.rssm.prior(state)
        return torch.cat([state, self.rssm.one_hot(chances / luck.view_as(chances)).flatten(1)], dim=-1)

    def decode(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The outcome in symlog, and the logit that the thing is upset."""
        outcome, upset = self.head(self.decoder(latents)).split([OUTCOME, 1], dim=-1)
        return outcome, upset


class Actor(nn.Module):
    """A normal distribution over actions, with a bounded mean."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.trunk, self.head = _Trunk(inputs, hidden), nn.Linear(hidden, 2 * ACTION)
        nn.init.zeros_(self.head.weight)

    def forward(self, latent: Tensor, situation: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = self.head(self.trunk(latent, situation)).chunk(2, dim=-1)
        return mean.tanh(), _NARROWEST + (_WIDEST - _NARROWEST) * spread.sigmoid()


class Critic(nn.Module):
    """The value of an imagined state."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.trunk, self.value = _Trunk(inputs, hidden), TwoHot(hidden, reach=1.3)

    def forward(self, latent: Tensor, situation: Tensor) -> Tensor:
        return self.value(self.trunk(latent, situation))


class Behaviour(nn.Module):
    """The actor and the critic, with what DreamerV3 keeps to steady them."""

    scale: Tensor  # the range of returns, between their 5th and 95th percentiles

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.actor, self.critic = Actor(sizes.latent, sizes.hidden), Critic(sizes.latent, sizes.hidden)
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.register_buffer("scale", torch.ones(()))


class _Trunk(nn.Module):
    """The latent is narrowed first, or its many noisy numbers would drown the situation's few."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.recalled = nn.Linear(inputs, SITUATION)
        self.layers = nn.Sequential(dense(2 * SITUATION, hidden), dense(hidden, hidden))

    def forward(self, latent: Tensor, situation: Tensor) -> Tensor:
        return self.layers(torch.cat([self.recalled(latent), situation], dim=-1))
