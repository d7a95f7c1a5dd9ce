"""95% intervals for a share, a count, and the difference of two error rates."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Z = 1.959964
_RESAMPLES = 2000


class Difference(NamedTuple):
    """The difference of two error rates, with its 95% bootstrap interval."""

    mean: float
    low: float
    high: float


def share_interval(share: float, trials: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share that was seen in so many trials."""
    pull = _Z**2 / trials
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max((share + pull / 2 - half) / (1 + pull), 0.0), min((share + pull / 2 + half) / (1 + pull), 1.0)


def count_interval(count: int) -> tuple[float, float]:
    """The 95% interval for a Poisson count, by Byar's approximation of the exact one."""

    def bound(n: int, z: float) -> float:
        return n * (1 - 1 / (9 * n) + z / (3 * math.sqrt(n))) ** 3

    return bound(count, -_Z) if count else 0.0, bound(count + 1, _Z)


def paired_difference(ours: NDArray[np.int64], theirs: NDArray[np.int64], lengths: NDArray[np.int64]) -> Difference:
    """Our error rate less theirs, by a paired bootstrap.

    It takes (seeds, utterances) error counts. Utterances are resampled in pairs, and each system's seeds by themselves.
    """
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(len(lengths), size=len(lengths)), minlength=len(lengths))
        own, other = (rng.choice(errors @ times, len(errors)).mean() for errors in (ours, theirs))
        rates.append((own - other) / max(lengths @ times, 1))
    mean = (ours.sum(1).mean() - theirs.sum(1).mean()) / max(lengths.sum(), 1)
    return Difference(float(mean), *np.percentile(rates, [2.5, 97.5]).tolist())
