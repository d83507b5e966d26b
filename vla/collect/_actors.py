"""Who drives while a dataset is recorded. Each is given the observation and the expert's clean chunk."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from vla.runtime.types import ActionChunk, Observation, Policy
from vla_sim.expert import scaled

Actor = Callable[[Observation, ActionChunk], ActionChunk]

_NOISE = np.array([1, 1, 0.7, 1.5, 1.5, 5])  # for each axis of a step, relative to x
_NOISE_MEMORY = 0.6
_FUMBLE = 0.01  # the chance, each step, that the gripper does the wrong thing for two steps


class NoisyExpert:
    """The scripted expert with errors, which show a policy how to get back from its own."""

    def __init__(self, scale: float, rng: Generator) -> None:
        self._scale, self._rng = scale, rng
        self._spread = rng.uniform(0.002, 0.009) if rng.random() < 0.75 else 0.0
        self._noise, self._fumbling = np.zeros(6), 0

    def __call__(self, observation: Observation, clean: ActionChunk) -> ActionChunk:
        fresh = np.sqrt(1 - _NOISE_MEMORY**2) * self._spread * _NOISE * self._rng.normal(size=6)
        self._noise = _NOISE_MEMORY * self._noise + fresh
        self._fumbling = 2 if self._spread and self._rng.random() < _FUMBLE else self._fumbling - 1
        gripper, noise = clean.actions[0, 6], scaled(self._noise[None], self._scale)[0]
        action = [*(clean.actions[0, :6] + noise), 1 - gripper if self._fumbling > 0 else gripper]
        return replace(clean, actions=np.array([action]))


class LatePolicy:
    """The policy's chunk, in some episodes a frame or two late. A repeated chunk just goes on."""

    def __init__(self, policy: Policy, rng: Generator) -> None:
        self._policy, self._rng, self._late = policy, rng, rng.random() < 0.6
        self._coming: deque[ActionChunk] = deque()
        self._running: ActionChunk | None = None

    def __call__(self, observation: Observation, clean: ActionChunk) -> ActionChunk:
        if not self._coming:
            delay = self._rng.integers(1, 3) if self._late else 0
            self._coming += [self._running] * delay if self._running else []
            self._coming.append(self._policy.decide(observation))
        self._running = self._coming.popleft()
        return self._running
