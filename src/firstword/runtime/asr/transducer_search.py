"""A transducer's searches, one frame at a time. On a frame it writes any number of tokens, and then a blank.

A TDT, as the offline model, also says with each how many frames to move on by, and was never trained on those between.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from firstword.runtime.asr.hotwords import Hotwords, Match
from firstword.runtime.asr.languages import Language
from firstword.runtime.asr.search import UNLIKELY_LOG_PROB, Hypothesis, Token, Tokens, likely_tokens
from firstword.runtime.asr.text import BLANK
from firstword.runtime.asr.transducer import Context, Request, Searching
from firstword.runtime.samples import Floats

_LOG_HALF = math.log(0.5)


class _Wait(NamedTuple):
    """A frame that a greedy search passed with a blank."""

    log_blank: float
    token: int
    """The likeliest other than the blank."""
    log_prob: float


class Place(NamedTuple):
    """Where a greedy search stands."""

    context: Context
    next_frame: int = 0
    """A TDT skips those before it."""
    waits: tuple[_Wait, ...] = ()
    """The latest frames since its last token."""


class Lattice:
    """The log-probabilities of one stream's current window, by context and frame. Each is asked for once."""

    def __init__(
        self, max_tokens_per_frame: int, language: Language | None, patience: int, skips: bool = False
    ) -> None:
        """`patience` is the frames that `greedy` looks back over.

        With `skips`, the joint network is a TDT's, whose last column is the frames to move on by.
        """
        self._skips = skips
        self.max_tokens_per_frame = max_tokens_per_frame
        self._language, self._patience = language, patience
        self._contexts: dict[tuple[Context, int], Context] = {}
        self.open(0, np.empty((0, 0), np.float32))

    def open(self, first: int, frames: Floats) -> None:
        """Move to a window, whose frames are numbered from `first`."""
        self._first, self._frames = first, frames
        self._rows: dict[tuple[Context, int], Floats] = {}
        self._steps: dict[tuple[Context, int], int] = {}
        self._last_contexts, self._contexts = self._contexts, {}

    def close(self) -> None:
        """Let go of the window's arrays, which belong to a whole batch."""
        self._frames, self._rows = np.empty((0, 0), np.float32), {}

    def after(self, context: Context, token: int) -> Context:
        """The context one token on. The last window's are used again, as provisional tokens mostly come true."""
        key = context, token
        self._contexts[key] = self._contexts.get(key) or self._last_contexts.get(key) or Context(token, context.state)
        return self._contexts[key]

    def rows(self, contexts: Sequence[Context], frame: int, ahead: bool) -> Searching[list[Floats]]:
        """Each context's log-probabilities at a frame. With `ahead`, the window's later frames come in the same run."""
        if missing := [context for context in contexts if (context, frame) not in self._rows]:
            place = frame - self._first
            answer = yield Request(missing, self._frames[place : None if ahead else place + 1])
            if self._skips:
                answer, steps = answer[..., :-1], answer[..., -1]
                self._steps |= {
                    (missing[index], frame + later): int(step) for (index, later), step in np.ndenumerate(steps)
                }
            answer = self._language.hold(answer) if self._language else answer
            for index, context in enumerate(missing):
                self._rows |= {(context, frame + later): answer[index, later] for later in range(answer.shape[1])}
        return [self._rows[context, frame] for context in contexts]

    def step(self, context: Context, frame: int) -> int:
        """The frames to move on by, once what one of the `rows` says has been written."""
        return self._steps.get((context, frame), 0)

    def token(self, row: Floats, token: int, frame: int) -> Token:
        """A token's probability is the one given that something is written: whether to wait is another question."""
        written = -math.expm1(min(float(row[BLANK]), 0))
        probability = math.exp(row[token])
        return Token(token, frame, probability / max(written, probability))

    def greedy(self, place: Place, frames: range) -> Searching[tuple[Tokens, Place]]:
        """The likeliest token each time, from `place` through `frames`; and the place after them.

        A student may write a token on any frame of its band, so it can be sure of the token while each frame favours
        the blank. After more blanks than its patience, the search writes one that was likelier than not to be due.
        """
        tokens = []
        context, frame, waits = place.context, max(frames.start, place.next_frame), place.waits
        while frame < frames.stop:
            for _ in range(self.max_tokens_per_frame):
                (row,) = yield from self.rows([context], frame, ahead=not self._skips)
                likeliest, step = int(row.argmax()), self.step(context, frame)
                if self._patience and likeliest == BLANK:
                    other = BLANK + 1 + int(row[BLANK + 1 :].argmax())
                    waits = (*waits[-self._patience :], _Wait(float(row[BLANK]), other, float(row[other])))
                    likeliest = _overdue(waits) if len(waits) > self._patience else BLANK
                if likeliest != BLANK:
                    tokens.append(self.token(row, likeliest, frame))
                    context, waits = self.after(context, likeliest), ()
                if likeliest == BLANK or step:
                    break
            frame += max(step, 1)
        return tuple(tokens), Place(context, frame, waits)


def _overdue(waits: Sequence[_Wait]) -> int:
    """The token likeliest to have been written on one of these frames; or the blank, if likelier than not none was."""
    log_waited = 0.0
    chances: dict[int, float] = defaultdict(float)
    for wait in waits:
        chances[wait.token] += math.exp(log_waited + wait.log_prob)
        log_waited += wait.log_blank
    return max(chances, key=chances.__getitem__) if log_waited < _LOG_HALF else BLANK


