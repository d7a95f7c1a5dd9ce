"""Speech that the offline model skipped. Given several talkers in one clip, a transducer may leave one out whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import numpy as np

from firstword.runtime.asr.loudness import decibels
from firstword.runtime.events import Word
from firstword.runtime.samples import SAMPLE_RATE, Samples

_SHORTEST_GAP_S = 1.2
_WORD_MARGIN_S = 0.32  # a word's sound reaches so far past its tokens
_FRAME, _MARGIN_FRAMES, _LEAST_LOUD_FRAMES = SAMPLE_RATE // 25, 8, 12
_OVER_NOISE_DB = 12.0
_LEAST_WORDS, _LEAST_CONFIDENCE = 3, 0.6
"""Less than that is what either pass may make of a noise."""


def with_gaps_filled(
    words: Sequence[Word], start_s: float, end_s: float, words_between: Callable[[float, float], Sequence[Word]]
) -> list[Word]:
    """A clip's words, and in each long gap among them what `words_between` finds there, if that is a sentence."""
    filled = list(words)
    for first_s, last_s in _gaps(words, start_s, end_s):
        found = words_between(first_s, last_s)
        if len(found) >= _LEAST_WORDS and fmean(word.confidence for word in found) >= _LEAST_CONFIDENCE:
            filled += found
    return sorted(filled, key=lambda word: word.start)


def _gaps(words: Sequence[Word], start_s: float, end_s: float) -> Iterator[tuple[float, float]]:
    firsts = [start_s, *(word.end + _WORD_MARGIN_S for word in words)]
    lasts = [*(word.start - _WORD_MARGIN_S for word in words), end_s]
    return ((first, last) for first, last in zip(firsts, lasts, strict=True) if last - first >= _SHORTEST_GAP_S)


def sounding_part(samples: Samples) -> slice | None:
    """From the first to the last sound that stands out of the noise; None if there is too little for a sentence."""
    levels = decibels(samples, _FRAME)
    loud = np.flatnonzero(levels > np.percentile(levels, 10) + _OVER_NOISE_DB)
    if len(loud) < _LEAST_LOUD_FRAMES:
        return None
    return slice(max(loud[0] - _MARGIN_FRAMES, 0) * _FRAME, (loud[-1] + 1 + _MARGIN_FRAMES) * _FRAME)
