"""Spans of recordings that need no transcript: making, choosing and decoding them."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from firstword.data.left_out import LeftOut
from firstword.data.utterance import Utterance
from firstword.runtime.samples import Samples

T = TypeVar("T")


def equal_pieces(utterance: Utterance, end_s: float, longest_s: float) -> Iterator[tuple[Utterance, float]]:
    """Cut an utterance, up to `end_s`, into equal pieces of at most `longest_s`, each with its seconds."""
    count = math.ceil((end_s - utterance.start_s) / longest_s)
    for index in range(count):
        seconds = (end_s - utterance.start_s) / count
        start_s = utterance.start_s + index * seconds
        piece = replace(utterance, start_s=start_s, end_s=start_s + seconds)
        yield piece if count > 1 else utterance, seconds


def at_most(pieces: Mapping[Utterance, float], hours: float) -> dict[Utterance, float]:
    """A seeded choice of pieces that stops once it reaches `hours`, in their own order."""
    chosen = set()
    seconds = 0.0
    for piece in random.Random(0).sample(list(pieces), len(pieces)):
        if seconds < hours * 3600:
            chosen.add(piece)
            seconds += pieces[piece]
    return {piece: length for piece, length in pieces.items() if piece in chosen}


def decoded(pieces: Collection[Utterance], purpose: str) -> Iterator[tuple[Utterance, Samples]]:
    """Each piece that decodes, with its samples. The others are counted."""
    left_out = LeftOut(purpose, len(pieces))
    yield from left_out.readable(pieces, Utterance.samples)
    left_out.report()


def evenly_spaced(items: Sequence[T], most: int) -> Iterator[T]:
    """Every n-th item, so that there are at most `most`."""
    count = min(len(items), most)
    return (items[index * len(items) // count] for index in range(count))


def decodable(utterances: Collection[Utterance], purpose: str) -> list[Utterance]:
    """The utterances whose audio decodes to its end.

    Training finds the others as it goes; a report must not meet one.
    """
    left_out = LeftOut(purpose, len(utterances))
    whole = [each for each, _ in left_out.readable(utterances, lambda each: sum(1 for _ in each.blocks()))]
    left_out.report()
    return whole
