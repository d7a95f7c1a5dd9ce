"""Transcribes a recording that is all there, with the offline model alone: a clip for each thread, in flat memory."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain, islice, pairwise
from typing import NamedTuple

from firstword.runtime.asr.cutting import CONTEXT, Joiner, Recording
from firstword.runtime.asr.gaps import sounding_part, with_gaps_filled
from firstword.runtime.asr.offline import OfflineModel
from firstword.runtime.asr.search_options import SearchOptions
from firstword.runtime.asr.turn import Pace
from firstword.runtime.asr.words import final_of
from firstword.runtime.events import Final, Word
from firstword.runtime.samples import SAMPLE_RATE, Block, Samples, at_16_khz

_SHORTEST_S = 1.0  # between two cuts, whatever is asked: each clip brings its context with it


class _Clip(NamedTuple):
    samples: Samples
    start: int
    cut_s: float
    """Its words that start later than this belong to the next clip."""


def transcribe_offline(
    blocks: Iterable[Block],
    offline: OfflineModel,
    options: SearchOptions,
    pace: Pace,
    threads: int,
    pool: Executor | None = None,
) -> Iterator[Final]:
    """A Final for each stretch of speech, which ends at a pause of `pace.endpoint_s` or where the audio was cut."""
    longest = min(round(max(pace.max_utterance_s, _SHORTEST_S) * SAMPLE_RATE), offline.longest_samples - 2 * CONTEXT)
    joiner = Joiner()
    for clip, heard in _hear_each(_clips(at_16_khz(blocks), longest), offline, options, threads, pool):
        words = joiner.new_words(heard, clip.cut_s)
        pauses = (at for at, (a, b) in enumerate(pairwise(words), start=1) if b.start - a.end >= pace.endpoint_s)
        for first, last in pairwise([0, *pauses, len(words)] if words else []):
            yield final_of(words[first:last], words[first].emitted_at, ())


def _clips(audio: Iterable[Samples], longest: int) -> Iterator[_Clip]:
    """A clip is normalised as a whole, so it ends at a long pause if it can: another talker may follow."""
    recording, begin, start = Recording(), 0, 0
    for samples in audio:
        for at in range(0, len(samples), longest):
            recording.append(samples[at : at + longest])
            while recording.end > begin + longest + CONTEXT:
                pause = recording.long_pause(begin, begin + longest)
                begin, context = (pause, CONTEXT // 6) if pause else (recording.pause_before(begin, longest), CONTEXT)
                yield _Clip(recording.between(start, begin + context), start, begin / SAMPLE_RATE)
                recording.forget_before(start := max(begin - context, start))
    yield _Clip(recording.between(start, recording.end), start, math.inf)


def _words_of(clip: _Clip, hear: Callable[[Samples, int], list[Word]]) -> list[Word]:
    """A clip's words. Any sound in which there were none is heard again by itself."""

    def again(first_s: float, last_s: float) -> list[Word]:
        first, last = (round(seconds * SAMPLE_RATE) - clip.start for seconds in (first_s, last_s))
        gap = clip.samples[first:last]
        part = sounding_part(gap)
        if part is None or len(gap[part]) == len(clip.samples):
            return []
        return hear(gap[part], clip.start + first + int(part.start))

    span_s = clip.start / SAMPLE_RATE, (clip.start + len(clip.samples)) / SAMPLE_RATE
    return with_gaps_filled(hear(clip.samples, clip.start), *span_s, again)


def _hear_each(
    clips: Iterator[_Clip], offline: OfflineModel, options: SearchOptions, threads: int, shared: Executor | None
) -> Iterator[tuple[_Clip, list[Word]]]:
    """The clips in order, with their words.

    If they are fewer than the threads, those share each one. In a pool that is `shared`, few of them wait at a time.
    """
    first = [] if shared else list(islice(clips, threads))
    each_gets, most_waiting = (1, threads) if shared else (threads // len(first), 2 * threads)
    unwanted = threading.Event()
    running: deque[Future[tuple[_Clip, list[Word]]]] = deque()

    def hear(clip: _Clip) -> tuple[_Clip, list[Word]]:
        return clip, _words_of(clip, lambda samples, start: offline.words(samples, start, options, each_gets, unwanted))

    with nullcontext(shared) if shared else ThreadPoolExecutor(threads) as pool:
        try:
            for clip in chain(first, clips):
                running.append(pool.submit(hear, clip))
                if len(running) > most_waiting or running[0].done():
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            unwanted.set()
            for future in running:
                future.cancel()
