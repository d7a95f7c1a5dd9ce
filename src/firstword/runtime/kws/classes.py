"""A spotter's classes: silence, unknown, and then its keywords."""

from __future__ import annotations

from collections.abc import Sequence

SILENCE, UNKNOWN = "_silence_", "_unknown_"
SILENCE_CLASS, UNKNOWN_CLASS, FIRST_KEYWORD = range(3)


def class_names(keywords: Sequence[str]) -> list[str]:
    return [SILENCE, UNKNOWN, *keywords]


def class_index(label: str | None, keywords: Sequence[str]) -> int:
    """The number of a label's class. Any label that is neither silence nor a keyword is unknown."""
    if label in keywords:
        return FIRST_KEYWORD + keywords.index(label)
    return SILENCE_CLASS if label == SILENCE else UNKNOWN_CLASS
