"""The level of a stream's audio, frame by frame."""

from __future__ import annotations

import numpy as np

from firstword.runtime.samples import NO_SAMPLES, Floats, Samples

SILENCE_DB = -120.0
_NOISE_PERCENTILE = 10


def decibels(samples: Samples, frame_samples: int) -> Floats:
    """The level of each whole frame, without any constant offset."""
    frames = samples[: len(samples) // frame_samples * frame_samples].reshape(-1, frame_samples)
    return 10 * np.log10(frames.var(1) + np.float32(10 ** (SILENCE_DB / 10)))


class Loudness:
    """The levels of a stream's recent frames, in decibels, by each frame's number from the stream's start."""

    def __init__(self, frame_samples: int) -> None:
        self._frame_samples = frame_samples
        self._levels: list[float] = []
        self._first = 0
        self._unfinished = NO_SAMPLES

    def append(self, samples: Samples) -> None:
        samples = np.concatenate([self._unfinished, samples])
        levels = decibels(samples, self._frame_samples)
        self._levels += levels.tolist()
        self._unfinished = samples[len(levels) * self._frame_samples :].copy()

    def forget_before(self, frame: int) -> None:
        count = min(max(frame - self._first, 0), len(self._levels))
        del self._levels[:count]
        self._first += count

    def _between(self, first: int, last: int) -> list[float]:
        return self._levels[max(first - self._first, 0) : max(last - self._first, 0)] or [SILENCE_DB]

    def peak(self, first: int, last: int) -> float:
        """The loudest of the frames from `first` up to `last`. Past the audio's end there is silence."""
        return max(self._between(first, last))

    def noise(self, last: int) -> float:
        """The level that the frames up to `last` fall to in their pauses."""
        levels = sorted(self._between(self._first, last))
        return levels[len(levels) * _NOISE_PERCENTILE // 100]
