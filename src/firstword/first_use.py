"""Builds a built-in model that is too large to ship: once, into the user's cache, from a template and hub weights."""

from __future__ import annotations

import errno
import hashlib
import shutil
from pathlib import Path

from firstword.files import file_sha256, staged
from firstword.progress import note
from firstword.runtime import building
from firstword.runtime.building.template import BaseWeights, build, bundle_files, read_template
from firstword.runtime.bundle import PACKED
from firstword.runtime.errors import FirstwordError, first_line


def cached_folder(source: Path) -> Path:
    """The folder in the user's cache where a built-in model is built.

    It is named for its template and for the code that builds, so a release that changes either builds its own.
    """
    from huggingface_hub import constants

    inputs = [*source.iterdir(), *Path(building.__file__).parent.glob("*.py")]
    digests = sorted(file_sha256(path) for path in inputs if path.is_file() and path.suffix != ".md")
    key = hashlib.sha256("".join(digests).encode()).hexdigest()[:12]
    return Path(constants.HF_ASSETS_CACHE, "firstword", "models", source.name, key)


def is_built(source: Path, folder: Path) -> bool:
    """Whether `folder` has the whole bundle of a template.

    A build appears all at once, but someone short of space may delete its large file.
    """
    return all((folder / name).is_file() for name in [PACKED, *(path.name for path in bundle_files(source))])


def build_if_missing(source: Path) -> Path:
    """Build the bundle of the template `source` unless the cache has it, and return its folder."""
    folder, name = cached_folder(source), source.name
    if is_built(source, folder):
        return folder
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not is_built(source, folder):  # by whoever held the lock
                _build(source, folder)
    except OSError as error:
        raise FirstwordError(
            f"{name}: cannot be built in {folder.parent} ({error.strerror}); HF_HOME names another place for it"
        ) from error
    return folder


def _build(source: Path, folder: Path) -> None:
    template, name = read_template(source), source.name
    weights = _download(template.base, name, f"builds {template.bundle_bytes / 1e9:.2f} GB in {folder}")
    note(f"{name}: building, which takes about a minute")
    shutil.rmtree(folder, ignore_errors=True)
    with staged(folder) as stage:
        stage.mkdir()
        try:
            build(source, weights, stage)
        except FirstwordError as error:
            raise FirstwordError(f"{name}: the build failed its check ({error})") from error
    note(f"{name}: ready. It no longer needs the download: `hf cache rm model/{template.base.repo}` frees that space")
    for other in folder.parent.glob("[!.]*"):
        if other != folder:
            note(f"{name}: {other} was built by another release, and this one does not use it")


def _download(base: BaseWeights, name: str, then: str) -> Path:
    """Fetch the base weights into the hub's cache, unless they are there, and check them."""
    from huggingface_hub import constants

    repo = Path(constants.HF_HUB_CACHE, f"models--{base.repo.replace('/', '--')}")
    path = repo / "snapshots" / base.revision / base.file
    fetch = "reads the cached" if path.is_file() else f"downloads {base.bytes / 1e9:.2f} GB of"
    note(f"{name}: the first use {fetch} {base.repo}, and {then}")
    fetched = path if path.is_file() else _fetch(base, name, repo / "blobs" / f"{base.sha256}.firstword.incomplete")
    if file_sha256(fetched) != base.sha256:
        raise FirstwordError(
            f"{name}: {base.file} of {base.repo} is not the file that it was trained on (its SHA-256 differs); "
            f"delete {fetched.resolve()} and try again"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    return fetched if fetched == path else fetched.replace(path)


def _fetch(base: BaseWeights, name: str, partial: Path) -> Path:
    """Carry on from whatever an earlier try left in `partial`. `hf_hub_download` would start again."""
    from huggingface_hub import hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers

    partial.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("ab") as file:
        try:
            url = hf_hub_url(base.repo, base.file, revision=base.revision)
            http_get(url, file, resume_size=file.tell(), headers=build_hf_headers(), expected_size=base.bytes)
        except Exception as error:  # the hub client's network errors share no base class
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise
            raise FirstwordError(f"{name}: cannot download {base.file} of {base.repo} ({first_line(error)})") from error
    return partial
