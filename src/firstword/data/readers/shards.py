"""Reads WeNet's shards in place: tar files in which a recording and its `.txt` share a stem."""

from __future__ import annotations

import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from firstword.data.readers.folder import AUDIO_SUFFIXES
from firstword.data.readers.listing import Locator
from firstword.data.utterance import Utterance
from firstword.files import MAX_LINE_CHARS, read_lines
from firstword.runtime.errors import FirstwordError, first_line

SUFFIXES = (".tar", ".tar.gz", ".tgz")


def listed_shards(path: Path) -> Iterator[Path]:
    """The shards that a text file names, one on each line."""
    find = Locator(path).find
    for number, line in read_lines(path):
        if "://" in line or line.startswith("pipe:") or line.endswith("|"):
            raise FirstwordError(f"{path}, line {number}: a shard must be a local file; nothing is fetched or run")
        yield find(line)


def read_shard(path: Path) -> Iterator[Utterance]:
    try:
        with tarfile.open(path, "r:") as shard:
            files = {PurePosixPath(member.name): member for member in shard if member.isfile()}
            texts = {name.with_suffix(""): member for name, member in files.items() if name.suffix.lower() == ".txt"}
            for name, member in files.items():
                if name.suffix.lower() in AUDIO_SUFFIXES and not name.name.startswith("."):
                    transcript = texts.get(stem := name.with_suffix(""))
                    file = transcript and shard.extractfile(transcript)
                    text = " ".join(file.read(MAX_LINE_CHARS).decode("utf-8-sig").split()) if file else None
                    yield Utterance(str(stem), path, text, member=(member.offset_data, member.size))
    except UnicodeError as error:
        raise FirstwordError(f"{path}: the transcript of {name} is not UTF-8 text") from error
    except OSError as error:
        raise FirstwordError(f"{path}: {error.strerror}") from error
    except tarfile.TarError as error:
        raise FirstwordError(
            f"{path}: not a whole, uncompressed tar file ({first_line(error)}); gunzip a compressed shard first"
        ) from error
