"""Writes a transducer's path as a CTC model would give it, for what scores, plots and learns from CTC outputs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from firstword.runtime.asr.text import BLANK
from firstword.runtime.samples import Floats

SLOTS = 2
"""To each of the transducer's frames, which leaves room for tokens that share one."""
_LOG_ZERO = -20.0


def as_spikes(tokens: Sequence[int], places: Sequence[int], log_probs: Floats, frames: int) -> Floats:
    """(SLOTS * frames, C) or more: blanks, and each token's (C,) `log_probs` at the end of its frame or soon after."""
    slots: list[int] = []
    for index, place in enumerate(places):
        free = slots[-1] + 1 + (tokens[index] == tokens[index - 1]) if slots else 0
        slots.append(max(SLOTS * (place + 1) - 1, free))
    spikes = np.full((max(SLOTS * frames, max(slots, default=0) + 1), log_probs.shape[1]), _LOG_ZERO, np.float32)
    spikes[:, BLANK] = 0
    spikes[slots] = log_probs
    return spikes
