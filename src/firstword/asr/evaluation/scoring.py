"""Word and character error rates, with bootstrap intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jiwer
import numpy as np
from numpy.typing import NDArray

from firstword.data.text import normalise, split_words

_RESAMPLES = 1000
_KINDS = ("substitute", "delete", "insert")


@dataclass(frozen=True)
class Errors:
    edits: NDArray[np.int64]
    """(utterances, 3): substitutions, deletions, insertions."""
    lengths: NDArray[np.int64]
    """(utterances,) units in each reference."""

    @property
    def rate(self) -> float:
        return float(self.edits.sum() / max(self.lengths.sum(), 1))

    def interval(self) -> tuple[float, float]:
        return _bootstrap(self.edits.sum(1), self.lengths)

    def details(self) -> dict[str, Any]:
        substitutions, deletions, insertions = self.edits.sum(0).tolist()
        return {
            "substitutions": substitutions,
            "deletions": deletions,
            "insertions": insertions,
            "reference_length": int(self.lengths.sum()),
            "interval": list(self.interval()),
        }


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[jiwer.AlignmentChunk]:
    """The runs of matches and edits between two lists of words."""
    return jiwer.process_words(" ".join(reference), " ".join(hypothesis)).alignments[0]


def word_errors(references: Sequence[str], hypotheses: Sequence[str]) -> Errors:
    """A Chinese character counts as a word."""
    return _count([align(split_words(r), split_words(h)) for r, h in zip(references, hypotheses, strict=True)])


def character_errors(references: Sequence[str], hypotheses: Sequence[str]) -> Errors:
    """A space counts as a character, except between two Chinese ones."""
    pairs = zip(references, hypotheses, strict=True)
    return _count([jiwer.process_characters(normalise(r), normalise(h)).alignments[0] for r, h in pairs])


def _count(alignments: list[list[jiwer.AlignmentChunk]]) -> Errors:
    edits, lengths = np.zeros((len(alignments), 3), np.int64), np.zeros(len(alignments), np.int64)
    for row, chunks in enumerate(alignments):
        for chunk in chunks:
            length = chunk.ref_end_idx - chunk.ref_start_idx
            lengths[row] += length
            if chunk.type in _KINDS:
                edits[row, _KINDS.index(chunk.type)] += max(length, chunk.hyp_end_idx - chunk.hyp_start_idx)
    return Errors(edits, lengths)


def _bootstrap(errors: NDArray[np.int64], lengths: NDArray[np.int64]) -> tuple[float, float]:
    """The central 95% of the rate, over resamplings of the utterances."""
    rng = np.random.default_rng(0)
    picks = (rng.integers(len(errors), size=len(errors)) for _ in range(_RESAMPLES))
    low, high = np.percentile([errors[pick].sum() / max(lengths[pick].sum(), 1) for pick in picks], [2.5, 97.5])
    return float(low), float(high)
