"""Where the policy thinks: on a thread in real time, or inline on a simulated clock."""

import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from vla.runtime.follower import Plan
from vla.runtime.types import Observation, Policy
from vla_drivers.rig import Rig


@dataclass(frozen=True)
class Answer:
    """A plan, or what went wrong instead."""

    observation: Observation
    plan: Plan | Exception
    seconds: float  # that the policy took to decide


class Inference(Protocol):
    """Holds one observation at a time. Neither method waits for the policy in real time."""

    def submit(self, observation: Observation) -> None: ...

    def poll(self, now: float) -> Answer | None: ...


class InlineInference:
    """Decides at once, and holds the answer back for `latency()` simulated seconds."""

    def __init__(self, policy: Policy, rig: Rig, latency: Callable[[], float] = lambda: 0.0) -> None:
        self._policy, self._rig, self._latency = policy, rig, latency
        self._answer: Answer | None = None
        self._due = 0.0

    def submit(self, observation: Observation) -> None:
        self._answer = _answer(self._policy, self._rig, observation)
        self._due = observation.time + self._latency()

    def poll(self, now: float) -> Answer | None:
        if now < self._due - 1e-9:
            return None
        answer, self._answer = self._answer, None
        return answer


class ThreadedInference:
    """Decides on a daemon thread, so a policy that hangs holds up neither the arm nor the exit."""

    def __init__(self, policy: Policy, rig: Rig) -> None:
        self._policy, self._rig = policy, rig
        self._observations: queue.SimpleQueue[Observation | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    def submit(self, observation: Observation) -> None:
        self._observations.put(observation)

    def poll(self, now: float) -> Answer | None:
        return None if self._answers.empty() else self._answers.get()

    def close(self) -> None:
        self._observations.put(None)
        self._thread.join(timeout=0.5)

    def _work(self) -> None:
        while (observation := self._observations.get()) is not None:
            self._answers.put(_answer(self._policy, self._rig, observation))


def _answer(policy: Policy, rig: Rig, observation: Observation) -> Answer:
    start = time.perf_counter()
    try:
        chunk = policy.decide(observation)
        seconds = time.perf_counter() - start
        return Answer(observation, Plan.of(chunk, rig), seconds)
    except Exception as error:  # any policy may fail in any way; the loop decides what follows
        return Answer(observation, error, time.perf_counter() - start)
