"""Where an arm that lags and sags is, compared with its commands."""

import math
from collections import deque
from functools import cache
from itertools import product

import numpy as np

from vla_safety.limits import Limits
from vla_safety.types import Array, JointState, largest

_DEAD = 0.6  # the share of a lag in which a joint does not react at all
_SMOOTHING = 0.05  # seconds over which the sag is averaged
_SETTLING = 3.0  # lags from the last change of command until the joints stand
_MOVED = 0.004  # radians by which a joint has surely moved; more than two steps of an encoder
_NOTHING = 5e-4  # radians
_KEEPS_UP = 0.8  # of its speed limit, up to which a joint surely follows while its sag changes
_BURST = 0.045  # radians that commands may gain on such a joint, so that a flinch has full speed
_REMEMBERED = 1000  # commands, should the measurements cease


class Trail:
    """A model of joints that follow their commands `limits.lag` late: a dead time, then a first-order lag.

    `expected` is where that puts them at the last measurement, and `sag` how far from there they were
    measured, within `limits.sag`. With no lag and no sag, these are the last command and zero.

    A servo at its top speed has none to spare as its sag changes. It would fall behind, which passes for
    sag, and catch up later. So after a burst, `pace` is the share of the speed limits that is safe.
    """

    def __init__(self, command: Array, state: JointState, limits: Limits) -> None:
        self.expected = self._goal = self._last = self._kept_up = command
        self.pace = 1.0
        self.sag = np.clip(state.joints - command, -limits.sag, limits.sag)
        self.stands = self._passed = command + self.sag  # where the joints are; and were when they last moved
        self._heading = np.zeros_like(command)  # the way that each then went
        self._pulled_by = command  # and what was expected of each then
        self._reaches = self.stands  # how far the commands that are on their way may yet take each
        self.settles_at, self.sags = -math.inf, bool(np.any(limits.sag))
        self._limits, self._time = limits, state.time
        self._coming: deque[tuple[float, Array]] = deque(maxlen=_REMEMBERED)

    def send(self, command: Array, now: float) -> None:
        limits, lag = self._limits, self._limits.lag
        if self.sags:
            most = _KEEPS_UP * limits.velocity * limits.tick
            self._kept_up = self._kept_up + (command - self._kept_up).clip(-most, most)
            self.pace = _KEEPS_UP if largest(command - self._kept_up) > _BURST else 1.0
        if not lag:
            self.expected = command
        elif (command != self._last).any():
            self._coming.append((now + _DEAD * lag, command))
            self._last, self.settles_at = command, now + _SETTLING * lag

    def measure(self, state: JointState) -> None:
        """`state` must have passed `check_state`."""
        limits = self._limits
        while self._coming and self._coming[0][0] <= state.time:
            due, goal = self._coming.popleft()
            self._approach(due)
            self._goal = goal
        self._approach(state.time)
        if not self.sags:
            return
        off = self.sag
        if not state.strains(limits.load):  # what it presses on holds it up, and may give way
            off = np.minimum(np.maximum(state.joints - self.expected, -limits.sag), limits.sag)
            self.sag = self.sag + (off - self.sag) * (limits.tick / _SMOOTHING)
        self.stands = self.expected + off
        moved = np.abs(way := self.stands - self._passed) > _MOVED
        self._heading = np.where(moved, way, self._heading)
        self._passed = np.where(moved, self.stands, self._passed)
        self._pulled_by = np.where(moved, self.expected, self._pulled_by)
        coming = np.array([self._goal, *(goal for _, goal in self._coming)]) + self.sag
        way = np.sign(self._heading)
        self._reaches = self.stands + way * ((coming - self.stands) * way).max(axis=0, initial=0.0)

    def followers(self, command: Array) -> tuple[Array, Array]:
        """Each set of joints that may be the ones to follow a command, as rows (M, n) of 1 and 0: first, all.
        And where each joint stays if it does not.

        A joint that turns back runs on as far as it had been sent, and stands until its play is taken up,
        while the others go on. One whose commands have backed off since it last moved stands where it is.
        """
        backed_off = (self._pulled_by - self.expected) * np.sign(self._heading) > _MOVED
        turns_back = (command + self.sag - self._reaches) * self._heading < 0
        stays = np.where(turns_back & ~backed_off, self._reaches, self.stands)
        ahead = command + self.sag - stays
        is_slack = (ahead * self._heading <= 0) | backed_off
        may_stick = is_slack & (np.abs(ahead) * (self._limits.sag != 0) > _NOTHING)
        return _choices(tuple(may_stick.tolist())), stays

    def _approach(self, time: float) -> None:
        if self._limits.lag and time > self._time:
            left = math.exp((self._time - time) / ((1 - _DEAD) * self._limits.lag))
            self.expected, self._time = self._goal + left * (self.expected - self._goal), time


@cache
def _choices(optional: tuple[bool, ...]) -> Array:
    return np.array(list(product(*((1.0, 0.0) if each else (1.0,) for each in optional))))
