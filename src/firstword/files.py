"""Reading users' text files, and writing results whole or not at all."""

from __future__ import annotations

import errno
import gzip
import hashlib
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firstword.runtime.errors import FirstwordError

MAX_LINE_CHARS = 1_000_000


def user_path(name: str | Path) -> Path:
    """The path that a user named, with `~` expanded. Path.expanduser would raise on a file named "~a.wav"."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def corpus_cache(key: object, suffix: str) -> Path:
    """Where to keep what was found out about a large corpus. Its folder may not be there yet."""
    from huggingface_hub import constants

    name = hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    return Path(constants.HF_ASSETS_CACHE, "firstword", "corpora", name + suffix)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """A UTF-8 file's lines that are not blank, stripped, with their numbers."""
    with open_text(path) as lines:
        for number, line in enumerate(lines, start=1):
            if line := line.strip():
                yield number, line


@contextmanager
def open_text(path: Path) -> Iterator[Iterator[str]]:
    """The lines of a UTF-8 file, which may be gzipped. Whatever goes wrong is explained with the file's name."""

    def checked(line: str) -> str:
        if len(line) > MAX_LINE_CHARS:
            raise FirstwordError(f"{path}: a line is longer than {MAX_LINE_CHARS:,} characters")
        if "\0" in line:
            raise UnicodeError
        return line

    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield map(checked, iter(lambda: file.readline(MAX_LINE_CHARS + 1), ""))
    except UnicodeError as error:
        raise FirstwordError(f"{path}: not UTF-8 text; save it with the UTF-8 encoding") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FirstwordError(f"{path}: not a whole gzip file ({error})") from error
    except OSError as error:
        raise FirstwordError(f"{path}: {error.strerror}") from error


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or a folder; it becomes `target` only if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    stage = target.with_name(f".{target.name}.partial")
    _remove(stage)
    try:
        yield stage
        for file in stage.iterdir() if stage.is_dir() else [stage]:
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
        if target.is_dir():
            target.rmdir()  # only an empty folder gives way
        stage.replace(target)
    except OSError as error:
        if error.errno == errno.ENOSPC:  # a failed write does not know its file
            error.filename = str(target)
        raise
    finally:
        _remove(stage)


def file_sha256(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def write_text(target: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with staged(target) as stage:
        stage.write_text(text, encoding="utf-8")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
