"""What showing words early costs a reader: how often a shown word changes, and when each stops changing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from firstword.data.text import split_words
from firstword.runtime.events import Event, Final, Word


class Revisions(NamedTuple):
    """One stream's. A word that only grows, or gains a capital or a mark, has not changed."""

    words: list[Word]
    """The final words, with `emitted_at` the time since when each has stood."""
    changed: int
    """How many of them stand where other text was shown and taken back."""


def follow_revisions(events: Sequence[Event]) -> Revisions:
    """Follow a stream's events as a screen would show them."""
    words: list[Word] = []
    changed = 0
    shown: list[tuple[str, float]] = []
    taken_back: set[int] = set()
    for event in events:
        if isinstance(event, Final):
            parts = [(part, word) for word in event.words for part in split_words(word.text)]
            standing = dict(enumerate(shown))
            for place, (part, word) in enumerate(parts):
                text, since = standing.get(place, ("", 0.0))
                words.append(replace(word, text=part, emitted_at=since if text == part else word.emitted_at))
                changed += place in taken_back or not part.startswith(text)
            shown, taken_back = shown[len(parts) :], set()
            continue
        now = split_words(event.text)
        taken_back |= {
            place for place, (text, _) in enumerate(shown) if not "".join(now[place : place + 1]).startswith(text)
        }
        shown = [
            shown[place] if place < len(shown) and shown[place][0] == text else (text, event.time)
            for place, text in enumerate(now)
        ]
    return Revisions(words, changed)
