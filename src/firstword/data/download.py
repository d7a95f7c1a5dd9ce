"""Fetches public corpora through Lhotse, into the user's cache. A stopped fetch carries on."""

from __future__ import annotations

import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path

from firstword.progress import note
from firstword.runtime.errors import FirstwordError, first_line

OPENSLR = "https://www.openslr.org/resources"
TENSORFLOW = "https://storage.googleapis.com/download.tensorflow.org/data"
LICENCE = "Negatives: Mini LibriSpeech (Panayotov et al.), CC BY 4.0."
SPEECH_COMMANDS = ("speech_commands_v0.02", "speech_commands_test_set_v0.02")
_ESCAPES_FOLDER = re.compile(r"^/|\.\.|[:\\]")


def mini_librispeech() -> tuple[Path, Path]:
    """Fetch Mini LibriSpeech, the negatives of a user who brings none.

    Returns the folders of its training and its validation speakers.
    """
    from lhotse.recipes import download_librispeech

    with _fetching("Mini LibriSpeech", 0.46, "--negatives") as cache:
        corpus = download_librispeech(cache, "mini_librispeech", base_url=OPENSLR)
    return corpus / "train-clean-5", corpus / "dev-clean-2"


def librispeech() -> Path:
    """Fetch LibriSpeech, and return its folder."""
    from lhotse.recipes import download_librispeech

    with _fetching("LibriSpeech", 61, "--train") as cache:
        return download_librispeech(cache, "librispeech", base_url=OPENSLR)


def aishell() -> Path:
    """Fetch AISHELL-1, and return its folder."""
    from lhotse.recipes import download_aishell

    with _fetching("AISHELL-1", 15, "--train") as cache:
        return download_aishell(cache, base_url=OPENSLR) / "data_aishell"


def speech_commands() -> Path:
    """Fetch Speech Commands v0.02 and its test set, and return the former's folder.

    Lhotse's own recipe fetches over plain HTTP, and unpacks whatever paths come.
    """
    from lhotse.utils import resumable_download

    with _fetching("Speech Commands", 2.5, "--train") as cache:
        for part in SPEECH_COMMANDS:
            if not (done := cache / part / ".completed").exists():
                resumable_download(f"{TENSORFLOW}/{part}.tar.gz", cache / f"{part}.tar.gz")
                with tarfile.open(cache / f"{part}.tar.gz") as archive:
                    inside = (m for m in archive if m.isfile() and not _ESCAPES_FOLDER.search(m.name))
                    archive.extractall(cache / part, inside)
                done.touch()
        return cache / SPEECH_COMMANDS[0]


@contextmanager
def _fetching(title: str, gigabytes: float, option: str) -> Iterator[Path]:
    cache = cached_assets_path("firstword", title.lower().replace(" ", "-"))
    note(f"no {option}: using {title} ({gigabytes:g} GB, downloaded once to {cache})")
    try:
        with FileLock(cache / ".lock"):
            yield cache
    except (OSError, EOFError, HTTPException, tarfile.TarError, zlib.error) as error:
        archives = [*cache.glob("*.tar.gz"), *cache.glob("*.tgz")]
        if archives and isinstance(error, EOFError | tarfile.TarError | zlib.error):  # it must not be carried on
            max(archives, key=lambda archive: archive.stat().st_mtime_ns).unlink()
        raise FirstwordError(
            f"cannot fetch {title} into {cache} ({first_line(error)}); give {option} a folder of speech"
        ) from error
