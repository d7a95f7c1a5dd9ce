"""Recognises a corpus by its shape, and holds part of one out."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from firstword.data.readers import AUDIO_SUFFIXES, Split, read_data_list, read_folder
from firstword.data.utterance import Utterance
from firstword.runtime.errors import FirstwordError

_SPEAKERS_TO_SPARE_ONE = 10


def read_corpus(path: Path, split: Split) -> list[Utterance]:
    """Read a folder of audio, LibriSpeech, AISHELL-1 or a WeNet data.list.

    Of a folder that holds several splits, only `split` is read, so that test audio is not trained on by accident.
    """
    if not path.exists():
        raise FirstwordError(f"{path}: no such file or folder")
    if path.is_file() and path.suffix.lower() in AUDIO_SUFFIXES:
        raise FirstwordError(f"{path}: one audio file is not a corpus; give its folder, or a data.list")
    listing = path / "data.list" if path.is_dir() else path
    utterances = list(read_data_list(listing) if listing.exists() else read_folder(path, split))
    if not utterances:
        raise FirstwordError(f"{path}: no audio found; give a folder of audio, LibriSpeech, AISHELL-1 or a data.list")
    return utterances


def hold_out(
    utterances: Sequence[Utterance], share: float = 0.05, most: int = 1000
) -> tuple[list[Utterance], list[Utterance]]:
    """Split off about `share` for validation, the same every time: whole speakers, where there are enough of them."""
    if len(utterances) < 2:
        raise FirstwordError("one utterance is too few to both train and validate on: add audio, or give --valid")
    speakers = {utterance.speaker for utterance in utterances}
    by_speaker = None not in speakers and len(speakers) >= _SPEAKERS_TO_SPARE_ONE
    groups: dict[object, list[int]] = defaultdict(list)
    for index, utterance in enumerate(utterances):
        groups[utterance.speaker if by_speaker else index].append(index)
    order = list(groups.values())
    random.Random(0).shuffle(order)
    order.sort(key=lambda group: len(group) > len(utterances) / 5)  # never give away the main speaker
    held: set[int] = set()
    for group in order:
        held.update(group)
        if len(held) >= min(len(utterances) * share, most):
            break
    return (
        [utterance for index, utterance in enumerate(utterances) if index not in held],
        [utterance for index, utterance in enumerate(utterances) if index in held],
    )
