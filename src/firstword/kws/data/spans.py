"""Finds a word in its recording, and the places where running speech can be cut, from loudness alone."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firstword.runtime.samples import SAMPLE_RATE, Samples

_HOP = 160
_BAND_EDGES_HZ = np.array([100, 500, 900, 1400, 2000, 2800, 3800, 5200, 7600])
_ABOVE_BACKGROUND, _BELOW_PEAK = 6.0, 10**-2.8  # ratios of power
_SHORTEST_HOPS, _LONGEST_PAUSE_HOPS = 5, 30
_SILENT = 1e-9


def find_word(samples: Samples) -> tuple[int, int] | None:
    """The start and end, in samples, of the stretch with the most sound. None if nothing stands out.

    A stretch bridges pauses of up to 300 ms. A steady background, clicks and faint sounds do not belong to it.
    """
    if len(samples) < _SHORTEST_HOPS * _HOP:
        return None
    power = _above_background(_band_powers(samples))
    if power.max() < _SILENT:
        return None
    active = power > power.max() * _BELOW_PEAK
    runs = np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2).tolist()
    sound = np.concatenate([[0], np.cumsum(np.sqrt(power / power.max()) * active)])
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


def _band_powers(samples: Samples) -> Samples:
    """The power in each frequency band, (hops, bands). A median over 50 ms takes out clicks."""
    segments = sliding_window_view(np.pad(_differences(samples), _HOP // 2), 2 * _HOP)[::_HOP]
    spectra = np.abs(np.fft.rfft(segments * np.hanning(2 * _HOP).astype(np.float32))) ** 2 / _HOP**2
    bands = np.add.reduceat(spectra, _BAND_EDGES_HZ * 2 * _HOP // SAMPLE_RATE, axis=1)[:, :-1]
    return np.median(sliding_window_view(np.pad(bands, [(2, 2), (0, 0)], "edge"), _SHORTEST_HOPS, axis=0), axis=2)


def _above_background(bands: Samples) -> Samples:
    """Each hop's power over the bands' quiet levels. Digital silence is the background only if nothing else is."""
    total = bands.sum(1)
    recorded = total > _SILENT / 100
    if not recorded.any():
        return total
    power = (bands - _ABOVE_BACKGROUND * np.percentile(bands[recorded], 15, axis=0)).clip(min=0).sum(1)
    if np.count_nonzero(power) > _SHORTEST_HOPS:
        return power
    return np.zeros_like(total) if recorded.all() else total


def find_dips(samples: Samples) -> NDArray[np.int64]:
    """The samples at which speech is quietest for 100 ms around: mostly the edges of words and syllables."""
    hops = _differences(samples)[: len(samples) // _HOP * _HOP].reshape(-1, _HOP)
    level = 10 * np.log10(np.square(hops).mean(1) + 1e-12)
    if not len(level):
        return np.zeros(0, np.int64)
    around = sliding_window_view(np.pad(level, 10, "edge"), 21)
    return np.flatnonzero((level == around.min(1)) & (level < around.max(1) - 10)) * _HOP + _HOP // 2


def _differences(samples: Samples) -> Samples:
    """First differences of the samples, which have no offset and little rumble, and lift weak consonants."""
    return np.diff(samples, prepend=samples[:1])
