"""Turns one stream's search into events: partial text, endpoints, word times."""

from __future__ import annotations

import math
from collections import deque
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.asr.rescoring import Rescorer
from firstword.runtime.asr.search import Search, Tokens
from firstword.runtime.asr.text import Speller, append_word, join_words, plain_words
from firstword.runtime.events import Event, Final, Partial, Word

_LEAD_S = 1.0  # the audio before an utterance's first token that the second pass hears


class _Spelled(NamedTuple):
    """A word of the best hypothesis: the positions of its tokens, and the text up to and including it."""

    first: int
    last: int
    text: str


class Transcript:
    """One stream's running transcript: it follows a search, finds endpoints, and times the words.

    An endpoint restarts the search only. The encoder keeps its state, so no word after it is cut off.
    """

    def __init__(
        self,
        speller: Speller,
        search: Search,
        rescorer: Rescorer | None,
        frame_s: float,
        endpoint_s: float,
        max_utterance_s: float,
        revised_frames: int = 0,
    ) -> None:
        """A provisional word may move by `revised_frames`, and still be the same word."""
        self._speller = speller
        self._search = search
        self._rescorer = rescorer
        self._frame_s = frame_s
        self._revised_frames = revised_frames
        self._endpoint_frames, self._longest_frames, self._lead_frames = (
            max(math.ceil(round(seconds / frame_s, 6)), 1) for seconds in (endpoint_s, max_utterance_s, _LEAD_S)
        )
        self._encoded: deque[NDArray[np.float32]] = deque()
        self.frames = 0
        self._blank_frames = 0
        self._first_token_frame: int | None = None
        self._shown: Tokens = ()
        self._shown_at: dict[tuple[str, int], tuple[float, int]] = {}
        """By a word's letters and last frame: when it was first shown, and its number in the utterance."""
        self._spelled: list[_Spelled] = []
        self._now_s = 0.0

    def advance(
        self, spoken: bool, now_s: float, encoded: NDArray[np.float32] | None = None, show: bool = True
    ) -> list[Event]:
        """Follow the search past one frame, for which `now_s` seconds of audio were needed.

        `spoken` says whether it held a token of speech. Without `show`, no Partial comes until the caller asks.
        """
        self._blank_frames = 0 if spoken else self._blank_frames + 1
        if self._first_token_frame is None and spoken:
            self._first_token_frame = self.frames
        self.frames += 1
        self._now_s = now_s
        utterance_frames = 0 if self._first_token_frame is None else self.frames - self._first_token_frame
        if self._rescorer is not None and encoded is not None:
            self._encoded.append(encoded.copy())  # a view would keep the whole batch alive
            self._trim_encoded(utterance_frames + self._lead_frames)

        events = self.show() if show else []
        if self._blank_frames >= self._endpoint_frames:
            events += self.end()
        elif utterance_frames >= self._longest_frames:
            events += self.end(keep_last_word=True) + (self.show() if show else [])
        return events

    def show(self, provisional: Tokens = ()) -> list[Event]:
        """Spell the best hypothesis and any provisional tokens after it, and give a Partial if the text has changed."""
        best = self._search.best + provisional if provisional else self._search.best
        before = self._partial
        if best is self._shown:
            return []
        start = self._unspell(best)
        for word, first, last in self._speller.words(token.id for token in best[start:]):
            self._first_shown(word, best[start + first : start + last + 1], len(self._spelled))
            self._spelled.append(_Spelled(start + first, start + last, append_word(self._partial, word)))
        self._shown = best
        return [] if self._partial == before else [Partial(self._partial, round(self._now_s, 4))]

    def _first_shown(self, text: str, tokens: Tokens, number: int) -> float:
        """When the utterance's word of this number was first shown, with any capitals and marks; now, if it is new."""
        letters, frame = "".join(plain_words(text)), self.last_spoken(tokens)
        if (letters, frame) not in self._shown_at:
            nearby = range(frame - self._revised_frames, frame + self._revised_frames + 1)
            earlier = (self._shown_at.get((letters, other)) for other in nearby)
            same = (shown for shown in earlier if shown and shown[1] == number)
            self._shown_at[letters, frame] = min(same, default=(self._now_s, number))
        return self._shown_at[letters, frame][0]

    def last_spoken(self, tokens: Tokens) -> int:
        """The frame of the last token that is no punctuation, which may come long after its word; or -1."""
        return next((token.frame for token in reversed(tokens) if not self._speller.is_punctuation[token.id]), -1)

    def _unspell(self, best: Tokens) -> int:
        """Drop the shown words that `best` may change, usually just the last; return where spelling starts again."""
        shared = min(len(best), len(self._shown))
        while shared and best[shared - 1] is not self._shown[shared - 1]:
            shared -= 1
        start = len(self._shown)
        while self._spelled and (start >= shared or self._spelled[-1].last >= start):
            start = self._spelled.pop().first
        return start if self._spelled else 0

    @property
    def _partial(self) -> str:
        return self._spelled[-1].text if self._spelled else ""

    @property
    def settled(self) -> str:
        """The start of the utterance that no later audio can change: the whole words on which all hypotheses agree."""
        columns = zip(*(tokens for tokens, _ in self._search.hypotheses()), strict=False)
        shared = takewhile(lambda column: all(token.id == column[0].id for token in column), columns)
        return join_words(word for word, _, _ in self._speller.words(column[0].id for column in shared)[:-1])

    def end(self, keep_last_word: bool = False) -> list[Event]:
        """Close the utterance. A forced endpoint may fall inside a word, so that word opens the next one."""
        tokens = self._choose()
        kept: Tokens = ()
        spelled = self._speller.words(token.id for token in tokens)
        if keep_last_word and len(spelled) > 1 and spelled[-2][2] < spelled[-1][1]:
            kept = tokens[spelled.pop()[1] :]
        words = tuple(
            self._word(text, tokens[first : last + 1], number) for number, (text, first, last) in enumerate(spelled)
        )
        events: list[Event] = [Final(join_words(word.text for word in words), words)] if words or self._partial else []

        self._search.restart(kept)
        self._shown_at = {key: time for key, time in self._shown_at.items() if kept and key[1] >= kept[0].frame}
        self._first_token_frame = kept[0].frame if kept else None
        if words:
            self._trim_encoded(self.frames - tokens[spelled[-1][2]].frame - 1 if kept else 0)
        self._blank_frames = 0
        self._shown = ()
        self._spelled = []
        return events

    def _choose(self) -> Tokens:
        hypotheses = self._search.hypotheses()
        if self._rescorer is None or len(hypotheses) == 1 or self._first_token_frame is None or not self._encoded:
            return self._search.best
        return self._rescorer.choose(hypotheses, np.stack(self._encoded))

    def _trim_encoded(self, frames: int) -> None:
        while len(self._encoded) > frames:
            self._encoded.popleft()

    def _word(self, text: str, tokens: Tokens, number: int) -> Word:
        emitted_at = self._first_shown(text, tokens, number)
        end = min((self.last_spoken(tokens) + 1) * self._frame_s, emitted_at)
        start = max(min(tokens[0].frame * self._frame_s, end - self._frame_s), 0.0)
        confidence = min(token.probability for token in tokens if not self._speller.is_punctuation[token.id])
        return Word(text, round(start, 4), round(end, 4), round(emitted_at, 4), round(confidence, 4))
