"""Audio in which no keyword is said: ordinary speech, and noise."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from pathlib import Path

from firstword.data.corpus import read_corpus
from firstword.data.ctm import WordEnd, alignments_for
from firstword.data.left_out import LeftOut
from firstword.data.pieces import equal_pieces
from firstword.data.splits import SplitName
from firstword.data.text import holds_phrase, normalise
from firstword.data.utterance import Utterance
from firstword.progress import note, track
from firstword.runtime.audio import duration_s
from firstword.runtime.errors import FirstwordError

_LONGEST_PIECE_S = 60.0


def read_negatives(
    paths: Sequence[Path], split: SplitName, phrases: Collection[str] = (), without: Collection[Utterance] = ()
) -> dict[Utterance, float]:
    """Read corpora of negatives as pieces of at most a minute, with their seconds.

    A recording is dropped if its transcript holds one of `phrases`, if its folder is named for one, or if it is the
    file of a clip in `without`.
    """
    listed = [utterance for path in paths for utterance in read_corpus(path, split)]
    files = {(clip.path.resolve(), clip.member) for clip in without}
    kept = [
        utterance
        for utterance in listed
        if (utterance.path.resolve(), utterance.member) not in files
        and normalise(utterance.path.parent.name) not in phrases
        and not any(holds_phrase(utterance.text or "", phrase) for phrase in phrases)
    ]
    where = ", ".join(map(str, paths))
    if listed and not kept:
        raise FirstwordError(f"{where}: every recording holds a keyword, so none can be a negative")
    if len(kept) < len(listed):
        note(f"{where}: {len(listed) - len(kept)} of {len(listed)} recordings hold a keyword, and are no negatives")

    left_out = LeftOut("negative", len(kept))
    file_seconds = functools.cache(duration_s)
    pieces: dict[Utterance, float] = {}
    files_read = left_out.readable(track(kept, "reading negatives"), lambda each: file_seconds(each.path, each.member))
    for utterance, seconds in files_read:
        pieces.update(equal_pieces(utterance, min(utterance.end_s or math.inf, seconds), _LONGEST_PIECE_S))
    left_out.report()
    return pieces


def piece_alignments(pieces: Collection[Utterance], ctm: Path) -> dict[Utterance, list[WordEnd]]:
    """The aligned words that end in each piece, timed from its start. `pieces` are all that were read, in order."""
    firsts = {(piece.id, piece.path): piece for piece in reversed(list(pieces))}
    words = dict(zip(firsts, alignments_for(list(firsts.values()), ctm), strict=True))
    aligned = {}
    for piece in pieces:
        offset_s = piece.start_s - firsts[piece.id, piece.path].start_s
        ends = (word._replace(end_s=word.end_s - offset_s) for word in words[piece.id, piece.path] if word.end_s)
        aligned[piece] = [word for word in ends if 0 < (word.end_s or 0) <= _LONGEST_PIECE_S]
    return aligned
