"""95% intervals for a share and for a count."""

from __future__ import annotations

import math

_Z = 1.959964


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
