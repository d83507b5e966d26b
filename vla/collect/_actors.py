"""Who drives while a dataset is recorded. Each is given the observation and the expert's clean chunk."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from vla.runtime.types import ActionChunk, Observation, Policy
from vla.runtime.world.candidates import BENDS, LEAST, MOST, Bender
from vla.runtime.world.types import HORIZON
from vla_drivers.rig import Rig
from vla_sim.expert import scaled

Actor = Callable[[Observation, ActionChunk], ActionChunk]

_NOISE = np.array([1, 1, 0.7, 1.5, 1.5, 5])  # for each axis of a step, relative to x
_NOISE_MEMORY = 0.6
_FUMBLE = 0.01  # the chance, each step, that the gripper does the wrong thing for two steps


class NoisyExpert:
    """Its errors show a policy how to get back from the states that its own lead to."""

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


class Play:
    """The policy, with a detour of the planner's kind now and then, taken blindly, and a rare fumble."""

    def __init__(self, policy: Policy, bender: Bender, rig: Rig, rng: Generator) -> None:
        self._policy, self._bender, self._rig, self._rng = policy, bender, rig, rng
        self._restless = rng.uniform(0.04, 0.25)  # the chance, each step, that a detour begins
        self._bend, self._steps_left, self._fumbling = BENDS[0], 0, 0

    def __call__(self, observation: Observation, clean: ActionChunk) -> ActionChunk:
        chunk, rng = self._policy.decide(observation), self._rng
        if self._steps_left <= 0 and rng.random() < self._restless:
            bend = BENDS[rng.integers(len(BENDS))] + rng.normal(0, 0.15, BENDS.shape[1:])
            self._bend, self._steps_left = bend.clip(LEAST, MOST), int(rng.integers(2, 8))
        actions = chunk.actions[:HORIZON].copy()
        if self._steps_left > 0:
            height = self._rig.chain.tool_pose(chunk.anchor.joints)[2, 3]
            actions = self._bender.bend(actions, height, self._bend[None])[0]
        self._steps_left -= 1
        self._fumbling = 2 if rng.random() < _FUMBLE else self._fumbling - 1
        if self._fumbling > 0:
            actions[:, 6] = 1 - actions[:, 6]
        return replace(chunk, actions=actions)
