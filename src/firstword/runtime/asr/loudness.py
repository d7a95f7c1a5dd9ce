"""Tells by loudness alone where a talker is likely still speaking, for when the live pass makes out no word."""

from __future__ import annotations

from collections import deque

import numpy as np

from firstword.runtime.samples import Samples

_UNDER_TALKER_DB, _OVER_NOISE_DB = 12.0, 10.0
_TALKER_PERCENTILE, _NOISE_PERCENTILE = 80, 10


class Loudness:
    """The level of each of a stream's recent frames."""

    def __init__(self, frames: int) -> None:
        self._decibels: deque[float] = deque(maxlen=frames)

    def add(self, frame: Samples) -> None:
        self._decibels.append(10 * float(np.log10((frame.var() if len(frame) else 0) + 1e-12)))

    def like_speech(self, spoken: int) -> list[bool]:
        """For each frame, the newest first: whether it stands out of the noise, nearly as the last `spoken` frames do.

        So neither a steady noise counts, nor a talker in the background.
        """
        levels = np.array(self._decibels)[::-1]
        talker, noise = np.percentile(levels[:spoken], _TALKER_PERCENTILE), np.percentile(levels, _NOISE_PERCENTILE)
        return (levels > max(talker - _UNDER_TALKER_DB, noise + _OVER_NOISE_DB)).tolist()
