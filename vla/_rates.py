"""Intervals for rates, and for the difference between two."""

import math
from collections.abc import Sequence

import numpy as np

_Z95, _RESAMPLES = 1.959964, 20_000


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    """The 95% score interval for a rate."""
    centre = successes + _Z95**2 / 2
    half = _Z95 * math.sqrt(successes * (count - successes) / count + _Z95**2 / 4)
    low, high = ((centre + sign * half) / (count + _Z95**2) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def paired_gain(first: Sequence[bool], second: Sequence[bool]) -> dict[str, object]:
    """`first` less `second`, in points, with a bootstrap 95% interval over the pairs."""
    gaps = np.subtract(first, second, dtype=float)
    shares = [(gaps == gap).mean() for gap in (-1, 0, 1)]
    means = np.random.default_rng(0).multinomial(len(gaps), shares, _RESAMPLES) @ (-100, 0, 100) / len(gaps)
    return {"points": 100 * float(gaps.mean()), "ci95": np.quantile(means, [0.025, 0.975]).tolist()}
