"""Word and character error rates, with bootstrap intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jiwer
import numpy as np
from numpy.typing import NDArray
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from firstword.data.text import normalise, split_words
from firstword.runtime.asr.languages import language_code

_RESAMPLES = 1000
_KINDS = ("substitute", "delete", "insert")


@dataclass(frozen=True)
class EditCounts:
    """Each utterance's edit counts, in words or in characters, from which an error rate follows."""

    edits: NDArray[np.int64]
    """(utterances, 3): substitutions, deletions, insertions."""
    lengths: NDArray[np.int64]
    """(utterances,) units in each reference."""

    @property
    def rate(self) -> float:
        return float(self.edits.sum() / max(self.lengths.sum(), 1))

    def interval(self) -> tuple[float, float]:
        """The rate's 95% bootstrap interval."""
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


def standardised(texts: Sequence[str], language: str | None) -> list[str]:
    """Texts in a known language, through Whisper's normaliser for it, as the public leaderboards score them.

    English has one of its own, which also settles numbers, titles, contractions and British spellings.
    """
    if language is None:
        return list(texts)
    normaliser = EnglishTextNormalizer() if language_code(language) == "en" else BasicTextNormalizer()
    return list(map(normaliser, texts))


def word_errors(references: Sequence[str], hypotheses: Sequence[str]) -> EditCounts:
    """The edits behind the word error rate. A Chinese character counts as a word."""
    return _count_edits([align(split_words(r), split_words(h)) for r, h in zip(references, hypotheses, strict=True)])


def character_errors(references: Sequence[str], hypotheses: Sequence[str]) -> EditCounts:
    """The edits behind the character error rate. A space counts, except between two Chinese characters."""
    pairs = zip(references, hypotheses, strict=True)
    return _count_edits([jiwer.process_characters(normalise(r), normalise(h)).alignments[0] for r, h in pairs])


def _count_edits(alignments: list[list[jiwer.AlignmentChunk]]) -> EditCounts:
    edits = np.zeros((len(alignments), 3), np.int64)
    lengths = np.zeros(len(alignments), np.int64)
    for row, runs in enumerate(alignments):
        for run in runs:
            length = run.ref_end_idx - run.ref_start_idx
            lengths[row] += length
            if run.type in _KINDS:
                edits[row, _KINDS.index(run.type)] += max(length, run.hyp_end_idx - run.hyp_start_idx)
    return EditCounts(edits, lengths)


def _bootstrap(errors: NDArray[np.int64], lengths: NDArray[np.int64]) -> tuple[float, float]:
    """The central 95% of the rate, over resamplings of the utterances."""
    rng = np.random.default_rng(0)
    picks = (rng.integers(len(errors), size=len(errors)) for _ in range(_RESAMPLES))
    low, high = np.percentile([errors[pick].sum() / max(lengths[pick].sum(), 1) for pick in picks], [2.5, 97.5])
    return float(low), float(high)
