"""A stream whose Finals are the offline model's: at each endpoint, that hears the utterance again with full context."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from firstword.runtime.asr.cutting import CONTEXT, Joiner, Recording
from firstword.runtime.asr.gaps import with_gaps_filled
from firstword.runtime.asr.loudness import Loudness
from firstword.runtime.asr.offline import OfflineModel
from firstword.runtime.asr.search import Search
from firstword.runtime.asr.search_options import SearchOptions
from firstword.runtime.asr.transcript import Transcript
from firstword.runtime.asr.turn import SAFE_PAUSE_S, Pace
from firstword.runtime.asr.words import final_of, letters_of
from firstword.runtime.deferred import Deferred, Job
from firstword.runtime.events import Event, Word
from firstword.runtime.samples import SAMPLE_RATE, Floats, Samples

_LONGEST_S = 15.0  # of speech between two cuts
_LEAD = int(1.5 * SAMPLE_RATE)  # heard before the live pass's first token, which is late, and may have missed a word
_HEAD_START_S, _LATEST_START_S = 0.32, 0.72
"""The pass starts so long before the endpoint, or so far into the pause. Any sooner, it would too often be in vain."""
_LONGEST_LEAD = 6 * SAMPLE_RATE  # where what came before that token sounds like the same talker
_SAME_WORD_S = 0.6


class _Pause(NamedTuple):
    """The pass over an utterance, for if this pause ends it."""

    job: Job[list[Word]]
    end: int
    """The sample at which its clip ends."""
    last_heard: int
    """The frame after which the pause began."""


class TwoPassTranscript(Transcript):
    """A transcript that shows the live search's text, and leaves each Final to the offline model.

    What that hears is fixed by the audio alone. Whether it starts during the pause or at the endpoint changes nothing.
    """

    def __init__(self, search: Search, pace: Pace, options: SearchOptions, offline: OfflineModel, threads: int) -> None:
        self._longest = round(min(pace.max_utterance_s, _LONGEST_S) * SAMPLE_RATE)
        self._frame_samples = round(pace.frame_s * SAMPLE_RATE)
        pace = pace._replace(max_utterance_s=(self._longest + CONTEXT) / SAMPLE_RATE)
        super().__init__(options.speller, search, None, pace, Loudness(self._frame_samples))
        self._options, self._offline, self._threads = options, offline, threads
        self._lookahead = pace.lookahead_frames * self._frame_samples
        self._head_start, self._first_start, self._latest_start = map(
            pace.frames, (_HEAD_START_S, SAFE_PAUSE_S, _LATEST_START_S)
        )
        self.recording = Recording()
        self.keeps_up: Callable[[], bool] = lambda: False
        """Whether the stream is waiting for audio. If not, there is no pause to work in."""
        self._joiner = Joiner()
        self._earliest = 0
        """The first sample that the next clip may hold."""
        self._paused: _Pause | None = None

    def __del__(self) -> None:
        if self._paused:  # the stream was dropped in a pause
            self._paused.job.cancel()

    @property
    def settled(self) -> str:
        """Nothing, as the offline model may change any word."""
        return ""

    def hear(self, samples: Samples) -> None:
        super().hear(samples)
        self.recording.append(samples)

    def _start(self) -> int:
        """The utterance's first sample: before its first token, and before any speech that runs up to that."""
        turn, size = self._turn, self._frame_samples
        assert turn.first_token is not None
        token = start = turn.first_token * size
        for frame in range(turn.first_token - 1, max(token - _LONGEST_LEAD, 0) // size - 1, -1):
            if frame * size >= start - _LEAD and turn.like_speech(frame, frame + 1):
                start = frame * size
        return max(min(token - _LEAD, start - _LEAD // 3), token - _LONGEST_LEAD, self._earliest)

    def advance(self, spoken: bool, now_s: float, encoded: Floats | None = None) -> None:
        super().advance(spoken, now_s, encoded)
        if self._turn.first_token is None and self.last_spoken(self._search.best) >= 0:
            self._turn.add_token(self.frames - 1)  # a beam's word, of which no frame was sure
        if self._turn.first_token is None:
            self.recording.forget_before(self._now - _LONGEST_LEAD - self._frame_samples)
        if self._paused and self._paused.last_heard != self._turn.last_heard:
            self._paused.job.cancel()
            self._paused = None

    def _note_pause(self, quiet: int, needed: int) -> None:
        due = min(max(needed - self._head_start, self._first_start), self._latest_start)
        if self._turn.first_token is not None and not self._paused and quiet >= due:
            self._paused = self._pause()
            if self.keeps_up():
                self._paused.job.start()

    def _pause(self) -> _Pause:
        end = self._now + self._lookahead
        return _Pause(self._job(end), end, self._turn.last_heard)

    @property
    def _now(self) -> int:
        return self.frames * self._frame_samples

    def _job(self, end: int) -> Job[list[Word]]:
        start = self._start()
        clip = self.recording.between(start, min(end, start + self._offline.longest_samples))
        return Job(partial(self._offline.words, clip, start, self._options), self._threads)

    @property
    def is_in_speech(self) -> bool:
        """Whether an utterance is open, and no pass over it has been begun."""
        return self._turn.first_token is not None and self._paused is None

    def end(self, audio_s: float = 0.0) -> list[Any]:
        if not self.is_in_speech:
            return super().end()
        self._now_s, end = max(self._now_s, audio_s), self.recording.end
        job, live = self._job(end), self._words(self._shown)
        self._restart(())
        return self._defer(job, end / SAMPLE_RATE, 0, live)

    def _end(self, kept_from: int) -> list[Any]:
        turn, size = self._turn, self._frame_samples
        if turn.first_token is None:
            return super()._end(kept_from)
        pause = self._paused or self._pause()
        # The next word may have begun, and be halved by the clip, if the live pass cannot have written it yet.
        cut = min(pause.end, (self.frames + self._revised_frames - turn.lag_frames) * size)
        if kept_from < len(self._search.best):
            cut = min(cut, (self._search.best[kept_from].frame - turn.lag_frames) * size)
        cut = max(cut, (turn.last_heard + 2) * size)
        return self._defer(pause.job, cut / SAMPLE_RATE, CONTEXT // 4, self._close(kept_from))

    def _force_end(self) -> list[Any]:
        assert self._turn.first_token is not None
        cut = self.recording.pause_before(self._turn.first_token * self._frame_samples, self._longest)
        job, best = self._job(cut + CONTEXT), self._search.best
        firsts = (first for _, first, _ in self._speller.words(token.id for token in best))
        kept_from = next((first for first in firsts if best[first].frame * self._frame_samples > cut), len(best))
        if self._paused:
            self._paused.job.cancel()
        return self._defer(job, cut / SAMPLE_RATE, CONTEXT, self._close(kept_from))

    def _close(self, kept_from: int) -> list[Word]:
        """The live words before this token. The next utterance begins with the rest."""
        live = self._words(self._before(kept_from))
        self._restart(self._search.best[kept_from:])
        return live

    def _defer(self, job: Job[list[Word]], cut_s: float, context: int, live: list[Word]) -> list[Any]:
        self._paused = None
        self._earliest = max(round(cut_s * SAMPLE_RATE) - context, self._earliest)
        self.recording.forget_before(self._earliest)
        return [Deferred(job, partial(self._final, cut_s, live, self._now_s))]

    def _final(self, cut_s: float, live: list[Word], now_s: float, heard: list[Word]) -> list[Event]:
        def shown_between(first_s: float, last_s: float) -> list[Word]:
            return [word for word in live if first_s <= word.start and word.end <= last_s]

        heard = with_gaps_filled(heard, -math.inf, math.inf, shown_between)
        words = [_as_shown(word, live, now_s) for word in self._joiner.new_words(heard, cut_s)]
        return [final_of(words, now_s, live)] if words or live else []


def _as_shown(word: Word, live: Sequence[Word], now_s: float) -> Word:
    """The offline model's word, emitted when the live pass showed the same one, or else now."""
    letters = letters_of(word.text)
    near = (each for each in live if abs(each.end - word.end) <= _SAME_WORD_S and letters_of(each.text) == letters)
    same = min(near, key=lambda each: abs(each.end - word.end), default=None)
    return replace(word, emitted_at=max(same.emitted_at if same else round(now_s, 4), word.end))
