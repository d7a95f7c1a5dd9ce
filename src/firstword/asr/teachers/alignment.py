"""Word times from a CTC teacher's output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstword.asr.teachers.retime import Indices, frames_needed
from firstword.runtime.asr.text import BLANK, Speller
from firstword.runtime.samples import SAMPLE_RATE, Floats, Samples

_HOP = SAMPLE_RATE // 100
_LEAD_HOPS = 6
_LONGEST_TAIL_HOPS = 40
_PAUSE_HOPS = 6
_LOUD_SHARE = 0.3


class TimedWord(NamedTuple):
    """A word, with where it starts and ends in the audio."""

    text: str
    start_s: float
    end_s: float


def best_path(log_probs: Floats, label: Sequence[int]) -> Indices:
    """Viterbi forced alignment of a label that fits: each frame's CTC state.

    State 2i + 1 is token i, and the even states are blanks.
    """
    states = np.full(2 * len(label) + 1, BLANK)
    states[1::2] = label
    skip = np.full(len(states), -np.inf)
    skip[3::2][states[3::2] != states[1:-2:2]] = 0
    scores = np.full(len(states) + 2, -np.inf)
    backpointers = np.zeros((len(log_probs), len(states)), np.int8)
    scores[2] = 0
    for frame, row in enumerate(log_probs):
        candidates = np.stack([scores[2:], scores[1:-1], scores[:-2] + skip])
        backpointers[frame] = candidates.argmax(0)
        scores[2:] = candidates.max(0) + row[states].clip(min=-1e4)
    ends_on_token = scores[-2] > scores[-1]
    state = len(states) - 2 if ends_on_token else len(states) - 1
    path = []
    for moves in backpointers[::-1]:
        path.append(state)
        state -= int(moves[state])
    return np.array(path[::-1])


def timed_words(
    samples: Samples, log_probs: Floats, label: Sequence[int], tokens: Sequence[str], frame_samples: int
) -> list[TimedWord] | None:
    """The words of `label` with their times, by forced alignment; None if the label does not fit.

    A spike is no word's end: a word lasts until the next one, or until a pause.
    """
    if frames_needed(label) > len(log_probs):
        return None
    path = best_path(log_probs, label)
    words = Speller(tokens).words(label)
    loud = _loud(samples)

    def hop(state: int) -> int:
        return min(int(np.searchsorted(path, state)) * frame_samples // _HOP, len(loud))

    starts = [max(hop(2 * first + 1) - _LEAD_HOPS, 0) for _, first, _ in words]
    timed = []
    for (text, _, last), start, limit in zip(words, starts, [*starts[1:], len(loud)], strict=False):
        spike = min(hop(2 * last + 1), limit)
        limit = min(limit, spike + _LONGEST_TAIL_HOPS)
        end = next((at for at in range(spike, limit) if not loud[at : at + _PAUSE_HOPS].any()), limit)
        timed.append(TimedWord(text, start / 100, max(end, start) / 100))
    return timed


def _loud(samples: Samples) -> np.ndarray:
    """For each 10 ms, whether it stands out from the recording's quietest."""
    decibels = 10 * np.log10(np.pad(samples, (0, _HOP - len(samples) % _HOP)).reshape(-1, _HOP).var(1) + 1e-10)
    low, high = np.percentile(decibels, [3, 97])
    return decibels > max(low + _LOUD_SHARE * (high - low), high - 45)
