"""Where the monitor's signals become doubts, and how that is fitted to the outcomes of runs."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from vla_configs import Config
from vla_safety.errors import InputError
from vla_safety.types import Array

SIGNALS = ("crowding", "aside", "astray", "overdue", "fall")
_MISS = 2.0  # how many needless calls for help an unflagged failure is as bad as
_FEWEST, _CHOICES = 5, 10  # runs of each outcome; thresholds tried for each signal
_SPARE = 1.15  # a factor on the highest peak among the successes that are to pass


class Thresholds(Config):
    """A value for each of `SIGNALS`. A fit goes no lower than the defaults."""

    crowding: PositiveFloat = 0.03  # metres of its room that an obstacle is about to take from the arm
    aside: PositiveFloat = 0.14  # from the hand to the target as it lets go, in heights of the picture / 2
    astray: PositiveFloat = 0.13  # from the object to its target, in u and v, once it has been let go
    overdue: PositiveFloat = 1.5  # times the task's usual time
    fall: PositiveFloat = 0.03  # metres of height that an obstacle has lost
    runs: int = 0  # that they were fitted to

    @staticmethod
    def fit(peaks: Array, succeeded: NDArray[np.bool_]) -> "Thresholds":
        """Those that would have cost least, given each run's highest signals (N, SIGNALS).

        One that few failures have reached stays as it is, since the runs do not show what it is there for.
        """
        if min(succeeded.sum(), (~succeeded).sum()) < _FEWEST:
            raise InputError(
                f"the monitor is fitted to {_FEWEST} or more successes and as many failures, and there are "
                f"{succeeded.sum()} and {(~succeeded).sum()}; record more rollouts, some with --planner off"
            )
        highest = _SPARE * -np.sort(-peaks[succeeded], axis=0)[:_CHOICES]
        defaults = np.array([getattr(Thresholds(), name) for name in SIGNALS])
        is_shown = (peaks[~succeeded] > defaults).sum(axis=0) >= _FEWEST
        choices = np.maximum(highest * is_shown, defaults).T

        def cost(thresholds: tuple[float, ...]) -> float:
            flagged = (peaks >= thresholds).any(axis=1)
            return float((flagged & succeeded).sum() + _MISS * (~flagged & ~succeeded).sum())

        best = min(product(*(np.unique(each)[::-1].tolist() for each in choices)), key=cost)
        return Thresholds(**dict(zip(SIGNALS, np.round(best, 4).tolist(), strict=True)), runs=len(peaks))
