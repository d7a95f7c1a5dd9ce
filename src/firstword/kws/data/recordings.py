"""Recordings of single words in memory, each with the place of its word."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firstword.data.left_out import LeftOut
from firstword.data.utterance import Utterance
from firstword.kws.data.spans import find_word
from firstword.progress import track
from firstword.runtime.kws.classes import SILENCE
from firstword.runtime.samples import SAMPLE_RATE

LONGEST_PHRASE_S = 2.0
_MARGIN = 3 * SAMPLE_RATE // 10


@dataclass(frozen=True)
class Recording:
    """One spoken word in memory: its source clip, its samples, and the word's start and end among them."""

    clip: Utterance
    samples: NDArray[np.float16]
    """The word, at an RMS of 1, and up to 300 ms on each side of it."""
    start: int
    end: int


def load_recordings(clips: Sequence[Utterance], keywords: Sequence[str], purpose: str) -> list[Recording]:
    """Decode the clips, and find the word in each.

    Clips of silence are passed over; others that cannot be used are counted.
    """
    clips = [clip for clip in clips if clip.text != SILENCE]
    left_out = LeftOut(purpose, len(clips))
    recordings = []
    for clip, samples in left_out.readable(track(clips, f"finding the words in {purpose} clips"), Utterance.samples):
        span = find_word(samples)
        if span is None:
            left_out.add(clip, "in which no word stands out")
        elif span[1] - span[0] > LONGEST_PHRASE_S * SAMPLE_RATE and clip.text in keywords:
            left_out.add(clip, f"with over {LONGEST_PHRASE_S:g} s of sound: too long a phrase, or too busy a room")
        else:
            first = max(span[0] - _MARGIN, 0)
            kept = samples[first : span[1] + _MARGIN]
            start, end = span[0] - first, span[1] - first
            kept = (kept - kept.mean()) / kept[start:end].std()
            recordings.append(Recording(clip, kept.astype(np.float16), start, end))
    left_out.report()
    return recordings