class TransducerSearch(ABC):
    """A transducer's `Search`. An endpoint leaves the predictor as it is, so it knows whether a sentence goes on."""

    def __init__(self, lattice: Lattice, start: Context) -> None:
        self.lattice = lattice
        self.best: Tokens = ()
        self.place = Place(start)
        """After `best`."""

    @abstractmethod
    def advance(self, frame: int) -> Searching[None]:
        """Take one frame of the lattice's window."""

    def hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis(self.best, 0.0)]

    def restart(self, kept: Tokens) -> None:
        self.best = kept


class TransducerGreedy(TransducerSearch):
    """Greedy search."""

    def advance(self, frame: int) -> Searching[None]:
        written, self.place = yield from self.lattice.greedy(self.place, range(frame, frame + 1))
        if written:
            self.best += written


@dataclass(frozen=True, slots=True)
class _Entry:
    """One entry of the beam: a sequence of tokens, and the summed probability of the paths that write it."""

    ids: tuple[int, ...]
    tokens: Tokens
    context: Context
    match: Match
    log_prob: float
    next_frame: int = 0
    """A TDT skips those before it."""

    @property
    def promise(self) -> float:
        """What keeps it in the beam."""
        return self.log_prob + self.match.partial_bonus

    @property
    def score(self) -> float:
        return self.log_prob + self.match.final_bonus


class TransducerBeam(TransducerSearch):
    """Frame-synchronous beam search. Paths that write the same tokens at different frames are added up."""

    def __init__(self, lattice: Lattice, start: Context, beam: int, hotwords: Hotwords | None = None) -> None:
        super().__init__(lattice, start)
        self._beam, self._hotwords = beam, hotwords
        self.restart(())

    def restart(self, kept: Tokens) -> None:
        ids = tuple(token.id for token in kept)
        match = reduce(self._hotwords.after, ids, Match()) if self._hotwords else Match()
        self.best, self._entries = kept, [_Entry(ids, kept, self.place.context, match, 0.0)]

    def advance(self, frame: int) -> Searching[None]:
        passed = {entry.ids: entry for entry in self._entries if entry.next_frame > frame}
        writing = [entry for entry in self._entries if entry.next_frame <= frame]
        for _ in range(self.lattice.max_tokens_per_frame):
            if not writing:
                break
            rows = yield from self.lattice.rows([entry.context for entry in writing], frame, ahead=False)
            for entry, row in zip(writing, rows, strict=True):
                step = self.lattice.step(entry.context, frame)
                _add(
                    passed,
                    replace(entry, next_frame=frame + step) if step else entry,
                    entry.log_prob + float(row[BLANK]),
                )
            longer = self._longer(writing, rows, frame, passed)
            writing = [entry for entry in longer if entry.next_frame <= frame]
            for entry in longer:
                if entry.next_frame > frame:
                    _add(passed, entry, entry.log_prob)
        for entry in writing:  # it has written all that one frame may, and moves on with no blank
            _add(passed, entry, entry.log_prob)

        # The best as it stands always stays, however many others hold part of a hotword.
        best = max(passed.values(), key=lambda entry: entry.score)
        ranked = sorted(passed.values(), key=lambda entry: (entry is not best, -entry.promise))
        self._entries = [entry for entry in ranked[: self._beam] if entry.promise >= best.score + UNLIKELY_LOG_PROB]
        self.best, self.place = best.tokens, Place(best.context)

    def _longer(
        self, entries: list[_Entry], rows: list[Floats], frame: int, passed: dict[tuple[int, ...], _Entry]
    ) -> list[_Entry]:
        """The entries with one more token that could still win a place among those that have `passed` the frame."""
        promises = sorted((entry.promise for entry in passed.values()), reverse=True)
        floor = max(
            [max(entry.score for entry in passed.values()) + UNLIKELY_LOG_PROB, *promises[self._beam - 1 :][:1]]
        )
        options = []
        for entry, row in zip(entries, rows, strict=True):
            for token in likely_tokens(row, self._beam, UNLIKELY_LOG_PROB):
                match = entry.match if self._hotwords is None else self._hotwords.after(entry.match, token)
                if (promise := entry.log_prob + float(row[token]) + match.partial_bonus) > floor:
                    options.append((promise, entry, row, token, match))
        options.sort(key=lambda option: -option[0])
        return [
            _Entry(
                (*entry.ids, token),
                (*entry.tokens, self.lattice.token(row, token, frame)),
                passed[ids].context
                if (ids := (*entry.ids, token)) in passed
                else self.lattice.after(entry.context, token),
                match,
                entry.log_prob + float(row[token]),
                frame + self.lattice.step(entry.context, frame),
            )
            for _, entry, row, token, match in options[: self._beam]
        ]

    def hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis(entry.tokens, entry.score) for entry in self._entries]


def _add(passed: dict[tuple[int, ...], _Entry], entry: _Entry, log_prob: float) -> None:
    """Count a path that has passed the frame. Of two that write the same, the likelier gives the times."""
    if other := passed.get(entry.ids):
        entry = entry if log_prob > other.log_prob else other
        log_prob = float(np.logaddexp(log_prob, other.log_prob))
    passed[entry.ids] = replace(entry, log_prob=log_prob)
