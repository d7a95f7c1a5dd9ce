"""Follows who is speaking in a stream, and says when their utterance has ended."""

from __future__ import annotations

import math
from collections.abc import Iterable
from statistics import median_high
from typing import NamedTuple

from firstword.runtime.asr.loudness import Loudness

SAFE_PAUSE_S = 0.48
"""No word has so long a gap between its tokens. A shorter endpoint needs the audio to be quiet too."""

_TOKEN_LAG_S = 0.4  # a token's sound lies no further before it
_LONGEST_DEAF_S = 3.0  # for which a sound like speech, with no token, holds an utterance open
_NOISE_MEMORY_S, _NEAR_FRAMES = 23.0, 2
_FAINT_DB, _UNDER_TALKER_DB, _OVER_NOISE_DB = 14.0, 12.0, 10.0


class Pace(NamedTuple):
    """A stream's frame, and when its utterances end."""

    frame_s: float
    endpoint_s: float
    max_utterance_s: float
    revised_frames: int = 0
    """The frames past the newest in which provisional words are looked for."""
    lookahead_frames: int = 0
    """The frames past the newest whose audio has come."""
    sentence_endpoint_s: float = math.inf
    """The endpoint after a full stop, or the like."""

    def frames(self, seconds: float) -> int:
        return max(math.ceil(round(seconds / self.frame_s, 6)), 1)


class Turn:
    """One talker's utterance so far: when it began, and how long they have been quiet.

    Without `loudness`, only tokens count. With it, so does a sound as loud as the talker in which no word was made out;
    and the tokens of someone far fainter do not.
    """

    def __init__(self, pace: Pace, loudness: Loudness | None) -> None:
        self.loudness, self._pace = loudness, pace
        self.lag_frames, self._deaf_frames, self._memory_frames = map(
            pace.frames, (_TOKEN_LAG_S, _LONGEST_DEAF_S, _NOISE_MEMORY_S)
        )
        self.frames = 0
        """How many the stream has had."""
        self.restart(())

    def restart(self, token_frames: Iterable[int]) -> None:
        """Begin the next utterance, with any tokens that the last one left."""
        self.first_token: int | None = None
        self._peaks: list[float] = []
        self._last_token = -1
        for frame in token_frames:
            self.add_token(frame)
        self.last_heard = self.frames - 1
        """The last frame in which the talker spoke."""

    def add_token(self, frame: int) -> None:
        self.first_token = frame if self.first_token is None else self.first_token
        self._last_token = self.last_heard = frame
        if self.loudness:
            self._peaks.append(self._level(frame, _NEAR_FRAMES))  # not further back, where there may be a bang

    def advance(self, spoken: bool) -> None:
        """Take one more frame. `spoken` says whether it held a token of speech."""
        frame = self.frames
        self.frames += 1
        if self.loudness:
            self.loudness.forget_before(frame - self._memory_frames)
        if spoken and not self.is_faint(frame):
            self.add_token(frame)
        elif self.loudness and frame - self._last_token < self._deaf_frames and self.like_speech(frame, frame + 1):
            self.last_heard = frame

    def quiet_frames(self, provisional_frames: Iterable[int]) -> int:
        """For how long the talker is known to have been quiet, given the frames of any provisional tokens of speech."""
        if not all(map(self.is_faint, provisional_frames)):
            return 0
        ahead = self.frames + self._pace.lookahead_frames
        if self.loudness and ahead - self._last_token < self._deaf_frames and self.like_speech(self.frames, ahead):
            return 0
        return self.frames - 1 - self.last_heard + self._pace.revised_frames

    def is_faint(self, token_frame: int) -> bool:
        """Whether the token at this frame is likely someone else's, in the background."""
        return bool(self._peaks) and self._level(token_frame, self.lag_frames) < median_high(self._peaks) - _FAINT_DB

    def like_speech(self, first: int, last: int) -> bool:
        """Whether one of these frames stands out of the noise, nearly as the talker does."""
        if not self.loudness or not self._peaks:
            return False
        level = self.loudness.peak(first, last)
        if level <= median_high(self._peaks) - _UNDER_TALKER_DB:
            return False
        return level > self.loudness.noise(self.frames) + _OVER_NOISE_DB

    def _level(self, frame: int, before: int) -> float:
        """The loudest that it was round a token. A word's first token may come as its sound begins."""
        assert self.loudness
        return self.loudness.peak(
            frame - before, min(frame + _NEAR_FRAMES + 1, self.frames + self._pace.lookahead_frames)
        )
