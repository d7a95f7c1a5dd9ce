"""95% intervals for a share, a count, and the difference of two error rates."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Z = 1.959964
_RESAMPLES = 2000


class Difference(NamedTuple):
    """One rate less another, with the central 95% of it."""

    mean: float
    low: float
    high: float


def share_interval(share: float, trials: int) -> tuple[float, float]:
    """Wilson's."""
    pull = _Z**2 / trials
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max((share + pull / 2 - half) / (1 + pull), 0.0), min((share + pull / 2 + half) / (1 + pull), 1.0)


def count_interval(count: int) -> tuple[float, float]:
    """For a Poisson count, by Byar's approximation of the exact interval."""

    def bound(n: int, z: float) -> float:
        return n * (1 - 1 / (9 * n) + z / (3 * math.sqrt(n))) ** 3

    return bound(count, -_Z) if count else 0.0, bound(count + 1, _Z)


def paired_difference(ours: NDArray[np.int64], theirs: NDArray[np.int64], lengths: NDArray[np.int64]) -> Difference:
    """From (seeds, utterances) counts. Utterances are resampled in pairs, and each side's seeds by themselves."""
    rng, rates = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(len(lengths), size=len(lengths)), minlength=len(lengths))
        own, other = (rng.choice(side @ times, len(side)).mean() for side in (ours, theirs))
        rates.append((own - other) / max(lengths @ times, 1))
    mean = (ours.sum(1).mean() - theirs.sum(1).mean()) / max(lengths.sum(), 1)
    return Difference(float(mean), *np.percentile(rates, [2.5, 97.5]).tolist())
