"""Decides which utterances a run can use."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from firstword.asr.recipe import DataSettings
from firstword.data.index import Entry
from firstword.data.left_out import UNREADABLE, LeftOut
from firstword.data.pauses import cut_at_pauses
from firstword.data.pieces import equal_pieces
from firstword.data.utterance import Utterance
from firstword.progress import note, track
from firstword.runtime.audio import Member, duration_s
from firstword.runtime.errors import FirstwordError

_LONGEST_PIECE_S = 40.0
_LONGEST_CUT_S = 20.0
_OPENED_TOGETHER = 1000
_REMEMBERED_FILES = 2**16


def usable(
    utterances: Iterable[Utterance], left_out: LeftOut, data: DataSettings, has_teacher: bool, cut: bool = False
) -> Iterator[Entry]:
    """The utterances that can be learned from. With `cut`, long ones come in pieces that a teacher must label."""
    were_cut = 0
    for utterance, measured in track(_measure_files(utterances), "reading the audio's lengths"):
        left_out.total += 1
        if not data.transcripts:
            utterance = replace(utterance, text=None)
        if utterance.text is None and not has_teacher:
            left_out.add(utterance, "without a transcript, which only a --teacher can make up for")
        elif isinstance(measured, str):
            left_out.add(utterance, UNREADABLE, measured)
        elif (length := min(utterance.end_s or math.inf, measured[0]) - utterance.start_s) <= 0:
            left_out.add(utterance, "with no audio")
        elif length <= data.max_seconds:
            yield Entry(utterance, length, measured[1])
        elif not cut:
            left_out.add(utterance, f"longer than data.max_seconds={data.max_seconds:g}")
        else:
            longest_s = min(data.max_seconds, _LONGEST_CUT_S)
            for _, pieces in left_out.readable([utterance], partial(cut_at_pauses, longest_s=longest_s)):
                were_cut += 1
                yield from (Entry(*piece, measured[1], number) for number, piece in enumerate(pieces, start=1))
    left_out.report()
    if were_cut:
        note(f"cut {were_cut} recordings of over {data.max_seconds:g} s at their pauses; the teacher labels the pieces")


def _measure_files(utterances: Iterable[Utterance]) -> Iterator[tuple[Utterance, tuple[float, int] | str]]:
    """Each utterance with its file's seconds and bytes, or its fault. Threads hide a slow disk's waits."""

    @functools.lru_cache(_REMEMBERED_FILES)
    def measure(file: tuple[Path, Member | None]) -> tuple[float, int] | str:
        try:
            return duration_s(*file), file[0].stat().st_size
        except FirstwordError as error:
            return str(error)

    remaining = iter(utterances)
    with ThreadPoolExecutor(8) as pool:
        while group := list(islice(remaining, _OPENED_TOGETHER)):
            files = [(utterance.path, utterance.member) for utterance in group]
            distinct = list(dict.fromkeys(files))
            found = dict(zip(distinct, pool.map(measure, distinct), strict=True))
            yield from zip(group, map(found.__getitem__, files), strict=True)


def in_pieces(utterances: Iterable[Utterance], left_out: LeftOut) -> Iterator[Entry]:
    """The utterances for a conversion, which needs no transcripts: long ones come in untranscribed pieces."""
    any_length = DataSettings(max_seconds=sys.float_info.max)
    for utterance, seconds, file_bytes, _ in usable(utterances, left_out, any_length, has_teacher=True):
        for piece, length in equal_pieces(utterance, utterance.start_s + seconds, _LONGEST_PIECE_S):
            if piece is not utterance:  # it gets a name of its own, as the recording's word times are not its
                piece = replace(piece, id=f"{piece.id}@{piece.start_s:.0f}s", text=None)
            yield Entry(piece, length, file_bytes)
