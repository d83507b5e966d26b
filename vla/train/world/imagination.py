"""The actor and the critic learn to push on imagined strokes alone, as in DreamerV3. Nothing teaches them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal

from vla.models.world.contact import Behaviour, ContactModel
from vla.models.world.two_hot import symexp
from vla.runtime.world.strokes import DISCOUNT, Hands, Shapes, Strokes, rewards, situations
from vla.train.config import Optimisation

_HORIZON, _LAMBDA, _ENTROPY = 3, 0.95, 3e-4
_SLOW, _STEADY = 0.02, 0.01  # the rates at which the slow critic, and the scale of returns, follow
_STARTS = 24  # times the configured batch
_NEAREST, _FURTHEST = 0.02, 0.32  # metres to a goal


def draw_goals(count: int, rng: np.random.Generator) -> np.ndarray:
    """From a thing at the origin. Half are near, as after a first stroke."""
    distances = _NEAREST + (_FURTHEST - _NEAREST) * rng.random(count) ** 2
    return distances * np.exp(2j * np.pi * rng.random(count))


class ImaginedLosses:
    """The actor's and the critic's losses.

    Called with a step's number. Each rollout starts from a moment of play, with a goal drawn for it.
    """

    def __init__(
        self, behaviour: Behaviour, model: ContactModel, play: Sequence[np.ndarray], config: Optimisation
    ) -> None:
        self._behaviour, self._model, self._config = behaviour, model.eval(), config
        self._strokes, self._device = play[0].reshape(-1, play[0].shape[-1]), model.head.weight.device
        with torch.no_grad():
            blank = torch.zeros(len(play[0]), model.rssm.sizes.latent, device=self._device)
            latents, _ = model.observe(blank, *map(self._tensor, play))
        before_each_stroke = torch.cat([blank[:, None], latents[:, :-1]], dim=1)
        self._latents = before_each_stroke.flatten(0, 1)

    def __call__(self, step: int) -> dict[str, Tensor]:
        behaviour, rng = self._behaviour, np.random.default_rng([self._config.seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        latents, told, actions, earned, going = self._rollouts(rng)
        head, logits = behaviour.critic.value, behaviour.critic(latents, told)
        with torch.no_grad():
            values, slow = head.mean(logits), head.mean(behaviour.slow_critic(latents[:-1], told[:-1]))
            ahead = [values[-1]]
            for now in reversed(range(_HORIZON)):
                blend = (1 - _LAMBDA) * values[now + 1] + _LAMBDA * ahead[0]
                ahead.insert(0, earned[now] + DISCOUNT * going[now] * blend)
            returns = torch.stack(ahead[:-1])
            weights = torch.cat([torch.ones_like(going[:1]), going[:-1]]).cumprod(0)
            behaviour.scale.lerp_(returns.quantile(0.95) - returns.quantile(0.05), _STEADY)
            for old, new in zip(
                behaviour.slow_critic.parameters(), behaviour.critic.parameters(), strict=True
            ):
                old.lerp_(new, _SLOW)
        policy = Normal(*behaviour.actor(latents[:-1], told[:-1]))
        advantages = (returns - values[:-1]) / behaviour.scale.clamp(min=1)
        gain = advantages * policy.log_prob(actions).sum(-1) + _ENTROPY * policy.entropy().sum(-1)
        return {
            "actor": -(weights * gain).mean(),
            "critic": (weights * (head.loss(logits[:-1], returns) + head.loss(logits[:-1], slow))).mean(),
            "regret": -returns[0].mean(),  # it has no gradient, and shows how learning goes
        }

    @torch.no_grad()
    def _rollouts(self, rng: np.random.Generator) -> list[Tensor]:
        """Time comes first: latents and situations (1 + T, B, ...); actions, rewards and going on (T, B)."""
        count, model, sizes = _STARTS * self._config.batch_size, self._model, self._model.rssm.sizes
        rows = rng.integers(len(self._strokes), size=count)
        things = Shapes.told_in(self._strokes[rows])
        goals = draw_goals(count, rng)
        hands = Hands.draw(count, rng)
        fresh = self._tensor(rng.random((count, 1)) < 0.3)  # every real push begins with no history
        latents, told = [self._latents[rows] * (1 - fresh)], [self._tensor(situations(things, goals, hands))]
        actions, earned, going = [], [], []
        for _ in range(_HORIZON):
            actions.append(torch.normal(*self._behaviour.actor(latents[-1], told[-1])))
            strokes = Strokes.of(actions[-1].cpu().numpy(), things, goals, hands)
            luck = self._tensor(rng.exponential(size=(count, sizes.variables * sizes.classes)))
            latents.append(model.imagine(latents[-1], self._tensor(strokes.features()), luck))
            outcomes, upset = model.decode(latents[-1])
            after = strokes.after(symexp(outcomes).cpu().numpy())
            reward, goes_on = rewards(things, after, upset[:, 0].sigmoid().cpu().numpy(), goals)
            earned.append(self._tensor(reward))
            going.append(self._tensor(goes_on))
            told.append(self._tensor(situations(things := after, goals, hands)))
        return [torch.stack(each) for each in (latents, told, actions, earned, going)]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._device)
