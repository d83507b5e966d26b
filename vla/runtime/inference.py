"""Where the policy thinks: on a thread in real time, or inline on a simulated clock."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from vla.runtime.follower import JointPlan
from vla.runtime.types import Observation, Policy
from vla_drivers.protocols import Camera, Image
from vla_drivers.rig import Rig

_Question = tuple[Observation, Mapping[str, Camera]]


class CameraLost(OSError):
    """A camera could not be read, so the policy was not asked."""


@dataclass(frozen=True)
class Answer:
    """A plan, or what went wrong instead."""

    observation: Observation
    plan: JointPlan | Exception
    seconds: float  # that the policy took to decide


class Inference(Protocol):
    """A policy's workplace, with one observation at a time. In real time neither method waits."""

    policy: Policy

    def submit(self, observation: Observation, cameras: Mapping[str, Camera]) -> None:
        """The observation has no images yet: they are read where the policy runs."""

    def poll(self, now: float) -> Answer | None: ...


class InlineInference:
    """An `Inference` that decides at once, and holds the answer back for `latency()` simulated seconds.

    If it is `frugal`, only the frames that the policy uses are drawn, and an answer has no others.
    """

    def __init__(
        self, policy: Policy, rig: Rig, latency: Callable[[], float] = lambda: 0.0, frugal: bool = False
    ) -> None:
        self.policy, self._rig, self._latency, self._frugal = policy, rig, latency, frugal
        self._answer: Answer | None = None
        self._due = 0.0

    def submit(self, observation: Observation, cameras: Mapping[str, Camera]) -> None:
        if self._frugal:
            frames = _OnDemand(cameras)
            answer = _decision(self.policy, self._rig, replace(observation, images=frames))
            self._answer = replace(answer, observation=replace(observation, images=frames.drawn))
        else:
            self._answer = _answer(self.policy, self._rig, observation, cameras)
        self._due = observation.time + self._latency()

    def poll(self, now: float) -> Answer | None:
        if now < self._due - 1e-9:
            return None
        answer, self._answer = self._answer, None
        return answer


class ThreadedInference:
    """An `Inference` on a daemon thread, so a policy that hangs holds up neither the arm nor the exit."""

    def __init__(self, policy: Policy, rig: Rig) -> None:
        self.policy, self._rig = policy, rig
        self._observations: queue.SimpleQueue[_Question | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    def submit(self, observation: Observation, cameras: Mapping[str, Camera]) -> None:
        self._observations.put((observation, cameras))

    def poll(self, now: float) -> Answer | None:
        return None if self._answers.empty() else self._answers.get()

    def close(self) -> None:
        self._observations.put(None)
        self._thread.join(timeout=0.5)

    def _work(self) -> None:
        while (question := self._observations.get()) is not None:
            self._answers.put(_answer(self.policy, self._rig, *question))


class _OnDemand(Mapping[str, Image]):
    """Frames that are each read when first asked for, which is right only while the clock stands."""

    def __init__(self, cameras: Mapping[str, Camera]) -> None:
        self._cameras, self.drawn = cameras, dict[str, Image]()

    def __getitem__(self, name: str) -> Image:
        if name not in self.drawn:
            self.drawn[name] = self._cameras[name].read().image
        return self.drawn[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cameras)

    def __len__(self) -> int:
        return len(self._cameras)


def _answer(policy: Policy, rig: Rig, observation: Observation, cameras: Mapping[str, Camera]) -> Answer:
    try:
        observation = replace(observation, images={name: c.read().image for name, c in cameras.items()})
    except Exception as error:  # any camera may fail in any way
        return Answer(observation, CameraLost(str(error)), 0.0)
    return _decision(policy, rig, observation)


def _decision(policy: Policy, rig: Rig, observation: Observation) -> Answer:
    start = time.perf_counter()
    try:
        chunk = policy.decide(observation)
        seconds = time.perf_counter() - start
        return Answer(observation, JointPlan.of(chunk, rig, observation.pace), seconds)
    except Exception as error:  # any policy may fail in any way; the loop decides what follows
        return Answer(observation, error, time.perf_counter() - start)
