"""Finds damage inside a bundle's weights, which would otherwise load and give wrong words."""

from __future__ import annotations

import json
import zlib
from pathlib import Path

from firstword.runtime.errors import FirstwordError, first_line

CHECKSUMS = "checksums.json"
_BINARY = (".onnx", ".data", ".safetensors")
_BLOCK_BYTES = 2**20


def write_checksums(folder: Path) -> None:
    sums = {file.name: _crc32(file) for file in _binary_files(folder)}
    (folder / CHECKSUMS).write_text(json.dumps(sums, indent=1), encoding="utf-8")


def check_files(folder: Path) -> None:
    """Refuse a bundle whose weights differ from their checksums.

    Only files that are both listed and there count: a user may delete a precision that is not needed, or the list.
    """
    if not (listing := folder / CHECKSUMS).is_file():
        return
    try:
        sums = dict(json.loads(listing.read_bytes()))
    except (ValueError, TypeError) as error:
        raise FirstwordError(f"{listing}: damaged ({first_line(error)})") from error
    for file in _binary_files(folder):
        if file.name in sums and sums[file.name] != _crc32(file):
            raise FirstwordError(f"{file}: damaged (it differs from {CHECKSUMS}); copy or make the model again")


def _binary_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix in _BINARY and file.is_file())


def _crc32(path: Path) -> str:
    value = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            value = zlib.crc32(block, value)
    return f"{value:08x}"
