"""Finds in a run log's messages what ended the run, when, and at which joint."""

import re
from collections import deque
from dataclasses import dataclass, replace
from datetime import datetime, timezone

import numpy as np

from vla.runtime._log_format import floats
from vla.runtime._log_schemas import Message
from vla_drivers.rig import Rig

_MOST_STOPS = 20


@dataclass(frozen=True)
class Milestone:
    """A stop, the end of a request, or the end of the log."""

    cause: str  # a stop's reason, a request's outcome, "closed" or "cut_short"
    detail: str
    time: float  # seconds from the first tick
    wall_time: str | None  # ISO 8601; logs before version 3 have none
    joint: str | None = None

    def __str__(self) -> str:
        where = f", at {self.joint}" if self.joint else ""
        when = f"after {self.time:.2f} s" + (f" ({self.wall_time})" if self.wall_time else "")
        return f"{self.cause.replace('_', ' ')} {when}{where}" + (f": {self.detail}" if self.detail else "")


def iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")


class EndingReader:
    """A reader of ticks and results, in their order, that remembers only what explains the end."""

    def __init__(self, rig: Rig, wall_time: float | None) -> None:
        self.stops = deque[Milestone](maxlen=_MOST_STOPS)  # the last ones
        self.time = 0.0  # of the last tick, from the first
        self._rig, self._wall_time = rig, iso_time(wall_time)
        self._began: float | None = None
        self._latched = False
        self._ending: Milestone | None = None  # unless the arm is driven again
        self._blocked: dict[str, Message] = {}  # for each reason, the last tick of this request that had it

    def tick(self, tick: Message) -> None:
        self._began = tick["time"] if self._began is None else self._began
        self.time, self._wall_time = tick["time"] - self._began, iso_time(tick["wall_time"])
        if (stop := tick["latched"]) and (tick["armings"] or not self._latched):
            joint = self._named_in(stop["detail"]) or self._nonsensical(tick)
            self._ending = self._now(stop["reason"], stop["detail"], joint)
            self.stops.append(self._ending)
        elif not stop and (tick["request"] or self._latched):
            self._ending = None
            self._blocked |= dict.fromkeys(tick["reasons"] if tick["request"] else (), tick)
        self._latched = bool(stop)

    def result(self, result: Message) -> None:
        reason, limits = result["reason"], [self._blocked.get(each) for each in result["blocked_by"] or ()]
        if result["outcome"] == "stopped" and self._latched:
            if not (stop := self.stops[-1]).detail:  # before version 3, only the result had it
                detail = reason.removeprefix(f"{stop.cause}: ")
                self.stops[-1] = replace(stop, detail=detail, joint=stop.joint or self._named_in(detail))
            self._ending = self.stops[-1]
        elif tick := next(filter(None, limits), None):
            detail = "; ".join([reason, *(tick["blocks"] or ())])
            self._ending = self._now(result["outcome"], detail, self._out_of_range(tick))
        else:
            self._ending = self._now(result["outcome"], reason)
        self._blocked = {}

    def ending(self, whole: bool) -> Milestone:
        if not (whole or self._latched):
            return self._now("cut_short", "the log ends with the arm not stopped")
        return self._ending or self._now("closed", "its program ended it, with no stop")

    def _now(self, cause: str, detail: str, joint: str | None = None) -> Milestone:
        return Milestone(str(cause), str(detail), self.time, self._wall_time, joint)

    def _named_in(self, detail: str) -> str | None:
        names = "|".join(map(re.escape, self._rig.chain.names))
        found = re.search(rf"(?<!\w)({names})(?!\w)", detail)
        return found[1] if found else None

    def _nonsensical(self, tick: Message) -> str | None:
        joints = (floats(each["joints"]) for each in (tick["state"], tick["request"]) if each)
        return next(filter(None, (self._first(~np.isfinite(each)) for each in joints)), None)

    def _out_of_range(self, tick: Message) -> str | None:
        wanted, limits = floats(tick["request"]["joints"]), self._rig.limits
        return self._first((wanted < limits.lower) | (wanted > limits.upper))

    def _first(self, wrong: np.ndarray) -> str | None:
        names = self._rig.chain.names
        return names[wrong.argmax()] if wrong.shape == (len(names),) and wrong.any() else None
