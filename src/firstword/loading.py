"""Turns a model's name into a bundle folder, and opens it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from firstword.files import user_path
from firstword.runtime.errors import FirstwordError, first_line

if TYPE_CHECKING:
    from firstword.runtime.bundle import Precision
    from firstword.runtime.recognizer import Recognizer


def load(model: str | Path, *, threads: int = 1, precision: Precision | None = None) -> Recognizer:
    """Open a bundle: a folder, or a Hugging Face repo id.

    Without `precision` ("int8" or "float32"), the bundle runs in the one that won when it was made.
    """
    from firstword.runtime.recognizer import Recognizer

    return Recognizer(bundle_folder(model), threads=threads, precision=precision)


def bundle_folder(model: str | Path) -> Path:
    """The local folder of a bundle, downloaded if need be. A run's folder stands for the bundle in it."""
    folder = user_path(model)
    if not is_hub_name(model):
        return folder / "model" if (folder / "model" / "model.json").is_file() else folder

    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        hf_hub_download(str(model), "model.json")  # so that a repo of another kind is refused before its weights come
        return Path(snapshot_download(str(model), allow_patterns=["*.json", "*.onnx", "weights.safetensors"]))
    except Exception as error:  # the hub client's network errors share no base class
        raise FirstwordError(
            f"{model}: no such folder, and no bundle of that name on the Hugging Face Hub ({first_line(error)})"
        ) from error


def is_hub_name(name: str | Path) -> bool:
    """True for `owner/name`, unless `owner` is a folder here: a mistyped path must not be sent to the hub."""
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not Path(name).parent.is_dir()
