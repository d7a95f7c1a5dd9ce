"""Cuts a long recording where it is quietest."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from firstword.data.utterance import Utterance
from firstword.runtime.samples import NO_SAMPLES, Floats

_FRAMES_A_SECOND, _PAUSE_FRAMES = 50, 15


def cut_at_pauses(utterance: Utterance, longest_s: float) -> list[tuple[Utterance, float]]:
    """Pieces of at most `longest_s`, with their seconds. They have no transcripts, as nothing says where to cut one."""
    power, frame_s = _power(utterance)
    quiet = np.convolve(power, np.ones(_PAUSE_FRAMES), "same") if len(power) else power
    longest, start = max(int(longest_s / frame_s), 4), 0
    pieces = []
    while start < len(power):
        end = len(power)
        if end - start > longest:
            first, last = start + longest // 3, min(start + longest, end - longest // 3)
            end = first + int(quiet[first:last].argmin())
        start_s, end_s = (utterance.start_s + frame * frame_s for frame in (start, end))
        name = f"{utterance.id}@{start_s:.2f}"
        pieces.append((replace(utterance, id=name, text=None, start_s=start_s, end_s=end_s), end_s - start_s))
        start = end
    return pieces


def _power(utterance: Utterance) -> tuple[Floats, float]:
    """Each frame's, with the frame's length. The audio passes through a block at a time."""
    power, rest, frame_s = [], NO_SAMPLES, 1 / _FRAMES_A_SECOND
    for samples, rate in utterance.blocks():
        size, rest = rate // _FRAMES_A_SECOND, np.concatenate([rest, samples])
        whole, frame_s = len(rest) // size * size, size / rate
        power += rest[:whole].reshape(-1, size).var(1).tolist()
        rest = rest[whole:]
    return np.array(power, np.float32), frame_s
