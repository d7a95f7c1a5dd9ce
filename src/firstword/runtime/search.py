"""CTC search, one frame at a time."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.text import BLANK

_UNLIKELY_LOG_PROB = -9.0  # no hypothesis is extended by a token below this


@dataclass(slots=True)
class Token:
    id: int
    frame: int
    probability: float


Tokens = tuple[Token, ...]


class Hypothesis(NamedTuple):
    tokens: Tokens
    log_prob: float
    """Up to a constant that all hypotheses share."""


class Search(Protocol):
    best: Tokens
    """The same object for as long as it is unchanged."""

    def advance(self, frame: int, log_probs: NDArray[np.float32], likeliest: int) -> None: ...

    def hypotheses(self) -> list[Hypothesis]:
        """Best first."""
        ...

    def restart(self, kept: Tokens) -> None:
        """Begin an utterance with `kept`. A token that is still sounding does not fire again."""
        ...


class Greedy:
    def __init__(self) -> None:
        self.best: Tokens = ()
        self._held = BLANK

    def advance(self, frame: int, log_probs: NDArray[np.float32], likeliest: int) -> None:
        if likeliest != BLANK:
            probability = math.exp(log_probs[likeliest])
            if likeliest != self._held:
                self.best += (Token(likeliest, frame, probability),)
            elif self.best:
                self.best[-1].probability = max(self.best[-1].probability, probability)
        self._held = likeliest

    def hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis(self.best, 0.0)]

    def restart(self, kept: Tokens) -> None:
        self.best = kept


@dataclass(slots=True)
class _Prefix:
    tokens: Tokens
    last: int
    resting: float = 0.0
    """The probability of the paths that spell it and end in a blank."""
    sounding: float = 0.0
    """And of those that end in `last`."""

    @property
    def total(self) -> float:
        return self.resting + self.sounding


class PrefixBeam:
    """Prefix beam search. Probabilities are rescaled at each frame, so they never underflow."""

    def __init__(self, beam: int) -> None:
        self._beam = beam
        self._held = BLANK
        self.restart(())

    def restart(self, kept: Tokens) -> None:
        last = kept[-1].id if kept else self._held
        sounding = float(last == self._held != BLANK)
        self._prefixes = {tuple(token.id for token in kept): _Prefix(kept, last, 1 - sounding, sounding)}
        self.best = kept

    def advance(self, frame: int, log_probs: NDArray[np.float32], likeliest: int) -> None:
        self._held = likeliest
        likely = np.flatnonzero(log_probs >= min(_UNLIKELY_LOG_PROB, log_probs[likeliest]))
        likely = likely[np.argsort(-log_probs[likely], kind="stable")[: self._beam]]
        candidates = [(token, math.exp(log_probs[token])) for token in likely.tolist() if token != BLANK]
        blank = math.exp(log_probs[BLANK])

        grown = {
            ids: _Prefix(old.tokens, old.last, old.total * blank, old.sounding * math.exp(log_probs[old.last]))
            for ids, old in self._prefixes.items()
        }
        for ids, old in self._prefixes.items():
            for token, probability in candidates:
                mass = probability * (old.resting if token == old.last else old.total)
                longer = grown.get(key := (*ids, token))
                if longer is None:
                    grown[key] = _Prefix((*old.tokens, Token(token, frame, probability)), token, sounding=mass)
                    continue
                if mass > longer.total and longer.tokens is not self.best:  # it only stirred before
                    longer.tokens = (*old.tokens, Token(token, frame, probability))
                longer.tokens[-1].probability = max(longer.tokens[-1].probability, probability)
                longer.sounding += mass

        ranked = heapq.nlargest(self._beam, grown.items(), key=lambda item: item[1].total)
        self.best, scale = ranked[0][1].tokens, ranked[0][1].total
        self._prefixes = {ids: prefix for ids, prefix in ranked if prefix.total > 0}
        for prefix in self._prefixes.values():
            prefix.resting /= scale
            prefix.sounding /= scale

    def hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis(prefix.tokens, math.log(prefix.total)) for prefix in self._prefixes.values()]
