"""The last few observations, for a policy that takes several."""

from collections import deque

import numpy as np

from vla.runtime.types import Observation
from vla.serve.conventions import Message


class History:
    """A stack of each array of a message with its past values, a step apart and the oldest first.

    A policy is not asked at each step. So a past state is interpolated between those that were seen, and a
    past frame is the nearest that was seen. Before the first observation, the arm is taken to have rested.
    """

    def __init__(self, length: int, period: float) -> None:
        self._ages = period * np.arange(length)[::-1]
        self._seen: deque[tuple[float, Message]] = deque(maxlen=length)

    def stacked(self, message: Message, observation: Observation) -> Message:
        if len(self._ages) == 1:
            return message
        if self._seen and not observation.since <= self._seen[-1][0] < observation.time:
            self._seen.clear()
        self._seen.append((observation.time, message))
        times, messages = zip(*self._seen, strict=True)
        places = np.interp(observation.time - self._ages / observation.pace, times, np.arange(len(times)))
        return message | {
            key: np.stack([_at(place, [each[key] for each in messages]) for place in places])
            for key, value in message.items()
            if isinstance(value, np.ndarray)
        }


def _at(place: float, values: list[np.ndarray]) -> np.ndarray:
    if values[0].dtype == np.uint8:
        return values[round(place)]
    before, after = values[int(place)], values[int(np.ceil(place))]
    return before + place % 1 * (after - before)
