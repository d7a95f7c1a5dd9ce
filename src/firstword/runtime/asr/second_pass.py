"""A stream whose Finals are the offline model's: at each endpoint, that hears the utterance again with full context."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from firstword.runtime.asr.cutting import CONTEXT, Joiner, Recording
from firstword.runtime.asr.loudness import Loudness
from firstword.runtime.asr.offline import OfflineModel
from firstword.runtime.asr.search import Search
from firstword.runtime.asr.search_options import SearchOptions
from firstword.runtime.asr.transcript import Pace, Transcript
from firstword.runtime.asr.words import final_of, letters_of
from firstword.runtime.deferred import Deferred, Job
from firstword.runtime.events import Event, Word
from firstword.runtime.samples import SAMPLE_RATE, Floats

_LONGEST_S = 15.0  # of speech between two cuts
_LEAD = int(1.5 * SAMPLE_RATE)  # heard before the live pass's first token, which is late, and may have missed a word
_PAUSE_S = 0.5
"""Without a token for so long, an utterance is likely over. No endpoint is shorter: the live pass lags, so the
next word may have begun, and the clip would halve it."""
_LONGEST_LEAD = 6 * SAMPLE_RATE  # where what came before that token sounds like the same talker
_LONGEST_DEAF_S = 3.0  # for which such a sound, with no token, holds an utterance open
_TOKEN_LAG_S = 0.5
_SAME_WORD_S = 0.6
_LEAST_LIVE_WORDS = 3


class TwoPassTranscript(Transcript):
    """A transcript that shows the live search's text, and leaves each Final to the offline model.

    What that hears is fixed by the audio alone. Whether it starts during the pause or at the endpoint changes nothing.
    """

    def __init__(
        self, search: Search, pace: Pace, options: SearchOptions, offline: OfflineModel, threads: int, lookahead: int
    ) -> None:
        """`lookahead` is the samples past a frame that have come by the time it is searched."""
        self._longest = round(min(pace.max_utterance_s, _LONGEST_S) * SAMPLE_RATE)
        longest_s = (self._longest + CONTEXT) / SAMPLE_RATE
        pace = pace._replace(endpoint_s=max(pace.endpoint_s, _PAUSE_S), max_utterance_s=longest_s)
        super().__init__(options.speller, search, None, pace)
        self._options, self._offline, self._threads, self._lookahead = options, offline, threads, lookahead
        self._frame_samples = round(pace.frame_s * SAMPLE_RATE)
        self._pause_frames = math.ceil(_PAUSE_S / pace.frame_s)
        self._unsure_s = max(2 * _PAUSE_S - pace.endpoint_s, 0)
        """How much of that pause may yet prove to hold the next utterance's start."""
        self.recording = Recording()
        self.keeps_up: Callable[[], bool] = lambda: False
        """Whether the stream is waiting for audio. If not, there is no pause to work in."""
        self._loudness = Loudness(offline.longest_samples // self._frame_samples)
        self._token_frame = 0
        """That of the live pass's latest token."""
        self._joiner = Joiner()
        self._earliest = 0
        """The first sample that the next clip may hold."""
        self._paused: tuple[Job[list[Word]], float] | None = None
        """The pass over the utterance if this pause ends it, and the time up to which its words count."""

    def __del__(self) -> None:
        if self._paused:  # the stream was dropped in a pause
            self._paused[0].cancel()

    @property
    def settled(self) -> str:
        """Nothing, as the offline model may change any word."""
        return ""

    def advance(self, spoken: bool, now_s: float, encoded: Floats | None = None, show: bool = True) -> list[Event]:
        """Speech that the live pass misses must still reach the offline model, so it counts as spoken too."""
        self._loudness.add(self.recording.between(self._now, self._now + self._frame_samples))
        if spoken:
            self._token_frame = self.frames
        elif (
            self._first_token_frame is not None and (self.frames - self._token_frame) * self._frame_s < _LONGEST_DEAF_S
        ):
            spoken = self._like_speech(self.frames + 1)[0]
        return super().advance(spoken, now_s, encoded, show)

    def _like_speech(self, frames: int) -> list[bool]:
        """As `Loudness.like_speech`, by this utterance's talker, once so many frames have been heard."""
        assert self._first_token_frame is not None
        return self._loudness.like_speech(frames - self._first_token_frame + round(_TOKEN_LAG_S / self._frame_s))

    def _start(self) -> int:
        """The utterance's first sample: before its first token, and before any speech that runs up to that."""
        assert self._first_token_frame is not None
        token = start = self._first_token_frame * self._frame_samples
        for age, is_speech in enumerate(self._like_speech(self.frames), start=1):
            if is_speech and start - _LEAD <= (at := self._now - age * self._frame_samples) < start:
                start = at
        return max(min(token - _LEAD, start - _LEAD // 3), token - _LONGEST_LEAD, self._earliest)

    def _note_frame(self, spoken: bool) -> None:
        if self._first_token_frame is None and self.last_spoken(self._search.best) >= 0:
            self._first_token_frame, self._blank_frames = self.frames - 1, 0  # a beam's word of which no frame was sure
        if spoken and self._paused:
            self._paused[0].cancel()
            self._paused = None
        if self._first_token_frame is None:
            self.recording.forget_before(self._now - _LONGEST_LEAD - self._frame_samples)
        elif self._blank_frames == self._pause_frames:
            self._paused = self._job(self._now + self._lookahead), self._now / SAMPLE_RATE - self._unsure_s
            if self.keeps_up():
                self._paused[0].start()

    @property
    def _now(self) -> int:
        return self.frames * self._frame_samples

    def _job(self, end: int) -> Job[list[Word]]:
        start = self._start()
        clip = self.recording.between(start, min(end, start + self._offline.longest_samples))
        return Job(partial(self._offline.words, clip, start, self._options), self._threads)

    def end(self) -> list[Any]:
        if self._first_token_frame is None:
            return super().end()
        job, cut_s = self._paused or (self._job(self._now + self._lookahead), self._now / SAMPLE_RATE)
        return self._defer(job, cut_s, CONTEXT // 4, self._close(len(self._search.best)))

    def _force_end(self) -> list[Any]:
        assert self._first_token_frame is not None
        cut = self.recording.pause_before(self._first_token_frame * self._frame_samples, self._longest)
        job, best = self._job(cut + CONTEXT), self._search.best
        firsts = (first for _, first, _ in self._speller.words(token.id for token in best))
        kept_from = next((first for first in firsts if best[first].frame * self._frame_samples > cut), len(best))
        if self._paused:
            self._paused[0].cancel()
        return self._defer(job, cut / SAMPLE_RATE, CONTEXT, self._close(kept_from))

    def _close(self, kept_from: int) -> list[Word]:
        """The live words before this token. The next utterance begins with the rest."""
        best = self._search.best
        live = self._words(best[:kept_from])
        self._restart(best[kept_from:])
        return live

    def _defer(self, job: Job[list[Word]], cut_s: float, context: int, live: list[Word]) -> list[Any]:
        self._paused = None
        self._earliest = max(round(cut_s * SAMPLE_RATE) - context, self._earliest)
        self.recording.forget_before(self._earliest)
        return [Deferred(job, partial(self._final, cut_s, live, self._now_s))]

    def _final(self, cut_s: float, live: list[Word], now_s: float, heard: list[Word]) -> list[Event]:
        if not heard and len(live) >= _LEAST_LIVE_WORDS:  # more than a stray word: a sentence would be lost
            heard = live
        words = [_as_shown(word, live, now_s) for word in self._joiner.new_words(heard, cut_s)]
        return [final_of(words, now_s, live)] if words or live else []


def _as_shown(word: Word, live: Sequence[Word], now_s: float) -> Word:
    """The offline model's word, emitted when the live pass showed the same one, or else now."""
    letters = letters_of(word.text)
    near = (each for each in live if abs(each.end - word.end) <= _SAME_WORD_S and letters_of(each.text) == letters)
    same = min(near, key=lambda each: abs(each.end - word.end), default=None)
    return replace(word, emitted_at=max(same.emitted_at if same else round(now_s, 4), word.end))
