"""Imagine the candidates, refine the best by MPPI, and keep the policy's own unless that is clearly worse."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from vla.runtime.world.candidates import BENDS, BRAKE, LEAST, MOST, NAMES, Bender
from vla.runtime.world.types import CANDIDATES, ROOM, Belief, Futures, WorldModel
from vla_safety.types import Array

# Scores are in units of progress, where 0.01 is about 1.5 cm of the way.
_VALUE = 0.05
_HAZARDS = np.array([0.05, 0.02, 1.2])  # what each costs, if it is certain
_CROWDING = 0.2  # what it costs to leave a landmark no room
# Another future must beat the policy's by a margin. With no hazard to avoid it is wide, since the policy
# knows the task better than the model does.
_MARGIN, _WIDE_MARGIN = 0.06, 0.3
_ROUNDS, _SPREAD, _TEMPERATURE = 2, 0.25, 0.01
_HEADWAY, _PATIENCE, _BOLDER = 0.06, 4, 0.7  # metres; detours; a factor on caution


@dataclass(frozen=True)
class Choice:
    name: str
    actions: Array  # (H, 7)
    bend: Array  # (2, 3)
    places: Array  # (H, 3): where the object is imagined to go
    clearances: Array  # (H,)

    @staticmethod
    def of(name: str, index: int, actions: Array, bends: Array, futures: Futures) -> "Choice":
        return Choice(name, actions[index], bends[index], futures.places[index], futures.clearance[index])

    @property
    def is_detour(self) -> bool:
        return self.name != NAMES[0]


@dataclass(frozen=True)
class Delay:
    """Detours that get nowhere wear caution down, or a hazard that is only imagined would hold the arm."""

    goal: Array
    detours: int = 0  # since it got there

    def after(self, choice: Choice, goal: Array) -> "Delay":
        moved = goal - self.goal
        if np.linalg.norm(moved[:3]) > _HEADWAY or abs(moved[6]) > 0.5:
            return Delay(goal)
        return Delay(self.goal, self.detours + choice.is_detour)

    @property
    def caution(self) -> float:
        return _BOLDER ** max(self.detours - _PATIENCE, 0)


def danger(futures: Futures) -> Array:
    """(N,): the cost of each hazard at its likeliest, and of crowding a landmark."""
    crowding = np.square((1 - futures.clearance / ROOM).clip(0, 2)).mean(axis=1)
    return futures.hazards.max(axis=1) @ _HAZARDS + _CROWDING * crowding


def score(futures: Futures, caution: float = 1.0) -> Array:
    """(N,): mean progress and the value at the end, less the danger."""
    return futures.progress.mean(axis=1) + _VALUE * futures.value[:, -1] - caution * danger(futures)


@dataclass(frozen=True)
class Search:
    model: WorldModel
    bender: Bender

    def best(
        self, belief: Belief, proposals: Array, before: Choice | None, caution: float, rng: Generator
    ) -> Choice:
        """`proposals` are the policy's chunks, its own choice first. `before` is tried again."""
        bends = np.concatenate([BENDS[:-1], [before.bend if before else BENDS[0]]])
        actions = self.bender.candidates(proposals, belief.goal, bends)
        futures = self.model.imagine(belief, actions)
        scores = score(futures, caution)
        index = int(scores.argmax())
        margin = _MARGIN if caution * danger(futures)[0] > _MARGIN else _WIDE_MARGIN / caution
        if not scores[index] > scores[0] + margin:  # written so that NaN keeps the policy's
            index = 0
        name = before.name if before and index == CANDIDATES - 1 else NAMES[index]
        choice = Choice.of(name, index, actions, bends, futures)
        return self._refine(belief, proposals[0], choice, scores[index], caution, rng) if index else choice

    def take(self, belief: Belief, proposals: Array, index: int) -> Choice:
        """One candidate, whatever its score. It is imagined only for the monitor."""
        actions = self.bender.candidates(proposals, belief.goal, BENDS)
        return Choice.of(NAMES[index], index, actions, BENDS, self.model.imagine(belief, actions))

    def _refine(
        self, belief: Belief, chunk: Array, choice: Choice, top: float, caution: float, rng: Generator
    ) -> Choice:
        """MPPI about the bend of `choice`, whose score is `top`."""
        name = "slower" if choice.name == NAMES[BRAKE] else choice.name  # no bend stops the arm altogether
        mean, at_once = choice.bend, choice.bend[0].any()
        for done in range(_ROUNDS):
            noise = _SPREAD / (1 + done) * rng.normal(size=(CANDIDATES, *mean.shape))
            noise[0] = 0
            bends = (mean + noise).clip(LEAST, MOST)
            bends[:, 0] *= at_once  # a detour that can wait still does
            actions = self.bender.bend(chunk, belief.goal[2], bends)
            futures = self.model.imagine(belief, actions)
            scores = score(futures, caution)
            weights = np.exp((scores - scores.max()) / _TEMPERATURE)
            mean, index = np.tensordot(weights / weights.sum(), bends, 1), int(scores.argmax())
            if scores[index] > top:
                top, choice = scores[index], Choice.of(name, index, actions, bends, futures)
        return choice
