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

from firstword.data.text import APOSTROPHES, normalise, split_words
from firstword.runtime.asr.languages import language_code

_RESAMPLES, _LEAST_UTTERANCES = 1000, 5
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

    @property
    def stated_rate(self) -> float | None:
        """The rate, unless nothing was said."""
        return self.rate if self.lengths.any() else None

    def interval(self) -> tuple[float, float] | None:
        """The rate's 95% bootstrap interval, if there are enough utterances to draw from."""
        return (
            _bootstrap(self.edits.sum(1), self.lengths) if np.count_nonzero(self.lengths) >= _LEAST_UTTERANCES else None
        )

    def details(self) -> dict[str, Any]:
        substitutions, deletions, insertions = self.edits.sum(0).tolist()
        return {
            "substitutions": substitutions,
            "deletions": deletions,
            "insertions": insertions,
            "reference_length": int(self.lengths.sum()),
            "interval": (interval := self.interval()) and list(interval),
        }


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[jiwer.AlignmentChunk]:
    """The runs of matches and edits between two lists of words."""
    return jiwer.process_words(" ".join(reference), " ".join(hypothesis)).alignments[0]


def normaliser_language(references: Sequence[str], language: str | None) -> str:
    """The language to normalise for: the one given, or English if the references are in its letters."""
    letters = [char.isascii() for text in references for char in text.translate(APOSTROPHES) if char.isalpha()]
    return language or ("en" if sum(letters) >= 0.998 * len(letters) else "other")


def standardised(texts: Sequence[str], language: str | None) -> list[str]:
    """Texts through Whisper's normaliser for their language, as the public leaderboards score them; with None, as is.

    English has one of its own, which also settles numbers, titles, contractions and British spellings.
    """
    if language is None:
        return list(texts)
    is_english = language_code(language) == "en"
    normaliser = EnglishTextNormalizer() if is_english else BasicTextNormalizer(preserve_marks=True)
    return [normaliser(text.translate(APOSTROPHES)) for text in texts]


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
