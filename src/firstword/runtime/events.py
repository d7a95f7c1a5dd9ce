"""What a stream reports. Times are seconds of the stream's own audio."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Word:
    """A recognised word, or one character of Chinese, with its times and confidence.

    `start` and `end` span the frames in which its tokens fired. `emitted_at` is how much audio the stream had
    needed when it was first shown. `confidence` is the probability of its least likely token. Punctuation counts
    in none of them.
    """

    text: str
    start: float
    end: float
    emitted_at: float
    confidence: float


@dataclass(frozen=True)
class Partial:
    """The text of the utterance so far. It replaces the previous Partial."""

    text: str
    time: float = field(default=0.0, compare=False, repr=False)
    """How much audio the stream had needed by then."""


@dataclass(frozen=True)
class Final:
    """A finished utterance, which will not change."""

    text: str
    words: tuple[Word, ...]
    time: float = field(default=0.0, compare=False, repr=False)
    """How much audio the stream had needed by then."""
    live_words: tuple[Word, ...] = field(default=(), compare=False, repr=False)
    """What the live pass had heard. Without a second pass they are `words`; a file has none."""


Event = Partial | Final
"""What a recogniser reports."""


@dataclass(frozen=True)
class Detection:
    """A keyword that fired. `time` is how much audio the stream had needed by then; `score` is from 0 to 1."""

    keyword: str
    time: float
    score: float
