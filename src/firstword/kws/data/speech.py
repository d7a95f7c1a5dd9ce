"""Negatives in memory, to cut training clips from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from firstword.data.ctm import WordEnd
from firstword.data.pieces import decoded
from firstword.data.utterance import Utterance
from firstword.kws.data.spans import find_dips
from firstword.progress import track
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import SAMPLE_RATE, Samples


class Speech:
    """Running speech without keywords, end to end in memory, and the places at which words can be cut from it.

    Those are the word ends of an alignment, where a piece has one, and dips in loudness elsewhere.
    """

    def __init__(
        self, pieces: Mapping[Utterance, float], alignments: Mapping[Utterance, Sequence[WordEnd]], purpose: str
    ) -> None:
        samples = np.empty(sum(round((seconds + 1) * SAMPLE_RATE) for seconds in pieces.values()), np.int16)
        cuts = [np.zeros(1, np.int64)]
        filled = 0
        for piece, sound in track(decoded(pieces, purpose), f"decoding {purpose} audio", len(pieces)):
            sound = sound[: len(samples) - filled]
            ends = [round(word.end_s * SAMPLE_RATE) for word in alignments.get(piece, ()) if word.end_s]
            cuts.append(filled + (np.array(ends) if ends else find_dips(sound)).clip(max=len(sound)))
            samples[filled : filled + len(sound)] = sound * (32767 / max(np.abs(sound).max(initial=0), 1e-4))
            filled += len(sound)
        if filled < SAMPLE_RATE:
            raise FirstwordError(f"there is under a second of {purpose} audio; give minutes, or better hours")
        self.samples: NDArray[np.int16] = samples[:filled]
        self.cuts: NDArray[np.int64] = np.unique(np.concatenate([*cuts, [filled]]))

    def window(self, end: int, length: int) -> Samples:
        """The `length` samples before `end`, in [-1, 1]. They wrap around at both ends."""
        inside = length <= end <= len(self.samples)
        part = self.samples[end - length : end] if inside else self.samples.take(range(end - length, end), mode="wrap")
        return part * np.float32(1 / 32768)

    def word(self, length: int, rng: np.random.Generator) -> Samples:
        """A random word-like excerpt: from one cut to a later one, about `length` samples apart."""
        first = int(rng.integers(len(self.cuts) - 1))
        later = self.cuts[first + 1 : first + 24] - self.cuts[first]
        length = min(int(later[np.abs(later - length).argmin()]), 2 * length)
        return self.window(int(self.cuts[first]) + length, length)
