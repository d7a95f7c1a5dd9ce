"""Cuts unbroken speech into clips for the offline model, and joins their words up again.

Each clip runs on past its cuts, so that a word at one is heard whole twice, and is then kept once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from firstword.runtime.asr.loudness import decibels
from firstword.runtime.asr.words import letters_of
from firstword.runtime.events import Word
from firstword.runtime.samples import SAMPLE_RATE, Samples

CONTEXT = int(1.2 * SAMPLE_RATE)
"""The samples that are heard on either side of a cut."""

_STEP, _PAUSE_STEPS = SAMPLE_RATE // 50, 12
_LEVEL_STEP, _LONG_PAUSE_STEPS, _LEAST_CLIP_STEPS = SAMPLE_RATE // 10, 6, 30
_UNDER_SPEECH_DB, _STEADY_DB = 20.0, 6.0
_SAME_WORD_S = 0.33  # two hearings place one word within this


class Recording:
    """The recent part of a stream's 16 kHz audio, by each sample's number from the stream's start."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._first = 0

    @property
    def end(self) -> int:
        return self._first + len(self._bytes) // 4

    def append(self, samples: Samples) -> None:
        self._bytes += samples.tobytes()

    def between(self, start: int, end: int) -> Samples:
        """A copy of as much of this span as has come."""
        assert start >= self._first
        return np.frombuffer(self._bytes[4 * (start - self._first) : 4 * (end - self._first)], np.float32)

    def forget_before(self, sample: int) -> None:
        count = max(min(sample, self.end) - self._first, 0)
        del self._bytes[: 4 * count]
        self._first += count

    def pause_before(self, start: int, longest: int) -> int:
        """Where to cut speech that began at `start`: amid the quietest moment in the last third of `longest`."""
        first = start + 2 * longest // 3
        samples = self.between(first, start + longest)
        steps = samples[: len(samples) // _STEP * _STEP].reshape(-1, _STEP)
        if len(steps) < _PAUSE_STEPS:
            return start + longest
        loudness = np.convolve(steps.std(1), np.ones(_PAUSE_STEPS), "valid")
        return first + (len(loudness) - 1 - int(loudness[::-1].argmin()) + _PAUSE_STEPS // 2) * _STEP

    def long_pause(self, start: int, end: int) -> int | None:
        """The middle of the first pause in this span that is long enough to cut at with no context, if there is one.

        It is far under the sound before it, and steady, which a much fainter talker would not be.
        """
        levels = decibels(self.between(start, end), _LEVEL_STEP)
        if len(levels) < _LONG_PAUSE_STEPS:
            return None
        windows = np.lib.stride_tricks.sliding_window_view(levels, _LONG_PAUSE_STEPS)
        peaks = windows.max(1)
        is_pause = (peaks < np.maximum.accumulate(levels)[: len(peaks)] - _UNDER_SPEECH_DB) & (
            peaks < np.median(windows, 1) + _STEADY_DB
        )
        is_pause[:_LEAST_CLIP_STEPS] = False
        return start + (int(is_pause.argmax()) + _LONG_PAUSE_STEPS // 2) * _LEVEL_STEP if is_pause.any() else None


class Joiner:
    """Takes the words of overlapping clips, in order, and gives each word once."""

    def __init__(self) -> None:
        self._last: Word | None = None
        self._cut_s = 0.0

    def new_words(self, words: Sequence[Word], cut_s: float) -> list[Word]:
        """Those of the next clip's words that follow all that were given, and that start before `cut_s`."""
        new = [word for word in words[self._first_new(words) :] if word.start < cut_s]
        if self._last:
            floor = self._last.start
            new = [replace(word, start=max(word.start, floor), end=max(word.end, floor)) for word in new]
        self._last, self._cut_s = new[-1] if new else self._last, cut_s
        return new

    def _first_new(self, words: Sequence[Word]) -> int:
        if last := self._last:
            same = [index for index, word in enumerate(words) if letters_of(word.text) == letters_of(last.text)]
            nearest = min(reversed(same), key=lambda index: abs(words[index].start - last.start), default=None)
            if nearest is not None and abs(words[nearest].start - last.start) <= _SAME_WORD_S:
                return nearest + 1
        # Heard differently, or not at all. The clip before had the say on whatever lies well before the cut.
        edge = max(last.end if last else 0.0, self._cut_s - _SAME_WORD_S)
        return next((index for index, word in enumerate(words) if word.start + word.end >= 2 * edge), len(words))
