"""The failure monitor: falling value, surprise and crowding, against what successes seldom reach."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat

from vla.runtime.world.types import ROOM, Belief
from vla_configs import Config
from vla_safety.types import Array

DISCOUNT = 0.98  # for each step
SOON = 3  # steps
_HOPELESS = 0.003  # values below this are all alike
_CALMING = 0.7  # the share of the surprise that is left a step later
# Each signal's reason, and the share of successes that stay under its threshold.
_SIGNALS = {
    "shortfall": ("the chance of success has fallen", 0.97),
    "surprise": ("what I see is not what I expected", 0.99),
    "crowding": ("I am about to touch something", 0.965),
}


@dataclass(frozen=True)
class Worry:
    """On the way to success, value grows by 1 / `DISCOUNT` a step. A fall or a stall leaves a shortfall."""

    shortfall: float = 0.0  # in log value
    surprise: float = 0.0
    crowding: float = 0.0  # metres of `ROOM` that a landmark is about to take up
    log_value: float | None = None

    def after(self, belief: Belief, clearances: Array, steps: int = 1) -> "Worry":
        """`clearances` are imagined along the motion that was chosen."""
        log_value = math.log(max(belief.value, 0.0) + _HOPELESS)
        if self.log_value is None:  # the first sight of a table is no surprise
            return Worry(log_value=log_value)
        missed = self.log_value - steps * math.log(DISCOUNT) - log_value
        crowding = max(ROOM - float(clearances[:SOON].min()), 0.0)
        surprise = _CALMING**steps * self.surprise + belief.surprise
        return Worry(max(self.shortfall + missed, 0.0), surprise, crowding, log_value)


class Thresholds(Config):
    shortfall: PositiveFloat
    surprise: PositiveFloat
    crowding: PositiveFloat
    successes: int  # that they were calibrated on

    @staticmethod
    def calibrate(successes: Iterable[Sequence[tuple[Belief, Array]]]) -> "Thresholds":
        """From each step's belief and clearances, in successes that the model was not trained on."""
        peaks = []
        for episode in successes:
            worries = [Worry()]
            for belief, clearances in episode:
                worries.append(worries[-1].after(belief, clearances))
            peaks.append({name: max(getattr(worry, name) for worry in worries) for name in _SIGNALS})
        thresholds = {
            name: float(np.quantile([peak[name] for peak in peaks], share, method="higher")) + 1e-6
            for name, (_, share) in _SIGNALS.items()
        }
        return Thresholds(**thresholds, successes=len(peaks))

    def risk(self, worry: Worry) -> tuple[float, str | None]:
        """The risk and, from 1 up, the reason to warn."""
        risk, reason = max(
            (getattr(worry, name) / getattr(self, name), reason) for name, (reason, _) in _SIGNALS.items()
        )
        return risk, reason if risk >= 1 else None
