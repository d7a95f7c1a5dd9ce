"""Phrases that the beam search favours. They are matched letter by letter, so any split into tokens counts."""

from __future__ import annotations

import copy
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from firstword.runtime.asr.text import UNSPACED, is_special
from firstword.runtime.errors import FirstwordError

MAX_PHRASES, MAX_PHRASE_CHARS = 10_000, 200
BOOST, MAX_BOOST = 1.0, 10.0
"""What each letter of a phrase adds to a hypothesis's log-probability."""

_UNSPACED = re.compile(f"[{UNSPACED}]")
_MOST_LETTERS = 6  # a longer phrase earns no more, so it cannot overrule clear speech
_CACHED_TRANSITIONS = 4096


class _Letters(dict[int, str]):
    """A table for `str.translate` that folds text into the letters that hotwords are matched by.

    It leaves no case, accents or apostrophes, and a space at every word's edge that the text shows.
    """

    def __missing__(self, code: int) -> str:
        chars = unicodedata.normalize("NFKD", chr(code)).casefold()
        kept = (char for char in chars if char not in "'’" and unicodedata.category(char)[0] != "M")
        self[code] = _UNSPACED.sub(r" \g<0> ", "".join(char if char.isalnum() else " " for char in kept))
        return self[code]


class Alphabet:
    """A vocabulary's tokens, spelled in the letters that hotwords are matched by."""

    def __init__(self, tokens: Sequence[str]) -> None:
        letters = _Letters()
        self.tokens = ["" if is_special(token) else token.translate(letters) for token in tokens]
        self._known = {" ", *"".join(self.tokens)}

    def spell(self, phrases: Sequence[str]) -> list[str | None]:
        """Each phrase's letters, with one space around each word; None if the vocabulary lacks one of them."""
        if len(phrases) > MAX_PHRASES or any(len(phrase) > MAX_PHRASE_CHARS for phrase in phrases):
            raise FirstwordError(f"there may be {MAX_PHRASES:,} hotwords, of up to {MAX_PHRASE_CHARS} characters each")
        letters = _Letters()
        spelled = (" ".join(phrase.translate(letters).split()) for phrase in phrases)
        return [f" {each} " if each and self._known.issuperset(each) else None for each in spelled]


class Match(NamedTuple):
    """A hypothesis's progress through the hotwords. The three bonuses are log-probabilities."""

    tail: str = " "
    """Its longest ending that begins a phrase."""
    committed_bonus: float = 0.0
    """For the whole phrases that it holds."""
    final_bonus: float = 0.0
    """With a phrase that would be whole if the last word ended here."""
    partial_bonus: float = 0.0
    """With the letters of `tail`. This keeps it in the beam, and is taken back if the phrase does not follow."""


class Hotwords:
    """A list of phrases, prepared for biasing the beam search. Streams of one model can share it."""

    def __init__(self, phrases: Iterable[str], alphabet: Alphabet, boost: float = BOOST) -> None:
        if not 0 < boost <= MAX_BOOST:
            raise FirstwordError(f"the hotwords' boost must be over 0 and at most {MAX_BOOST:g}, not {boost}")
        self.alphabet, self._boost = alphabet, boost
        phrases = [phrases] if isinstance(phrases, str) else list(phrases)
        spelled = alphabet.spell(phrases)
        if None in spelled:
            phrase = phrases[spelled.index(None)]
            raise FirstwordError(f"this model cannot spell the hotword {phrase!r}; write it out as it is said")
        self._set_phrases(spelled)

    def _set_phrases(self, spelled: Iterable[str | None]) -> None:
        self._sorted = sorted(filter(None, spelled))
        self._whole = set(self._sorted)
        self._transitions: dict[tuple[str, int], Match] = {}

    def __len__(self) -> int:
        return len(self._whole)

    def extended(self, phrases: Sequence[str]) -> Hotwords:
        """Return a copy with more phrases, from a list made for any model: what this one cannot spell is left out."""
        longer = copy.copy(self)
        longer._set_phrases([*self._sorted, *self.alphabet.spell(phrases)])
        return longer

    def after(self, match: Match, token: int) -> Match:
        """The match of a hypothesis once `token` extends it."""
        transition = self._transitions.get((match.tail, token)) or self._compute_transition(match.tail, token)
        tail, committed_bonus, final_bonus, partial_bonus = transition
        return Match(
            tail,
            match.committed_bonus + committed_bonus,
            match.committed_bonus + final_bonus,
            match.committed_bonus + partial_bonus,
        )

    def _compute_transition(self, tail: str, token: int) -> Match:
        if len(self._transitions) == _CACHED_TRANSITIONS:
            self._transitions.clear()
        longer, committed_bonus = self._read(tail, self.alphabet.tokens[token])
        final_bonus = committed_bonus + self._read(longer, " ")[1]
        transition = self._transitions[tail, token] = Match(
            longer, committed_bonus, final_bonus, max(committed_bonus + self._bonus(longer), final_bonus)
        )
        return transition

    def _read(self, tail: str, letters: str) -> tuple[str, float]:
        committed_bonus = 0.0
        for letter in letters:
            if letter != " " or not tail.endswith(" "):
                text = tail + letter
                endings = [text[at:] for at, char in enumerate(text) if char == " "]
                committed_bonus += self._bonus(next((ending for ending in endings if ending in self._whole), ""))
                tail = next(filter(self._begins_a_phrase, endings), "")
        return tail, committed_bonus

    def _begins_a_phrase(self, text: str) -> bool:
        after = bisect_right(self._sorted, text)
        return after < len(self._sorted) and self._sorted[after].startswith(text)

    def _bonus(self, text: str) -> float:
        return self._boost * min(len(text) - text.count(" "), _MOST_LETTERS)
