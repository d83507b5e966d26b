"""Imagine the candidates, refine the best by MPPI, and keep the policy's own unless that is clearly worse."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from vla.runtime._world.candidates import BENDS, BRAKE, LEAST, MOST, NAMES, Bender
from vla.runtime._world.types import CANDIDATES, Belief, Futures, WorldModel
from vla_safety.types import Array

# Scores are in units of progress, where 0.01 is about 1.5 cm of the way.
_VALUE = 0.05
_HAZARDS = np.array([0.05, 0.02, 0.4])  # what each costs, if it is certain
MARGIN = 0.06  # by which another future must beat the policy's
_ROUNDS, _SPREAD, _TEMPERATURE = 2, 0.25, 0.01


@dataclass(frozen=True)
class Choice:
    name: str
    actions: Array  # (H, 7)
    bend: Array  # (2, 3)
    places: Array  # (H, 3): where the object is imagined to go


def score(futures: Futures) -> Array:
    """(N,): mean progress, the value at the end, and each hazard at its likeliest."""
    hazards = futures.hazards.max(axis=1) @ _HAZARDS
    return futures.progress.mean(axis=1) + _VALUE * futures.value[:, -1] - hazards


@dataclass(frozen=True)
class Search:
    model: WorldModel
    bender: Bender

    def best(
        self, belief: Belief, proposals: Array, before: Choice | None, margin: float, rng: Generator
    ) -> Choice:
        """`proposals` are the policy's chunks, its own choice first. `before` is tried again."""
        bends = np.concatenate([BENDS[:-1], [before.bend if before else BENDS[0]]])
        actions = self.bender.candidates(proposals, belief.goal, bends)
        futures = self.model.imagine(belief, actions)
        scores = score(futures)
        index = int(scores.argmax())
        if not scores[index] > scores[0] + margin:  # written so that NaN keeps the policy's
            return Choice(NAMES[0], actions[0], bends[0], futures.places[0])

        name = before.name if before and index == CANDIDATES - 1 else NAMES[index]
        choice, top, mean = (
            Choice(name, actions[index], bends[index], futures.places[index]),
            scores[index],
            bends[index],
        )
        name = "slower" if index == BRAKE else name  # no bend stops the arm altogether
        for done in range(_ROUNDS):
            noise = _SPREAD / (1 + done) * rng.normal(size=(CANDIDATES, *mean.shape))
            noise[0] = 0
            bends = (mean + noise).clip(LEAST, MOST)
            bends[:, 0] *= choice.bend[0].any()  # a detour that can wait still does
            actions = self.bender.bend(proposals[0], belief.goal[2], bends)
            futures = self.model.imagine(belief, actions)
            scores = score(futures)
            weights = np.exp((scores - scores.max()) / _TEMPERATURE)
            mean, index = np.tensordot(weights / weights.sum(), bends, 1), int(scores.argmax())
            if scores[index] > top:
                top, choice = scores[index], Choice(name, actions[index], bends[index], futures.places[index])
        return choice

    def at_random(self, belief: Belief, proposals: Array, rng: Generator) -> Choice:
        """A control: the same candidates, with nothing imagined."""
        index = rng.integers(CANDIDATES)
        actions = self.bender.candidates(proposals, belief.goal, BENDS)
        return Choice(NAMES[index], actions[index], BENDS[index], np.empty((0, 3)))
