"""Finds a word in its recording, and the places where running speech can be cut, from loudness alone."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firstword.runtime.samples import Samples

_HOP = 160
_BELOW_PEAK_DB, _ABOVE_FLOOR_DB = 28.0, 9.0
_SHORTEST_HOPS, _LONGEST_PAUSE_HOPS = 5, 30
_SILENT_DB = -85.0


def find_word(samples: Samples) -> tuple[int, int] | None:
    """The start and end, in samples, of the stretch with the most sound. None if nothing stands out.

    A stretch bridges pauses of up to 300 ms. Clicks, and faint sounds apart from the word, do not belong to it.
    """
    level = _loudness_db(samples)
    if len(level) < _SHORTEST_HOPS:
        return None
    held = np.median(sliding_window_view(np.pad(level, 2, "edge"), _SHORTEST_HOPS), axis=1)  # a click is shorter
    peak = held.max()
    if peak < _SILENT_DB:
        return None
    floor = min(np.percentile(held[held > _SILENT_DB - 15], 10), peak - 2 * _ABOVE_FLOOR_DB)
    active = held > max(peak - _BELOW_PEAK_DB, floor + _ABOVE_FLOOR_DB)
    runs = np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2).tolist()
    sound = np.concatenate([[0], np.cumsum(10 ** ((held - peak) / 20) * active)])
    stretches: list[list[int]] = []
    for start, end in runs:
        if sound[end] - sound[start] < 0.4:
            continue
        if stretches and start - stretches[-1][1] <= _LONGEST_PAUSE_HOPS:
            stretches[-1][1] = end
        else:
            stretches.append([start, end])
    start, end = max(stretches, key=lambda stretch: sound[stretch[1]] - sound[stretch[0]])
    return start * _HOP, end * _HOP


def find_dips(samples: Samples) -> NDArray[np.int64]:
    """The samples at which speech is quietest for 100 ms around: mostly the edges of words and syllables."""
    level = _loudness_db(samples)
    if not len(level):
        return np.zeros(0, np.int64)
    around = sliding_window_view(np.pad(level, 10, "edge"), 21)
    return np.flatnonzero((level == around.min(1)) & (level < around.max(1) - 10)) * _HOP + _HOP // 2


def _loudness_db(samples: Samples) -> NDArray[np.float32]:
    """Of each 10 ms. The first difference removes any offset and most rumble, and lifts weak consonants."""
    hops = np.diff(samples, prepend=samples[:1])[: len(samples) // _HOP * _HOP].reshape(-1, _HOP)
    return 10 * np.log10(np.square(hops).mean(1) + 1e-12)
