"""Checks that latch a stop: nonsense, silence, and an arm that does not follow."""

import numpy as np

from vla_safety.limits import Limits
from vla_safety.types import Array, Command, JointState, Reason, Stop, largest

_ABSURD = 1e3  # radians or metres: no unit that an arm uses gives such a value


def check_command(command: Command, count: int) -> Stop | None:
    if is_sane(command.joints, (count,)) and is_sane(command.gripper, ()):
        return None
    return Stop(Reason.INVALID_COMMAND, f"a command was not {count} joints and a gripper, all finite")


def check_state(state: JointState, now: float, limits: Limits) -> Stop | None:
    shape = limits.lower.shape
    if not (is_sane(state.joints, shape) and is_sane(state.load, shape) and is_sane(state.gripper, ())):
        return Stop(Reason.INVALID_STATE, f"the arm did not report {shape[0]} finite joints")
    if not (is_sane(state.pace, ()) and 0 < state.pace <= 1):
        return Stop(Reason.INVALID_STATE, "the arm reported a pace that is not above 0 and at most 1")
    return check_age(Reason.STATE_TIMEOUT, "the joint state", now - state.time, limits.state_timeout)


def check_age(reason: Reason, what: str, age: float, timeout: float) -> Stop | None:
    # Written so that NaN fails. A time far in the future is as wrong as one far in the past.
    if abs(age) <= timeout:
        return None
    return Stop(reason, f"{what} is {age * 1e3:.0f} ms old; the limit is {timeout * 1e3:.0f} ms")


class FollowMonitor:
    """The check for a blocked joint: one that is not where it should be, or strains for too long.

    A joint may be off by `tracking_error`, or by its `sag` where that is more.
    """

    def __init__(self, names: tuple[str, ...], limits: Limits) -> None:
        self._names, self._limits = names, limits
        self._allowed = np.maximum(limits.tracking_error, limits.sag)
        self._strained_for = self._unstrained = np.zeros(len(names))  # seconds

    def check(self, state: JointState, expected: Array) -> Stop | None:
        limits, error = self._limits, state.joints - expected
        if largest(error / self._allowed) > 1:
            worst = (np.abs(error) - self._allowed).argmax()
            off = abs(error[worst])
            return Stop(Reason.TRACKING_ERROR, f"{self._names[worst]} is {off:.3f} from its command")
        if not state.strains(limits.load):
            self._strained_for = self._unstrained
            return None
        self._strained_for = (self._strained_for + limits.tick) * (np.abs(state.load) > limits.load)
        if self._strained_for.max() > limits.load_time:
            name = self._names[self._strained_for.argmax()]
            return Stop(Reason.OVERLOAD, f"{name} stayed above {limits.load:.0%} of its full load")
        return None


def is_sane(value: object, shape: tuple[int, ...]) -> bool:
    """Whether `value` is real numbers of this shape, none of them NaN or absurdly large."""
    if isinstance(value, float):
        return shape == () and bool(abs(value) < _ABSURD)
    if not isinstance(value, (np.ndarray, np.number, int)):
        return False
    array = np.asarray(value)
    if array.shape != shape or array.dtype.kind not in "fiu":
        return False
    return all(map(_ABSURD.__gt__, map(abs, array.ravel().tolist())))
