"""CTC search, one frame at a time."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.asr.hotwords import Hotwords, Match
from firstword.runtime.asr.text import BLANK

UNLIKELY_LOG_PROB = -9.0  # no hypothesis is extended by a token below this
_TINY = sys.float_info.min


@dataclass(slots=True)
class Token:
    """A token of a hypothesis, with the frame at which it fired and its peak probability."""

    id: int
    frame: int
    probability: float


Tokens = tuple[Token, ...]


class Hypothesis(NamedTuple):
    """A candidate transcript of the utterance so far, with its score."""

    tokens: Tokens
    log_prob: float
    """With its hotwords' bonus, and up to a constant that all hypotheses share."""


class Search(Protocol):
    """A decoder that takes one frame at a time, as a transcript sees it."""

    best: Tokens
    """The same object for as long as it is unchanged."""

    def hypotheses(self) -> list[Hypothesis]:
        """The candidates so far, the best first."""
        ...

    def restart(self, kept: Tokens) -> None:
        """Begin an utterance with `kept`. A token that is still the likeliest does not fire again."""
        ...


class CtcSearch(Search, Protocol):
    """A CTC decoder."""

    def advance(self, frame: int, log_probs: NDArray[np.float32], likeliest: int) -> None: ...


def likely_tokens(log_probs: NDArray[np.float32], most: int, least_log_prob: float) -> list[int]:
    """Those of the `most` likeliest classes that reach `least_log_prob`, without the blank."""
    likely = (log_probs >= least_log_prob).nonzero()[0]
    if len(likely) > most:
        likely = likely[np.argpartition(log_probs[likely], -most)[-most:]]
    return [token for token in likely.tolist() if token != BLANK]


class Greedy:
    """Greedy CTC search: each frame's likeliest token, without blanks and repeats."""

    def __init__(self) -> None:
        self.best: Tokens = ()
        self._previous_likeliest = BLANK

    def advance(self, frame: int, log_probs: NDArray[np.float32], likeliest: int) -> None:
        if likeliest != BLANK:
            probability = math.exp(log_probs[likeliest])
            if likeliest != self._previous_likeliest:
                self.best += (Token(likeliest, frame, probability),)
            elif self.best:
                self.best[-1].probability = max(self.best[-1].probability, probability)
        self._previous_likeliest = likeliest

    def hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis(self.best, 0.0)]

    def restart(self, kept: Tokens) -> None:
        self.best = kept


@dataclass(slots=True)
class _Prefix:
    """One entry of the beam: a sequence of tokens, and the probability of the CTC paths that spell it."""

    tokens: Tokens
    last: int
    match: Match
    p_blank: float
    """The probability of the paths that spell it and end in a blank."""
    p_non_blank: float
    """And of those that end in `last`."""

    def score(self, bonus: float) -> float:
        return math.log(self.p_blank + self.p_non_blank or _TINY) + bonus


class PrefixBeam:
    """Prefix beam search. Probabilities are rescaled at each frame, so they never underflow."""

    def __init__(self, beam: int, hotwords: Hotwords | None = None) -> None:
        self._beam, self._hotwords = beam, hotwords
        self._previous_likeliest = BLANK
        self.restart(())

    def restart(self, kept: Tokens) -> None:
        ids = tuple(token.id for token in kept)
        last = kept[-1].id if kept else self._previous_likeliest
        match = reduce(self._hotwords.after, ids, Match()) if self._hotwords else Match()
        p_non_blank = 1.0 if last == self._previous_likeliest != BLANK else 0.0
        self._prefixes = {ids: _Prefix(kept, last, match, 1 - p_non_blank, p_non_blank)}
        self.best = kept

    def advance(self, frame: int, log_probs: NDArray[np.float32], likeliest: int) -> None:
        self._previous_likeliest = likeliest
        blank = math.exp(log_probs[BLANK])
        grown = {
            ids: _Prefix(
                old.tokens,
                old.last,
                old.match,
                (old.p_blank + old.p_non_blank) * blank,
                old.p_non_blank and old.p_non_blank * math.exp(log_probs[old.last]),
            )
            for ids, old in self._prefixes.items()
        }
        if candidates := self._candidates(log_probs, likeliest):
            self._extend(grown, candidates, frame)

        # The best as it stands always stays, however many others hold part of a hotword.
        best = max(grown.values(), key=lambda prefix: prefix.score(prefix.match.final_bonus))
        ranked = sorted(
            grown.items(), key=lambda item: (item[1] is not best, -item[1].score(item[1].match.partial_bonus))
        )
        self.best = best.tokens
        scale = best.p_blank + best.p_non_blank
        self._prefixes = {ids: prefix for ids, prefix in ranked[: self._beam] if prefix.p_blank or prefix.p_non_blank}
        for prefix in self._prefixes.values():
            prefix.p_blank /= scale
            prefix.p_non_blank /= scale

    def _candidates(self, log_probs: NDArray[np.float32], likeliest: int) -> list[tuple[int, float]]:
        likely = likely_tokens(log_probs, self._beam, min(UNLIKELY_LOG_PROB, log_probs[likeliest]))
        return [(token, math.exp(log_probs[token])) for token in likely]

    def _extend(self, grown: dict[tuple[int, ...], _Prefix], candidates: list[tuple[int, float]], frame: int) -> None:
        scores = [prefix.score(prefix.match.partial_bonus) for prefix in grown.values()]
        floor = min(scores) if len(scores) == self._beam else -math.inf  # a new prefix below this would be dropped
        endings = {prefix.last for prefix in grown.values()}
        for ids, old in self._prefixes.items():
            for token, probability in candidates:
                mass = probability * (old.p_blank if token == old.last else old.p_blank + old.p_non_blank)
                if token in endings and (longer := grown.get((*ids, token))):
                    # Its last token was only faint before, so it takes this frame as its time.
                    if mass > longer.p_blank + longer.p_non_blank and longer.tokens is not self.best:
                        longer.tokens = (*old.tokens, Token(token, frame, probability))
                    longer.tokens[-1].probability = max(longer.tokens[-1].probability, probability)
                    longer.p_non_blank += mass
                    continue
                match = old.match if self._hotwords is None else self._hotwords.after(old.match, token)
                if mass and math.log(mass) + match.partial_bonus > floor:
                    grown[*ids, token] = _Prefix((*old.tokens, Token(token, frame, probability)), token, match, 0, mass)

    def hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis(prefix.tokens, prefix.score(prefix.match.final_bonus)) for prefix in self._prefixes.values()]
