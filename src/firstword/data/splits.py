"""Tells which of a corpus's folders hold the split that is wanted, so that held-out audio is never trained on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from firstword.runtime.errors import FirstwordError

SplitName = Literal["train", "dev", "test"]

_NAMES = {
    "train": "train|training",
    "dev": "dev|devel|development|val|valid|validation",
    "test": "test|testing",
    "eval": "eval|evaluation",
}
_ENDING = r"([-_ ]?(set|data|split)|[-_](clean|other)([-_]\d+)?)?"


def split_of(name: str) -> str | None:
    return next((split for split, names in _NAMES.items() if re.fullmatch(f"({names}){_ENDING}", name, re.I)), None)


def folders_of_split(folder: Path, subfolders: Sequence[str], split: SplitName) -> list[str]:
    """The subfolders that hold `split`; all of them, if the folder is not divided into splits.

    `eval` stands in for whichever of the validation and test splits is missing.
    """
    splits = {name: own for name in subfolders if (own := split_of(name))}
    if len(set(splits.values())) < 2:
        return list(subfolders)
    wanted = "eval" if split != "train" and split not in splits.values() else split
    if wanted not in splits.values():
        raise FirstwordError(f"{folder}: it has no {split} split; name the folder that you mean ({', '.join(splits)})")
    return [name for name in splits if splits[name] == wanted]
