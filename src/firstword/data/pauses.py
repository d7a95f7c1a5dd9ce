"""Cuts a long recording where it is quietest."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from firstword.data.utterance import Utterance
from firstword.runtime.samples import NO_SAMPLES, Floats

_HOPS_A_SECOND = 50
_PAUSE_HOPS = 15


def cut_at_pauses(utterance: Utterance, longest_s: float) -> list[tuple[Utterance, float]]:
    """Cut a recording at its quietest places into pieces of at most `longest_s`, each with its seconds.

    The pieces have no transcripts, as nothing says where to cut one.
    """
    power, hop_s = _power(utterance)
    quiet = np.convolve(power, np.ones(_PAUSE_HOPS), "same") if len(power) else power
    longest = max(int(longest_s / hop_s), 4)
    start = 0
    pieces = []
    while start < len(power):
        end = len(power)
        if end - start > longest:
            first, last = start + longest // 3, min(start + longest, end - longest // 3)
            end = first + int(quiet[first:last].argmin())
        start_s, end_s = (utterance.start_s + hop * hop_s for hop in (start, end))
        name = f"{utterance.id}@{start_s:.2f}"
        pieces.append((replace(utterance, id=name, text=None, start_s=start_s, end_s=end_s), end_s - start_s))
        start = end
    return pieces


def _power(utterance: Utterance) -> tuple[Floats, float]:
    """The power of each 20 ms hop, and a hop's exact seconds. The audio passes through a block at a time."""
    power = []
    rest = NO_SAMPLES
    hop_s = 1 / _HOPS_A_SECOND
    for samples, rate in utterance.blocks():
        size = rate // _HOPS_A_SECOND
        rest = np.concatenate([rest, samples])
        whole = len(rest) // size * size
        hop_s = size / rate
        power += rest[:whole].reshape(-1, size).var(1).tolist()
        rest = rest[whole:]
    return np.array(power, np.float32), hop_s
