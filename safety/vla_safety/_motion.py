"""Motion within velocity, acceleration and jerk limits, always with a way to stop.

A *lead* point moves within the velocity and acceleration limits. The command is the mean of
its last N positions. A mean keeps both limits, and bounds jerk by 2 a / (N dt).
"""

import math
from dataclasses import dataclass

import numpy as np

from vla_safety.limits import Limits
from vla_safety.types import Array, Reason


@dataclass(frozen=True)
class Motion:
    """The lead point's last N positions (N, n), and its last step (n,) in radians a tick."""

    trail: Array
    step: Array

    @staticmethod
    def at_rest(joints: Array, limits: Limits) -> "Motion":
        window = math.ceil((2 * limits.acceleration / (limits.jerk * limits.tick)).max() - 1e-9)
        return Motion(np.tile(joints, (max(window, 1), 1)), np.zeros_like(joints))

    @property
    def lead(self) -> Array:
        lead: Array = self.trail[-1]
        return lead

    @property
    def command(self) -> Array:
        # Summing offsets from the lead point makes the command exact once the arm rests.
        command: Array = self.lead + (self.trail - self.lead).sum(axis=0) / len(self.trail)
        return command

    @property
    def resting(self) -> bool:
        return not self.step.any() and bool((self.trail == self.lead).all())

    def toward(self, target: Array, limits: Limits, jacobian: Array) -> tuple["Motion", list[Reason]]:
        """One tick along the straight line to `target`, slow enough to come to rest there.

        `jacobian` (3, n) maps a joint step to the tool's. Also returns the limits that bound.
        """
        most = limits.acceleration * limits.tick**2
        offset = target - self.lead
        # Steps of s, s - 1, s - 2 ... (in units of `most`) cover s (s + 1) / 2.
        distance = float((np.abs(offset) / most).max())
        # Aim a little under the tool's limit: the Jacobian changes as the arm moves.
        tool_step = 0.95 * limits.tool_speed * limits.tick
        excess = {
            Reason.ACCELERATION: (math.sqrt(0.25 + 2 * distance) + 0.5) / 2,
            Reason.VELOCITY: float((np.abs(offset) / limits.velocity).max()) / limits.tick,
            Reason.TOOL_SPEED: math.hypot(*(jacobian @ offset)) / tool_step,
        }
        tightest = max(excess, key=excess.__getitem__)
        reasons = [tightest] if excess[tightest] > 1 else []
        change = offset / max(excess[tightest], 1.0) - self.step
        strain = float((np.abs(change) / most).max())
        if strain > 1 and Reason.ACCELERATION not in reasons:
            reasons.append(Reason.ACCELERATION)
        step = self.step + change / max(strain, 1.0)
        return self._moved(self.lead + step if reasons else target, step), reasons

    def braked(self, limits: Limits) -> "Motion":
        """One tick of the stop that `stopping_path` predicts."""
        step = self.step * (1 - 1 / max(self._ticks_to_stop(limits), 1.0))
        return self._moved(self.lead + step, step)

    def stopping_path(self, limits: Limits) -> Array:
        """This command and every one that braking from here would send, (K, n).

        All joints slow down in proportion, so the lead point keeps its direction.
        """
        ticks, window = max(self._ticks_to_stop(limits), 1.0), len(self.trail)
        speeds = np.maximum(1 - np.arange(1, math.ceil(ticks) + window - 1) / ticks, 0.0)
        ahead = speeds.cumsum()[:, None] * self.step
        offsets = np.concatenate([np.zeros((1, len(self.step))), self.trail - self.lead, ahead])
        sums = offsets.cumsum(axis=0)
        return self.lead + (sums[window:] - sums[:-window]) / window

    def _ticks_to_stop(self, limits: Limits) -> float:
        return float((np.abs(self.step) / limits.acceleration).max()) / limits.tick**2

    def _moved(self, lead: Array, step: Array) -> "Motion":
        return Motion(np.concatenate([self.trail[1:], lead[None]]), step)
