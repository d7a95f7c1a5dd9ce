"""Text as it is trained on and scored: no case, punctuation or character width."""

from __future__ import annotations

import re
import unicodedata

from firstword.runtime.asr.text import find_words, join_words

APOSTROPHES = str.maketrans("’‘ʼ`´′", "'" * 6)
_TAG = re.compile(r"\[[^][]*]|<[^<>]*>|\{[^{}]*}")


def split_words(text: str) -> list[str]:
    """Split text into normalised words. A Chinese character is a word; an apostrophe inside a word stays."""
    text = unicodedata.normalize("NFKC", text.translate(APOSTROPHES)).lower()
    words = (word.strip("'") for word in find_words("".join(map(_without_punctuation, text))))
    return [word for word in words if word]


def normalise(text: str) -> str:
    return join_words(split_words(text))


def unspoken_parts(text: str) -> list[str]:
    """A transcript's tags, such as `[noise]`, and its symbols, such as `$`. A model must not learn to write them."""
    rest = _TAG.sub(" ", text.translate(APOSTROPHES))
    return _TAG.findall(text) + [char for char in rest if unicodedata.category(char)[0] == "S"]


def as_spoken(text: str) -> str:
    """`normalise`, without the `unspoken_parts`."""
    for part in unspoken_parts(text):
        text = text.replace(part, " ")
    return normalise(text)


def holds_phrase(text: str, phrase: str) -> bool:
    """True if `phrase` occurs in `text` as whole words, once both are normalised."""
    return f" {' '.join(split_words(phrase))} " in f" {' '.join(split_words(text))} "


def _without_punctuation(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Cf":  # soft hyphens and zero-width marks
        return ""
    return " " if category[0] in "PC" and char != "'" else char
