"""Runs to rows: means, spreads over seeds, and paired intervals against the baseline."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.comparison.study import Measured

_RESAMPLES = 2000


class Figure(NamedTuple):
    mean: float
    spread: float | None
    """The standard deviation over seeds."""
    values: list[float]


class Difference(NamedTuple):
    """This row less the baseline, with the central 95% of it."""

    mean: float
    low: float
    high: float


class RowSummary(NamedTuple):
    title: str
    seeds: int
    figures: dict[str, Figure]
    differences: dict[str, Difference]


def summarise(title: str, runs: Sequence[Measured], baseline: Sequence[Measured]) -> RowSummary:
    figures = {}
    for key in dict.fromkeys(key for run in runs for key in run.figures):
        if values := [value for run in runs if (value := run.figures.get(key)) is not None]:
            figures[key] = Figure(fmean(values), stdev(values) if len(values) > 1 else None, values)
    shared = [key for key in runs[0].counts if baseline and runs is not baseline and key in baseline[0].counts]
    differences = {
        key: paired_difference(
            np.array([run.counts[key] for run in runs]),
            np.array([run.counts[key] for run in baseline]),
            np.array(runs[0].lengths),
        )
        for key in shared
    }
    return RowSummary(title, len(runs), figures, differences)


def paired_difference(ours: NDArray[np.int64], theirs: NDArray[np.int64], lengths: NDArray[np.int64]) -> Difference:
    """From (seeds, utterances) counts. Utterances are resampled in pairs, and each side's seeds by themselves."""
    rng, rates = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(len(lengths), size=len(lengths)), minlength=len(lengths))
        own, other = (rng.choice(side @ times, len(side)).mean() for side in (ours, theirs))
        rates.append((own - other) / max(lengths @ times, 1))
    mean = (ours.sum(1).mean() - theirs.sum(1).mean()) / max(lengths.sum(), 1)
    return Difference(float(mean), *np.percentile(rates, [2.5, 97.5]).tolist())
