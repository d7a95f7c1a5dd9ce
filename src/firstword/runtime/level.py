"""Brings up a recording that is far quieter than speech usually is. A live stream has no future to judge that by."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from firstword.runtime.audio import Block
from firstword.runtime.samples import NO_SAMPLES, Floats

_FRAMES_A_SECOND = 10
_QUIET_DB, _USUAL_DB, _MOST_DB = -35, -15, 60
_LEAST_RANGE_DB, _FLOOR_SHARE = 15, 0.1


def in_frames(blocks: Iterable[Block], frames_a_second: int) -> Iterator[tuple[Floats, int]]:
    """(frames, samples) as each block completes some, with their rate."""
    rest = NO_SAMPLES
    for samples, rate in blocks:
        size, rest = rate // frames_a_second, np.concatenate([rest, samples])
        if whole := len(rest) // size * size:
            yield rest[:whole].reshape(-1, size), rate
            rest = rest[whole:]


def levelled(read: Callable[[], Iterable[Block]]) -> Iterator[Block]:
    """The blocks as they are, unless even the loudest moment is quiet, and still stands out from the rest.

    `read` is called twice. The first reading ends at the first sound of a usual level.
    """
    gain, offset = _correction(read())
    for samples, rate in read():
        yield samples if gain == 1 else ((samples - offset) * gain).clip(-1, 1), rate


def _correction(blocks: Iterable[Block]) -> tuple[float, float]:
    """A gain, and the DC offset to take off before it."""
    levels, total, count = Counter[int](), 0.0, 0
    for frames, _ in in_frames(blocks, _FRAMES_A_SECOND):
        powers, total, count = frames.var(1), total + float(frames.mean(1).sum()), count + len(frames)
        levels.update((10 * np.log10(powers[np.ptp(frames, 1) > 0] + 1e-30)).round().astype(int).tolist())
        if levels and max(levels) >= _QUIET_DB:
            return 1.0, 0.0
    decibels, counts = np.array(sorted(levels.items()) or [(0, 1)]).T
    if decibels[-1] - decibels[counts.cumsum().searchsorted(_FLOOR_SHARE * counts.sum())] < _LEAST_RANGE_DB:
        return 1.0, 0.0  # steady noise, or silence
    return float(10 ** (min(_USUAL_DB - decibels[-1], _MOST_DB) / 20)), total / count
