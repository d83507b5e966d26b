"""Intervals for rates, and for the difference between two."""

import math
from collections.abc import Sequence

import numpy as np

_Z95, _RESAMPLES, _FEW = 1.959964, 20_000, 10


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    """The 95% score interval for a rate."""
    centre = successes + _Z95**2 / 2
    half = _Z95 * math.sqrt(successes * (count - successes) / count + _Z95**2 / 4)
    low, high = ((centre + sign * half) / (count + _Z95**2) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def paired_gain(first: Sequence[bool], second: Sequence[bool]) -> dict[str, object]:
    """`first` less `second`, in points, with a 95% interval over the pairs."""
    gaps = np.subtract(first, second, dtype=float)
    counts = np.array([np.sum(gaps == gap) for gap in (-1, 0, 1)])
    # A bootstrap is too sure of itself when few pairs differ, or when all have the same gap.
    enough = counts[0] + counts[2] >= _FEW and counts.max() < len(gaps)
    interval = _bootstrap(counts) if enough else _bonett_price(counts)
    return {"points": 100 * float(gaps.mean()), "ci95": interval.tolist()}


def _bootstrap(counts: np.ndarray) -> np.ndarray:
    pairs = counts.sum()
    means = np.random.default_rng(0).multinomial(pairs, counts / pairs, _RESAMPLES) @ (-100, 0, 100) / pairs
    return np.array(np.quantile(means, [0.025, 0.975]))


def _bonett_price(counts: np.ndarray) -> np.ndarray:
    """The normal interval, after one more loss and one more win are added."""
    pairs = counts.sum() + 2
    lost, won = (counts[[0, 2]] + 1) / pairs
    half = _Z95 * math.sqrt((won + lost - (won - lost) ** 2) / pairs)
    return 100 * np.clip([won - lost - half, won - lost + half], -1, 1)
