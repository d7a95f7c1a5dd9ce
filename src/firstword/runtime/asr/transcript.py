"""Turns one stream's search into events: partial text, endpoints, word times."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.asr.loudness import Loudness
from firstword.runtime.asr.rescoring import Rescorer
from firstword.runtime.asr.search import Search, Tokens
from firstword.runtime.asr.text import BLANK, Speller, append_word, join_words
from firstword.runtime.asr.turn import Pace, Turn
from firstword.runtime.asr.words import final_of, last_spoken, letters_of, timed_words
from firstword.runtime.deferred import Deferred, Job
from firstword.runtime.events import Event, Partial, Word
from firstword.runtime.samples import Samples

_LEAD_S = 1.0  # the audio before an utterance's first token that the rescorer hears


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
        self, speller: Speller, search: Search, rescorer: Rescorer | None, pace: Pace, loudness: Loudness | None = None
    ) -> None:
        """With `loudness`, the stream's audio must be given to `hear`."""
        self._speller = speller
        self._search = search
        self._rescorer = rescorer
        self._turn = Turn(pace, loudness)
        self._frame_s = pace.frame_s
        self._revised_frames = pace.revised_frames
        self._endpoint_frames, self._sentence_endpoint_frames, self._longest_frames, self._lead_frames = map(
            pace.frames,
            (pace.endpoint_s, min(pace.sentence_endpoint_s, pace.endpoint_s), pace.max_utterance_s, _LEAD_S),
        )
        self._encoded: deque[NDArray[np.float32]] = deque()
        self._shown: Tokens = ()
        self._shown_at: dict[tuple[str, int], tuple[float, int]] = {}
        """By a word's letters and last frame: when it was first shown, and its number in the utterance."""
        self._spelled: list[_Spelled] = []
        self._now_s = 0.0

    @property
    def frames(self) -> int:
        """How many the search has taken."""
        return self._turn.frames

    @property
    def needs_audio(self) -> bool:
        return self._turn.loudness is not None

    def hear(self, samples: Samples) -> None:
        """Take the stream's next 16 kHz samples, before the frames that they give."""
        assert self._turn.loudness
        self._turn.loudness.append(samples)

    def advance(self, spoken: bool, now_s: float, encoded: NDArray[np.float32] | None = None) -> None:
        """Follow the search past one frame, for which `now_s` seconds of audio were needed.

        `spoken` says whether it held a token of speech.
        """
        self._turn.advance(spoken)
        self._now_s = now_s
        if self._rescorer is not None and encoded is not None:
            self._encoded.append(encoded.copy())  # a view would keep the whole batch alive
            self._trim_encoded(self._utterance_frames + self._lead_frames)

    @property
    def _utterance_frames(self) -> int:
        first = self._turn.first_token
        return 0 if first is None else self._turn.frames - first

    def events(self, provisional: Tokens = ()) -> list[Event]:
        """What the frames so far bring out, and any provisional tokens after them: a Partial, and an endpoint."""
        events = self._show(provisional)
        quiet = self._turn.quiet_frames([token.frame for token in provisional if self.is_speech(token.id)])
        needed = self._endpoint_frames
        if quiet and self._sentence_endpoint_frames < needed:
            own = self._shown[: self._faint_from(self._shown)]
            needed = self._sentence_endpoint_frames if own and self._speller.ends_sentence[own[-1].id] else needed
        self._note_pause(quiet, needed)
        if quiet >= needed:
            events += self._end(self._faint_from(self._search.best)) + self._show()
        elif self._utterance_frames >= self._longest_frames:
            events += self._force_end() + self._show(provisional)
        return events

    def _note_pause(self, quiet: int, needed: int) -> None:
        """Called before any endpoint, with the frames that the talker has been quiet for, and those that end a turn."""

    def _faint_from(self, tokens: Tokens) -> int:
        """Where the words of someone in the background begin, if they end `tokens`. They open the next utterance."""
        turn, start = self._turn, len(tokens)
        if self.last_spoken(tokens) > turn.last_heard and turn.loudness:
            for _, first, _ in reversed(self._speller.words(token.id for token in tokens)):
                if tokens[first].frame <= turn.last_heard or not turn.is_faint(tokens[first].frame):
                    break
                start = first
        return start

    def _show(self, provisional: Tokens = ()) -> list[Event]:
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
        letters, frame = letters_of(text), self.last_spoken(tokens)
        if (letters, frame) not in self._shown_at:
            nearby = range(frame - self._revised_frames, frame + self._revised_frames + 1)
            earlier = (self._shown_at.get((letters, other)) for other in nearby)
            same = (shown for shown in earlier if shown and shown[1] == number)
            self._shown_at[letters, frame] = min(same, default=(self._now_s, number))
        return self._shown_at[letters, frame][0]

    def is_speech(self, token: int) -> bool:
        return token != BLANK and not self._speller.is_punctuation[token]

    def last_spoken(self, tokens: Tokens) -> int:
        return last_spoken(tokens, self._speller)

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

    def end(self, audio_s: float = 0.0) -> list[Any]:
        """Close the utterance, as the audio has ended after so many seconds. Its Final may be `Deferred`."""
        return self._end(len(self._search.best))

    def _end(self, kept_from: int) -> list[Any]:
        """Close the utterance before this token of the best hypothesis. Rescoring takes them all."""
        if self._can_rescore:
            ended, choose = copy.copy(self), self._choice()
            self._restart(())
            self._encoded.clear()
            return [Deferred(Job(lambda *_: choose(), 1), lambda tokens: ended._finals(ended._words(tokens)))]
        events = self._finals(self._words(self._before(kept_from)))
        self._restart(self._search.best[kept_from:])
        if events:
            self._encoded.clear()
        return events

    def _before(self, kept_from: int) -> Tokens:
        """The best hypothesis up to this token; if that is all of it, with the provisional marks that end it."""
        best = self._search.best
        marks = takewhile(lambda token: self._speller.is_punctuation[token.id], self._shown[len(best) :])
        return best[:kept_from] if kept_from < len(best) else (*best, *marks)

    def _force_end(self) -> list[Any]:
        """Close an utterance that is too long. That may fall inside a word, so its last word opens the next one."""
        tokens = self._choice()() if self._can_rescore else self._search.best
        spelled = self._speller.words(token.id for token in tokens)
        kept_from = spelled[-1][1] if len(spelled) > 1 and spelled[-2][2] < spelled[-1][1] else len(tokens)
        events = self._finals(self._words(tokens[:kept_from]))
        self._restart(tokens[kept_from:])
        if spelled:
            self._trim_encoded(self.frames - tokens[spelled[-2][2]].frame - 1 if tokens[kept_from:] else 0)
        return events

    @property
    def _can_rescore(self) -> bool:
        return bool(self._encoded) and self._turn.first_token is not None and len(self._search.hypotheses()) > 1

    def _choice(self) -> Callable[[], Tokens]:
        """The rescorer's choice among the hypotheses as they are now, to be made at any time."""
        assert self._rescorer is not None
        return partial(self._rescorer.choose, self._search.hypotheses(), np.stack(self._encoded))

    def _words(self, tokens: Tokens) -> list[Word]:
        return timed_words(tokens, self._speller, self._frame_s, self._first_shown)

    def _finals(self, words: list[Word]) -> list[Event]:
        return [final_of(words, self._now_s)] if words or self._partial else []

    def _restart(self, kept: Tokens) -> None:
        self._search.restart(kept)
        self._shown_at = {key: time for key, time in self._shown_at.items() if kept and key[1] >= kept[0].frame}
        self._turn.restart(token.frame for token in kept)
        self._shown = ()
        self._spelled = []

    def _trim_encoded(self, frames: int) -> None:
        while len(self._encoded) > frames:
            self._encoded.popleft()
