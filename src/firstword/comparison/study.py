"""What a comparison needs from a task, and what a run gives back."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from pydantic import BaseModel, ValidationError

from firstword.comparison.plan import Run
from firstword.files import write_text

VALIDATION = "validation"


class Measurements(BaseModel):
    """One model's figures on one corpus."""

    figures: dict[str, float | None]
    counts: dict[str, list[int]]
    """For a figure that is a share of `lengths`, each utterance's count. The paired bootstrap resamples these."""
    lengths: list[int]


Scores = dict[str, Measurements]
"""By corpus."""


class Column(NamedTuple):
    """A column of the results table: the figures that it shows, its title, and their format."""

    keys: tuple[str, ...]
    title: str
    style: str
    """A format; one that ends in % is for a share."""


class Study(Protocol):
    """One task's side of a comparison: how its models are trained and scored, and its table's columns.

    It is pickled for the worker processes, and each reads the corpora for itself.
    """

    columns: tuple[Column, ...]
    error: Column
    """The figure to plot, with `against` if that is given and was measured."""

    @property
    def against(self) -> Column | None: ...

    def check(self) -> None:
        """Refuse bad data now, and not after training."""
        ...

    def teach(self) -> Scores | None:
        """Make the shared teacher if it is not there. Return its scores, if it has a row of its own."""
        ...

    def run(self, run: Run) -> dict[str, Scores]:
        """Train and score one run, and return its scores by row. What is done is not done again."""
        ...

    def timed(self, run: Run) -> dict[str, float]:
        """Measure the figures that need an idle machine."""
        ...

    def caption(self, corpus: str) -> str: ...


class _CachedScores(BaseModel):
    """A file of scores, with a record of the inputs that they were measured on."""

    inputs: str
    scores: Scores


def cached_scores(path: Path, inputs: str, measure: Callable[[], Scores]) -> Scores:
    """Return the scores in `path` if they are of these `inputs`; else measure new ones, and store them there."""
    try:
        if (stored := _CachedScores.model_validate_json(path.read_bytes())).inputs == inputs:
            return stored.scores
    except (FileNotFoundError, ValidationError):
        pass
    scores = measure()
    write_text(path, _CachedScores(inputs=inputs, scores=scores).model_dump_json())
    return scores


def name_corpora(tests: list[Path]) -> dict[str, Path]:
    """Name each corpus by as much of its path's end as tells them apart."""
    parts = [path.resolve().parts for path in tests]
    depth = next(n for n in range(1, 999) if len({each[-n:] for each in parts} - {(VALIDATION,)}) == len(set(parts)))
    return {"/".join(each[-depth:]): path for each, path in zip(parts, tests, strict=True)}
