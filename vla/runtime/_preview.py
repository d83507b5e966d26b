"""Asks the policy what it would do, while it does not have the arm."""

import math
from collections.abc import Mapping

from vla.runtime.inference import Answer, Inference
from vla.runtime.types import Observation
from vla_drivers.protocols import Camera

_PERIOD = 0.2  # seconds between two


class Preview:
    """A slow stream of answers for people to look at. None of them is ever executed."""

    def __init__(self, inference: Inference, cameras: Mapping[str, Camera]) -> None:
        self._inference, self._cameras = inference, cameras
        self._next, self._asked = -math.inf, False

    def poll(self, observation: Observation) -> Answer | None:
        answer = self._inference.poll(observation.time) if self._asked else None
        if answer:
            self._asked, self._next = False, observation.time + _PERIOD
        if observation.time >= self._next and not self._asked:
            self._inference.submit(observation, self._cameras)
            self._asked = True
        return answer

    def forget(self) -> None:
        """A pilot is about to use the policy, and will take the answer that is owed."""
        self._asked = False
