"""Reads the word times of a forced alignment from a CTM file."""

from __future__ import annotations

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from firstword.data.text import split_words
from firstword.data.utterance import Utterance
from firstword.files import read_lines
from firstword.runtime.errors import FirstwordError

_NOT_A_WORD = re.compile(r"<.*>|\[.*\]|\+.*\+|!?SIL", re.IGNORECASE)
_PRONUNCIATION_NUMBER = re.compile(r"\(\d+\)$")
_HEADER = re.compile(r"\S+\s+\S+\s+(start|begin)\S*\s+dur", re.IGNORECASE)
_LONGEST_WORD_S = 5
BY_TEACHER = ";; estimated by firstword align"
"""Begins the first line of a file that it wrote."""


class NotAligned(FirstwordError):
    """The error for a CTM file that holds none of the utterances."""


class WordEnd(NamedTuple):
    """An aligned word, and the time at which it ends."""

    word: str
    end_s: float | None
    """None inside an aligned unit of several words, such as a Chinese word of two characters."""


def read_ctm(path: Path) -> dict[str, list[WordEnd]]:
    """Read each utterance's word ends from a CTM file.

    Lines of `utterance channel start duration word [confidence]`, in seconds from the utterance's start.
    """
    aligned: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
    for number, line in read_lines(path):
        if line.startswith((";;", "#")) or _HEADER.match(line):
            continue
        try:
            key, _, start_text, duration_text, word, *_ = line.split()
            start, duration = float(start_text), float(duration_text)
            if not (math.isfinite(start + duration) and min(start, duration) >= 0):
                raise ValueError
        except ValueError:
            raise FirstwordError(
                f"{path}, line {number}: expected `utterance channel start duration word` with times like 1.25, "
                f"got {line[:80]!r}"
            ) from None
        if not _NOT_A_WORD.fullmatch(word):
            aligned[key].append((start, start + duration, _PRONUNCIATION_NUMBER.sub("", word)))
    lengths = [end - start for units in aligned.values() for start, end, _ in units]
    if lengths and (typical := statistics.median(lengths)) > _LONGEST_WORD_S:
        raise FirstwordError(
            f"{path}: its words last about {typical:g}, so its times are not in seconds, as they must be"
        )
    return {
        key: [end for _, end_s, unit in sorted(units) for end in _ends(unit, end_s)] for key, units in aligned.items()
    }


def is_by_teacher(path: Path) -> bool:
    """True if `firstword align` wrote the file, so that its times are a teacher's estimates."""
    return any(line.startswith(BY_TEACHER) for _, line in islice(read_lines(path), 1))


def ctm_key(name: str) -> str:
    """An utterance's id as a CTM file spells it. Its fields cannot hold spaces, nor its lines begin as comments do."""
    return re.sub(r"\s|^[#;]", "_", name)


def _ends(unit: str, end_s: float) -> list[WordEnd]:
    words = split_words(unit)
    return [WordEnd(word, end_s if index == len(words) else None) for index, word in enumerate(words, start=1)]


def alignments_for(utterances: Sequence[Utterance], path: Path) -> list[list[WordEnd]]:
    """Each utterance's aligned words, found by its id or by a file stem that no other has. Some may have none."""
    ctm = read_ctm(path)
    stems = Counter(utterance.path.stem for utterance in utterances)
    keys = [ctm_key(u.id if ctm_key(u.id) in ctm or stems[u.path.stem] > 1 else u.path.stem) for u in utterances]
    if not any(key in ctm for key in keys):
        raise NotAligned(f"{path}: it aligns none of these utterances, whose ids are like {utterances[0].id!r}")
    return [ctm.get(key, []) for key in keys]
