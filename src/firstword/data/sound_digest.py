"""A digest of what a corpus's files hold, by which a run notices audio that was changed in place."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path

from firstword.data.utterance import Utterance
from firstword.runtime.audio import Member

_PIECES, _PIECE_BYTES = 64, 2**16
"""A file of more than this, 4 MiB, is sampled: a corpus of long recordings may have terabytes."""
_READ_TOGETHER = 1000


def sound_digest(utterances: Iterable[Utterance]) -> str:
    """It is unchanged by moving or copying the files."""
    files = (file for file, _ in groupby((utterance.path, utterance.member) for utterance in utterances))
    crc_of, total = lru_cache(2**16)(_crc), 0
    with ThreadPoolExecutor(8) as pool:  # threads hide a slow disk's waits
        while group := list(islice(files, _READ_TOGETHER)):
            distinct = list(dict.fromkeys(group))
            total = zlib.crc32(repr(list(pool.map(crc_of, distinct))).encode(), total)
    return f"[{total:08x}]"


def _crc(file: tuple[Path, Member | None]) -> int:
    path, member = file
    first, size = member or (0, path.stat().st_size)
    crc = 0
    with path.open("rb") as content:
        for at in range(0, size, max(size // _PIECES, _PIECE_BYTES)):
            content.seek(first + at)
            crc = zlib.crc32(content.read(min(size - at, _PIECE_BYTES)), crc)
    return crc
