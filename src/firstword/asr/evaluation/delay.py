"""Emission delay: how long after a word's end it came out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from firstword.asr.evaluation.scoring import align
from firstword.data.ctm import WordEnd
from firstword.data.text import split_words
from firstword.runtime.events import Final, Word


@dataclass
class Delays:
    """The emission delays of correctly recognised words, in milliseconds. Any may be negative."""

    words: list[float] = field(default_factory=list)
    """What a user sees: chunk waiting and look-ahead included."""
    first: list[float] = field(default_factory=list)
    """FTD: an utterance's first word, to the end of the chunk that emits it, so without the look-ahead."""
    last: list[float] = field(default_factory=list)
    """LTD: likewise for its last word."""

    def summary(self) -> dict[str, Any]:
        return {
            "word_delay_ms": summarise(self.words),
            "ftd_ms": summarise(self.first),
            "ltd_ms": summarise(self.last),
        }


def measure_delays(
    references: Sequence[Sequence[WordEnd]], hypotheses: Sequence[Sequence[Word]], lookahead_ms: float
) -> Delays:
    delays = Delays()
    for reference, words in zip(references, hypotheses, strict=True):
        recognised = word_ends(words)
        first = next((index for index, end in enumerate(reference) if end.end_s is not None), None)
        for run in align([end.word for end in reference], [end.word for end in recognised]):
            if run.type != "equal":
                continue
            for index, (_, emitted_s) in enumerate(recognised[run.hyp_start_idx : run.hyp_end_idx], run.ref_start_idx):
                end_s = reference[index].end_s
                if end_s is None or emitted_s is None:
                    continue
                delay_ms = 1000 * (emitted_s - end_s)
                delays.words.append(delay_ms)
                if index == first:
                    delays.first.append(delay_ms - lookahead_ms)
                if index == len(reference) - 1:
                    delays.last.append(delay_ms - lookahead_ms)
    return delays


def final_delays(references: Sequence[Sequence[WordEnd]], finals: Sequence[Sequence[Final]]) -> list[float]:
    """For each utterance, the milliseconds of audio from its last word's end to its last Final."""
    ends = [reference[-1].end_s if reference else None for reference in references]
    return [1000 * (own[-1].time - end_s) for end_s, own in zip(ends, finals, strict=True) if own and end_s is not None]


def word_ends(words: Sequence[Word]) -> list[WordEnd]:
    """Normalised words, each with the time that it came out."""
    return [WordEnd(part, word.emitted_at) for word in words for part in split_words(word.text)]


def summarise(delays_ms: list[float]) -> dict[str, float] | None:
    if not delays_ms:
        return None
    p50, p90 = np.percentile(delays_ms, [50, 90]).round(1).tolist()
    return {"p50": p50, "p90": p90, "count": len(delays_ms)}
