"""What the first bytes of some audio say about it, where FFmpeg would not look or would be misled."""

from __future__ import annotations

import re
from typing import BinaryIO

HEAD_BYTES = 12
TAGS = b"ID3", b"TAG", b"APETAGEX"
"""How the blocks begin that hold a file's title and cover, and no sound."""

_CONTAINERS = {
    "WAV": rb"(RIFF|RF64)....WAVE",
    "big-endian WAV": rb"RIFX....WAVE",
    "WebM": rb"\x1a\x45\xdf\xa3",
    "Ogg": rb"OggS\0",
    "FLAC": rb"fLaC",
    "MP3": rb"ID3[\2-\4]\0",
    "MP4": rb"....ftyp",
    "AIFF": rb"FORM....AIF",
    "AMR": rb"#!AMR",
}


def container_of(head: bytes) -> str | None:
    """The kind of file that begins so, if it is one that raw samples would hardly look like."""
    return next((name for name, start in _CONTAINERS.items() if re.match(start, head, re.DOTALL)), None)


def has_stale_size(file: BinaryIO) -> bool:
    """Whether a WAV goes on past the size in its header, as when a recorder was stopped before it could write that."""
    head = file.read(HEAD_BYTES)
    if container_of(head) != "WAV":
        return False
    file.seek(8 + int.from_bytes(head[4:8], "little"))
    after = file.read(HEAD_BYTES)
    return len(after) == HEAD_BYTES and not after.lstrip(b"\0").startswith((*TAGS, b"LIST", b"id3 "))
