"""Recognises a corpus by its shape, and holds part of one out."""

from __future__ import annotations

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from firstword.data.readers import AISHELL_TRANSCRIPT, AUDIO_SUFFIXES, read_aishell, read_data_list, read_folder
from firstword.data.utterance import Utterance
from firstword.runtime.errors import FirstwordError

Split = Literal["train", "dev", "test"]

_SUBSET = re.compile(r"(train|dev|test)(-(clean|other)(-\d+)?)?")
_HELD_OUT_SHARE, _HELD_OUT_MOST = 0.05, 1000
_SPEAKERS_TO_SPARE_ONE = 10


def read_corpus(path: Path, split: Split) -> list[Utterance]:
    """Read a folder of audio, LibriSpeech, AISHELL-1 or a WeNet data.list.

    Of a folder that holds several splits, only `split` is read, so that test audio is not trained on by accident.
    """
    if not path.exists():
        raise FirstwordError(f"{path}: no such file or folder")
    if path.is_file() and path.suffix.lower() in AUDIO_SUFFIXES:
        raise FirstwordError(f"{path}: one audio file is not a corpus; give its folder, or a data.list")
    utterances = list(read_data_list(path) if path.is_file() else _read_tree(path, split))
    if not utterances:
        raise FirstwordError(f"{path}: no audio found; give a folder of audio, LibriSpeech, AISHELL-1 or a data.list")
    return utterances


def _read_tree(path: Path, split: Split) -> Iterator[Utterance]:
    if (path / "data.list").is_file():
        yield from read_data_list(path / "data.list")
        return
    for root in [path, *path.resolve().parents[:3]]:
        if (root / AISHELL_TRANSCRIPT).is_file():
            for subset in _subsets(path / "wav" if root == path else path, split):
                yield from read_aishell(subset, root / AISHELL_TRANSCRIPT)
            return
    for subset in _subsets(path, split):
        yield from read_folder(subset) if subset == path else _read_tree(subset, split)


def _subsets(folder: Path, split: Split) -> list[Path]:
    """The subfolders that hold `split`; or the folder itself, if it is not divided into splits."""
    subsets = sorted(child for child in folder.glob("*") if child.is_dir() and _SUBSET.fullmatch(child.name.lower()))
    if len({subset.name.lower().partition("-")[0] for subset in subsets}) < 2:
        return [folder]
    wanted = [subset for subset in subsets if subset.name.lower().startswith(split)]
    if not wanted:
        names = ", ".join(subset.name for subset in subsets)
        raise FirstwordError(f"{folder}: it has no {split} split; name the folder that you mean ({names})")
    return wanted


def hold_out(utterances: Sequence[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    """Split off about 5% for validation, the same every time: whole speakers, where there are enough of them."""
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
        if len(held) >= min(len(utterances) * _HELD_OUT_SHARE, _HELD_OUT_MOST):
            break
    return (
        [utterance for index, utterance in enumerate(utterances) if index not in held],
        [utterance for index, utterance in enumerate(utterances) if index in held],
    )
