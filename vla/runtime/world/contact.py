"""The RSSM, its actor and its critic, from their graphs: which strokes might take a thing to its goal."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from vla.runtime.devices import Arrays
from vla.runtime.world.bundle import WorldModel
from vla.runtime.world.strokes import ACTION, DISCOUNT, Hands, Shapes, Strokes, rewards, situations
from vla_safety.types import Array

CANDIDATES, SAMPLES = 48, 8  # strokes that are imagined, and futures of each
_GRIPS = np.array([(1, -1), (1, 1), (-1, -1), (-1, 1)])  # fingers open or closed; the hand upright or leaning
_NEARBY = 24  # candidates that differ from the actor's by its own spread; the rest come from further aside


@dataclass(frozen=True)
class Futures:
    """What `CANDIDATES` strokes are imagined to do. The first is the actor's own."""

    strokes: Strokes
    places: np.ndarray  # (CANDIDATES, SAMPLES), complex: where the thing ends
    upset: Array  # the chance that it falls over
    scores: Array  # the reward, and the critic's value of what follows


class Contact:
    """The learnt dynamics of a push. Its state is a latent, which the caller keeps from stroke to stroke."""

    def __init__(self, world: WorldModel) -> None:
        self._graphs = {name: world.graph(name) for name in ("feel", "foresee", "act")}
        self.blank, self._luck = np.zeros(world.contact.latent), world.contact.luck

    def felt(self, latent: Array, stroke: Strokes, after: Shapes) -> Array:
        """The latent, once one stroke has been seen to leave the thing so."""
        inputs = {"latent": latent[None], "stroke": stroke.features(), "outcome": stroke.outcomes(after)}
        return self._run("feel", 1, **inputs)["next_latent"][0]

    def futures(self, latent: Array, thing: Shapes, goal: complex, hands: Hands, rng: Generator) -> Futures:
        """Every candidate meets the same luck, so that two differ by their strokes alone."""
        goals, count = np.array([goal]), CANDIDATES * SAMPLES
        acted = self._run("act", count, latent=latent[None], situation=situations(thing, goals, hands))
        actions = _candidates(acted["mean"][0], acted["spread"][0], rng)
        strokes = Strokes.of(actions.repeat(SAMPLES, axis=0), thing, goals, hands)
        luck = np.tile(rng.exponential(size=(SAMPLES, self._luck)), (CANDIDATES, 1))
        dreamt = self._run("foresee", count, latent=latent[None], stroke=strokes.features(), luck=luck)
        after, upset = strokes.after(dreamt["outcome"]), dreamt["upset"]
        earned, going = rewards(thing, after, upset, goals)
        then = self._run(
            "act", count, latent=dreamt["next_latent"], situation=situations(after, goals, hands)
        )
        scores = earned + DISCOUNT * going * then["value"]
        chances, worth = (each.reshape(CANDIDATES, SAMPLES).mean(axis=1) for each in (upset, scores))
        return Futures(
            Strokes.of(actions, thing, goals, hands), after.place.reshape(CANDIDATES, SAMPLES), chances, worth
        )

    def _run(self, graph: str, batch: int, **inputs: Array) -> Arrays:
        rows = {name: np.broadcast_to(each, (batch, each.shape[1])) for name, each in inputs.items()}
        return self._graphs[graph](
            {name: np.ascontiguousarray(each, np.float32) for name, each in rows.items()}
        )


def _candidates(mean: Array, spread: Array, rng: Generator) -> Array:
    """With every grip, since the arm may have no room or no reach for the one that the actor would like."""
    noise = rng.normal(size=(CANDIDATES, ACTION)) * np.minimum(spread, 0.2)
    noise[: 1 + len(_GRIPS)] = 0
    noise[_NEARBY:, 0] += rng.uniform(-0.6, 0.6, CANDIDATES - _NEARBY)
    noise[_NEARBY:, 2] -= rng.uniform(0, 0.6, CANDIDATES - _NEARBY) * (1 + mean[2])
    actions = mean + noise
    actions[1:, 3:] = np.resize(_GRIPS, (CANDIDATES - 1, 2))
    return actions
