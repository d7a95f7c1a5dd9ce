"""Runs to rows: means, spreads over seeds, and paired intervals against the baseline."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from firstword.comparison.study import Measurements
from firstword.evaluation.intervals import Difference, paired_difference


class Metric(NamedTuple):
    """One metric of one row, over its seeds."""

    mean: float
    spread: float | None
    """The standard deviation over seeds."""
    values: list[float]


class RowSummary(NamedTuple):
    """One row of the results table: its metrics over seeds, and their differences from the baseline."""

    title: str
    seeds: int
    figures: dict[str, Metric]
    differences: dict[str, Difference]


def summarise(title: str, runs: Sequence[Measurements], baseline: Sequence[Measurements]) -> RowSummary:
    """Average a row's runs, and compare them with the baseline's by a paired bootstrap."""
    figures = {}
    for key in dict.fromkeys(key for run in runs for key in run.figures):
        if values := [value for run in runs if (value := run.figures.get(key)) is not None]:
            figures[key] = Metric(fmean(values), stdev(values) if len(values) > 1 else None, values)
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
