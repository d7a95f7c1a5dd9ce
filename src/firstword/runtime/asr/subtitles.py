"""Words as SubRip (SRT) and WebVTT subtitles."""

from __future__ import annotations

import html
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from firstword.runtime.asr.text import join_words
from firstword.runtime.events import Final, Word

_LINE_COLUMNS, _LONGEST_S, _PAUSE_S = 42, 6.0, 0.7
_LINGER_S = 0.5  # a word's end is only where its last token fired
_SHORTEST_S = 1.0
_SENTENCE_ENDS, _CLAUSE_ENDS = tuple(".?!…。？！"), tuple(",;:，、；：")

# SubRip has no escapes, and players read tags in both kinds of bracket.
_LOOK_ALIKES = str.maketrans("<>{}", "‹›｛｝")


def subtitles(finals: Iterable[Final], kind: Literal["srt", "vtt"]) -> Iterator[str]:
    """Yield a subtitle file in pieces. Each utterance's cues come as soon as it does."""
    if kind == "vtt":
        yield "WEBVTT\n\n"
    number, shown_until = 0, 0.0
    for final in finals:
        cues = list(_cues(final.words))
        for words, following in zip(cues, [*cues[1:], None], strict=False):
            start = max(words[0].start, shown_until)
            end = min(words[-1].end + _LINGER_S, following[0].start if following else float("inf"))
            number, shown_until = number + 1, max(end, start + 0.001)
            times = " --> ".join(_clock(time, "," if kind == "srt" else ".") for time in (start, shown_until))
            text = "\n".join(_lines(words))
            if kind == "srt":
                yield f"{number}\n{times}\n{text.translate(_LOOK_ALIKES)}\n\n"
            else:
                yield f"{times}\n{html.escape(text, quote=False)}\n\n"


def _cues(words: Sequence[Word]) -> Iterator[list[Word]]:
    """A cue ends at a pause, or with a sentence. One that is full ends at a late comma, if it has one."""
    cue: list[Word] = []
    for word in words:
        if cue and (word.start - cue[-1].end > _PAUSE_S or _ends_sentence(cue, word)):
            yield cue
            cue = []
        while cue and (word.end - cue[0].start > _LONGEST_S or len(_lines([*cue, word])) > 2):
            clauses = (at + 1 for at in range(len(cue) // 2, len(cue)) if cue[at].text.endswith(_CLAUSE_ENDS))
            end = max(clauses, default=len(cue))
            yield cue[:end]
            cue = cue[end:]
        cue.append(word)
    if cue:
        yield cue


def _ends_sentence(cue: list[Word], following: Word) -> bool:
    """Not if the cue would be gone before it could be read, nor after what is likely a title or an initial."""
    last = cue[-1].text
    abbreviated = last.endswith(".") and last[0].isupper() and len(last) <= 4
    return last.endswith(_SENTENCE_ENDS) and not abbreviated and following.start - cue[0].start >= _SHORTEST_S


def _lines(words: Sequence[Word]) -> list[str]:
    lines: list[str] = []
    for text in (" ".join(word.text.split()) for word in words):
        if lines and _columns(longer := join_words([lines[-1], text])) <= _LINE_COLUMNS:
            lines[-1] = longer
        else:
            lines.append(text)
    return lines


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _clock(seconds: float, separator: str) -> str:
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{separator}{milliseconds:03d}"
