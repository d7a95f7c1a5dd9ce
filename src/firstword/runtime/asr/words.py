"""Makes timed words of a search's tokens."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from firstword.runtime.asr.search import Tokens
from firstword.runtime.asr.text import Speller, join_words, plain_words
from firstword.runtime.events import Final, Word


def letters_of(text: str) -> str:
    """What a word keeps when its capitals or its punctuation change."""
    return "".join(plain_words(text))


def last_spoken(tokens: Tokens, speller: Speller) -> int:
    """The frame of the last token that is no punctuation, which may come long after its word; or -1."""
    return next((token.frame for token in reversed(tokens) if not speller.is_punctuation[token.id]), -1)


def timed_words(
    tokens: Tokens,
    speller: Speller,
    frame_s: float,
    first_shown: Callable[[str, Tokens, int], float],
    start_s: float = 0.0,
) -> list[Word]:
    """The words that `tokens` spell, whose frame 0 is at `start_s`.

    `first_shown` takes a word's text, tokens and number, and says when it was emitted. No word ends later than that.
    """
    words = []
    for number, (text, first, last) in enumerate(speller.words(token.id for token in tokens)):
        own = tokens[first : last + 1]
        emitted_at = first_shown(text, own, number)
        end = min(start_s + (last_spoken(own, speller) + 1) * frame_s, emitted_at)
        start = max(min(start_s + own[0].frame * frame_s, end - frame_s), 0.0)
        confidence = min(token.probability for token in own if not speller.is_punctuation[token.id])
        words.append(Word(text, round(start, 4), round(end, 4), round(emitted_at, 4), round(confidence, 4)))
    return words


def final_of(words: Sequence[Word], time: float, live_words: Sequence[Word] | None = None) -> Final:
    live = tuple(words if live_words is None else live_words)
    return Final(join_words(word.text for word in words), tuple(words), round(time, 4), live)
