"""Spans of recordings that need no transcript: making, choosing and decoding them."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from firstword.data.left_out import UNREADABLE, LeftOut
from firstword.data.utterance import Utterance
from firstword.runtime.audio import joined
from firstword.runtime.errors import FirstwordError
from firstword.runtime.samples import Samples


def equal_pieces(utterance: Utterance, end_s: float, longest_s: float) -> Iterator[tuple[Utterance, float]]:
    count = math.ceil((end_s - utterance.start_s) / longest_s)
    for index in range(count):
        seconds = (end_s - utterance.start_s) / count
        start_s = utterance.start_s + index * seconds
        piece = replace(utterance, start_s=start_s, end_s=start_s + seconds)
        yield piece if count > 1 else utterance, seconds


def at_most(pieces: Mapping[Utterance, float], hours: float) -> dict[Utterance, float]:
    """A seeded choice of them, in their own order."""
    chosen, seconds = set(), 0.0
    for piece in random.Random(0).sample(list(pieces), len(pieces)):
        if seconds < hours * 3600:
            chosen.add(piece)
            seconds += pieces[piece]
    return {piece: length for piece, length in pieces.items() if piece in chosen}


def decoded(pieces: Collection[Utterance], purpose: str) -> Iterator[tuple[Utterance, Samples]]:
    """Each piece that decodes, with its samples. The others are counted."""
    left_out = LeftOut(purpose, len(pieces))
    for piece in pieces:
        try:
            yield piece, joined(piece.blocks())
        except FirstwordError as error:
            left_out.add(piece, UNREADABLE, str(error))
    left_out.report()
