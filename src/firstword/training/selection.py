"""Decides which utterances a run can use."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace

from firstword.data.left_out import UNREADABLE, LeftOut
from firstword.data.negatives import equal_pieces
from firstword.data.utterance import Utterance
from firstword.progress import track
from firstword.runtime.audio import duration_s
from firstword.runtime.errors import FirstwordError
from firstword.training.recipe import Data

_LONGEST_PIECE_S = 40.0


def usable(utterances: Sequence[Utterance], purpose: str, data: Data, has_teacher: bool) -> dict[Utterance, float]:
    """The utterances that can be learned from, with their lengths in seconds."""
    left_out = LeftOut(purpose, len(utterances))
    seconds: dict[Utterance, float] = {}
    file_seconds = {}
    for utterance in track(utterances, f"reading {purpose} audio"):
        if not data.transcripts:
            utterance = replace(utterance, text=None)
        if utterance.text is None and not has_teacher:
            left_out.add(utterance, "without a transcript, which only a --teacher can make up for")
            continue
        try:
            if utterance.path not in file_seconds:
                file_seconds[utterance.path] = duration_s(utterance.path)
        except FirstwordError as error:
            left_out.add(utterance, UNREADABLE, str(error))
            continue
        length = min(utterance.end_s or float("inf"), file_seconds[utterance.path]) - utterance.start_s
        if length <= 0:
            left_out.add(utterance, "with no audio")
        elif length > data.max_seconds:
            left_out.add(utterance, f"longer than data.max_seconds={data.max_seconds:g}")
        else:
            seconds[utterance] = length
    left_out.report()
    return seconds


def in_pieces(utterances: Sequence[Utterance], purpose: str) -> dict[Utterance, float]:
    """For a conversion, which needs no transcripts: a long recording is cut up, and its pieces have none."""
    pieces: dict[Utterance, float] = {}
    for utterance, seconds in usable(utterances, purpose, Data(max_seconds=sys.float_info.max), True).items():
        for piece, length in equal_pieces(utterance, utterance.start_s + seconds, _LONGEST_PIECE_S):
            is_whole = piece is utterance  # else it gets a name of its own, as the recording's word times are not its
            pieces[piece if is_whole else replace(piece, id=f"{piece.id}@{piece.start_s:.0f}s", text=None)] = length
    return pieces


def decodable(utterances: Sequence[Utterance], purpose: str) -> list[Utterance]:
    """Those whose audio decodes to its end. Training finds the others as it goes; a report must not meet one."""
    left_out, sound = LeftOut(purpose, len(utterances)), []
    for utterance in utterances:
        try:
            utterance.load()
            sound.append(utterance)
        except FirstwordError as error:
            left_out.add(utterance, UNREADABLE, str(error))
    left_out.report()
    return sound
