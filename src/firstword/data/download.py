"""Mini LibriSpeech, the negatives of a user who brings none."""

from __future__ import annotations

import tarfile
import zlib
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path

from firstword.progress import note
from firstword.runtime.errors import FirstwordError, first_line

OPENSLR = "https://www.openslr.org/resources"
LICENCE = "Negatives: Mini LibriSpeech (Panayotov et al.), CC BY 4.0."


def mini_librispeech() -> tuple[Path, Path]:
    """The folders of its training and its validation speakers. It is fetched once, and a stopped fetch carries on."""
    from lhotse.recipes import download_librispeech

    cache = cached_assets_path("firstword", "mini-librispeech")
    note(f"no --negatives: using Mini LibriSpeech (460 MB, downloaded once to {cache})")
    try:
        with FileLock(cache / ".lock"):
            corpus = download_librispeech(cache, "mini_librispeech", base_url=OPENSLR)
    except (OSError, EOFError, HTTPException, tarfile.TarError, zlib.error) as error:
        if isinstance(error, EOFError | tarfile.TarError | zlib.error):  # a bad archive must not be carried on
            for archive in cache.glob("*.tar.gz"):
                archive.unlink()
        raise FirstwordError(
            f"cannot fetch Mini LibriSpeech into {cache} ({first_line(error)}); give --negatives a folder of speech"
        ) from error
    return corpus / "train-clean-5", corpus / "dev-clean-2"
