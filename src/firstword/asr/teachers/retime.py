"""Moves a CTC teacher's frames to the student's frame rate."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.asr.text import BLANK

Indices = NDArray[np.int64]


def spikes(best: Indices) -> tuple[Indices, Indices, Indices]:
    """The tokens of a greedy CTC path, with the first and last frame of each."""
    firsts = np.flatnonzero(np.diff(best, prepend=-1))
    lasts = np.flatnonzero(np.diff(best, append=-1))
    spoken = best[firsts] != BLANK
    return best[firsts][spoken], firsts[spoken], lasts[spoken]


def frames_needed(tokens: Sequence[int]) -> int:
    """CTC needs a frame for each token, and a blank between two that are the same."""
    return len(tokens) + sum(one == other for one, other in pairwise(tokens))


def retime(best: Indices, teacher_step: int, student_step: int, frames: int) -> Indices | None:
    """For each of `frames` student frames, the teacher frame that is its target; None if the tokens do not fit.

    The result spells exactly the teacher's tokens. Pooling would not: it drops one of two tokens that share a
    student frame, and merges "l _ l". So each token gets frames of its own, as near to its time as its neighbours
    allow, and every other frame takes a blank.

    Args:
        best: (T,) the teacher's likeliest class in each frame.
        teacher_step, student_step: the frame lengths, in one unit.
    """
    tokens, firsts, lasts = spikes(best)
    if frames_needed(tokens.tolist()) > frames:
        return None
    nearest = np.minimum((2 * np.arange(frames) + 1) * student_step // (2 * teacher_step), len(best) - 1)
    if not len(tokens):
        return nearest

    # With `packed` the start of each token when none has room to spare, the room before it may never shrink.
    gaps = np.where(tokens[1:] == tokens[:-1], 1, 0)  # a repeated token needs a blank before it
    packed = np.concatenate([[0], np.cumsum(1 + gaps)])
    wanted = firsts * teacher_step // student_step
    starts = packed + np.minimum(np.maximum.accumulate(wanted - packed).clip(min=0), frames - 1 - packed[-1])
    limits = np.append(starts[1:] - 1 - gaps, frames - 1)
    blanks = np.flatnonzero(best == BLANK)
    if len(blanks):
        # A slower teacher's spike stays one frame wide: an unsure student fills a wider one with two guesses.
        ends = np.minimum(np.searchsorted(nearest, lasts, side="right") - 1, starts + lasts - firsts).clip(
            starts, limits
        )
        source = blanks[np.searchsorted(blanks, nearest).clip(max=len(blanks) - 1)]
    else:  # a teacher that never rests: each token lasts until the next
        ends, source = limits, nearest
    for start, end, first, last in zip(starts.tolist(), ends.tolist(), firsts.tolist(), lasts.tolist(), strict=True):
        source[start : end + 1] = np.minimum(np.maximum(nearest[start : end + 1], first), last)
    return source
