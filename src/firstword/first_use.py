"""Builds a built-in model that is too large to ship: once, into the user's cache, from adapters and hub weights."""

from __future__ import annotations

import hashlib
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from pydantic import BaseModel

from firstword.files import file_sha256
from firstword.progress import note
from firstword.runtime.bundle import ADAPTERS, BASE, ENCODERS, FRONT, MANIFEST, PACKED
from firstword.runtime.errors import FirstwordError, first_line

_TRAINING_PACKAGES = ("torch", "transformers", "onnxscript", "accelerate", "sentencepiece")


class BaseFile(BaseModel):
    """The size and checksum of one of the base model's files."""

    bytes: int
    sha256: str


class Base(BaseModel):
    """`base.json`: the hub files that the adapters were trained on."""

    repo: str
    revision: str
    files: dict[str, BaseFile]
    bundle_bytes: int


def cached_folder(source: Path) -> Path:
    """The folder in the user's cache where a built-in model is built.

    It is named for what it is built from, so a release with other adapters builds its own.
    """
    from huggingface_hub import cached_assets_path

    key = hashlib.sha256("".join(file_sha256(source / name) for name in (MANIFEST, BASE, ADAPTERS)).encode())
    return cached_assets_path("firstword", "models", source.name) / key.hexdigest()[:12]


def is_whole(folder: Path) -> bool:
    """Whether a built bundle has the files that running it needs.

    A build appears all at once, but someone short of space may delete its large file.
    """
    return all((folder / name).is_file() for name in (MANIFEST, ENCODERS["int8"], FRONT, PACKED))


def build_if_missing(source: Path) -> Path:
    """Build the bundle from `source` unless the cache has it, and return its folder."""
    folder = cached_folder(source)
    name = source.name
    if is_whole(folder):
        return folder
    if missing := [package for package in _TRAINING_PACKAGES if find_spec(package) is None]:
        raise FirstwordError(
            f"{name} is built on first use, and that one step needs {missing[0]}; in firstword's folder, "
            f"run: pip install '.[train]'. Or build it on another machine, and copy its folder to {folder}"
        )
    base = Base.model_validate_json((source / BASE).read_bytes())
    weights = _download(base, name, folder)
    note(f"{name}: merging the adapters and exporting, which takes a few minutes and 7 GB of memory")
    command = [sys.executable, "-P", "-m", "firstword.asr.convert.rebuild", str(source), str(weights), str(folder)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        reason = done.stdout.strip() or ("it was killed, perhaps for memory" if done.returncode < 0 else "see above")
        raise FirstwordError(f"{name} could not be built ({reason.splitlines()[-1]}); the next use tries again")
    note(f"{name}: ready. It no longer needs the download: `hf cache rm model/{base.repo}` frees that space")
    return folder


def _download(base: Base, name: str, folder: Path) -> Path:
    """Fetch the base weights, check each file, and return their folder."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = {file for file in base.files if try_to_load_from_cache(base.repo, file, revision=base.revision)}
    size = sum(facts.bytes for file, facts in base.files.items() if file not in cached)
    fetch = f"downloads {size / 1e9:.2f} GB of" if size else "reads the cached"
    note(f"{name}: the first use {fetch} {base.repo}, and builds {base.bundle_bytes / 1e9:.2f} GB in {folder}")
    for file, facts in base.files.items():
        try:
            path = Path(hf_hub_download(base.repo, file, revision=base.revision))
        except Exception as error:  # the hub client's network errors share no base class
            raise FirstwordError(f"{name}: cannot download {file} of {base.repo} ({first_line(error)})") from error
        if file_sha256(path) != facts.sha256:
            raise FirstwordError(
                f"{name}: {file} of {base.repo} is not the file that it was trained on (its SHA-256 differs); "
                f"delete {path.resolve()} and try again"
            )
    return path.parent
