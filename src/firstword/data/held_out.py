"""Chooses the part of a corpus to validate on."""

from __future__ import annotations

import random
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from firstword.data.utterance import Utterance
from firstword.runtime.errors import FirstwordError

SPEAKERS_TO_SPARE_ONE = 10


def hold_out(
    utterances: Sequence[Utterance], share: float = 0.05, most: int = 1000
) -> tuple[list[Utterance], list[Utterance]]:
    """Split off about `share` for validation, the same every time: whole speakers, where there are enough of them."""
    speakers = {utterance.speaker for utterance in utterances}
    by_speaker = None not in speakers and len(speakers) >= SPEAKERS_TO_SPARE_ONE
    members: dict[object, list[int]] = defaultdict(list)
    for index, utterance in enumerate(utterances):
        members[utterance.speaker if by_speaker else index].append(index)
    groups = list(members.values())
    chosen = held_groups(len(groups), lambda group: len(groups[group]), len(utterances), share, most)
    held = {index for group in chosen for index in groups[group]}
    return (
        [utterance for index, utterance in enumerate(utterances) if index not in held],
        [utterance for index, utterance in enumerate(utterances) if index in held],
    )


def held_groups(
    groups: int, size_of: Callable[[int], int], utterances: int, share: float = 0.05, most: int = 1000
) -> Iterator[int]:
    """A seeded choice of groups, until they hold enough. A main speaker is given away last."""
    if utterances < 2:
        raise FirstwordError("one utterance is too few to both train and validate on: add audio, or give --valid")
    order, wanted = array("I", range(groups)), min(utterances * share, most)
    random.Random(0).shuffle(order)
    for is_main in False, True:
        for group in order:
            if wanted <= 0:
                return
            if (size_of(group) > utterances / 5) == is_main:
                wanted -= size_of(group)
                yield group
