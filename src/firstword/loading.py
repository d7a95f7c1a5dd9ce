"""Turns a model's name into a bundle folder, and opens it."""

from __future__ import annotations

import json
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from firstword.files import staged, user_path
from firstword.runtime.errors import FirstwordError, first_line

if TYPE_CHECKING:
    from firstword.runtime.asr.recognizer import Recognizer
    from firstword.runtime.bundle import Precision
    from firstword.runtime.kws.spotter import Spotter

BUILT_IN = Path(__file__).parent / "builtin"
DEFAULT_RECOGNISER = "parakeet"
_ENGLISH = "en"
"""Another name for the default recogniser, which holds it to that language."""


def load(
    model: str | Path, *, threads: int = 1, precision: Precision | None = None, compiled: bool = True
) -> Recognizer | Spotter:
    """Open a bundle: a folder, a built-in model's name, or a Hugging Face repo id.

    Without `precision` ("int8" or "float32"), the bundle runs in the one that won when it was made. With
    `compiled=False`, ONNX Runtime runs it, as it does where Numba is not installed.
    """
    from firstword.runtime.asr.recognizer import Recognizer
    from firstword.runtime.bundle import read_manifest
    from firstword.runtime.kws.spotter import Spotter

    folder = bundle_folder(model)
    if read_manifest(folder).task == "kws":
        return Spotter(folder, threads, precision, compiled)
    return Recognizer(folder, threads, precision, compiled, held_language(model))


def held_language(model: str | Path) -> str | None:
    """The language that a built-in model's name holds it to, if any."""
    is_english = isinstance(model, str) and model.lower() == _ENGLISH and source_folder(model).parent == BUILT_IN
    return _ENGLISH if is_english else None


def bundle_folder(model: str | Path) -> Path:
    """The local folder of a bundle, downloaded or built if need be."""
    folder = source_folder(model)
    if folder.parent != BUILT_IN or not (folder / "base.json").is_file():
        return folder
    from firstword.first_use import build_if_missing

    return build_if_missing(folder)


def source_folder(model: str | Path) -> Path:
    """Find or download the folder with a model's manifest, and build nothing.

    A run's folder stands for the bundle in it. A bundle of the user's comes before a built-in model of the same name; a
    folder of recordings does not.
    """
    folder = user_path(model)
    for own in folder / "model", folder:
        if (own / "model.json").is_file():
            return own
    built_in = {path.parent.name: path.parent for path in BUILT_IN.glob("*/model.json")}
    built_in[_ENGLISH] = BUILT_IN / DEFAULT_RECOGNISER
    if isinstance(model, str) and model.lower() in built_in:
        return built_in[model.lower()]
    if str(model).isalpha() and not folder.exists():
        raise FirstwordError(f"{model}: no such folder, and the built-in models are {', '.join(sorted(built_in))}")
    if not is_hub_name(model):
        _refuse_offline(model, folder / "config.json")
        return folder

    from filelock import FileLock
    from huggingface_hub import constants, hf_hub_download, snapshot_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    from firstword.runtime.bundle import ADAPTERS, PACKED, WEIGHTS

    try:
        hf_hub_download(str(model), "model.json")  # so that a repo of another kind is refused before its weights come
        patterns = ["*.json", "*.onnx", "*.onnx.data", WEIGHTS, PACKED, ADAPTERS]
        snapshot = Path(snapshot_download(str(model), allow_patterns=patterns))
    except Exception as error:  # the hub client's network errors share no base class
        if isinstance(error, RemoteEntryNotFoundError):  # the repo is there, and is of another kind
            with suppress(RemoteEntryNotFoundError):
                _refuse_offline(model, Path(hf_hub_download(str(model), "config.json")))
        raise FirstwordError(
            f"{model}: no such folder, and no bundle of that name on the Hugging Face Hub ({first_line(error)})"
        ) from error
    # The hub's cache is made of symbolic links, and ONNX Runtime will not follow one from a graph to its weights.
    if not (copy := Path(constants.HF_ASSETS_CACHE, "firstword", "hub", str(model), snapshot.name)).is_dir():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(copy.with_name(f".{copy.name}.lock")):
            if not copy.is_dir():
                with staged(copy) as stage:
                    shutil.copytree(snapshot, stage)
    return copy


def _refuse_offline(model: str | Path, config: Path) -> None:
    """If `config` is a transformers checkpoint's, say how to make a bundle of that."""
    try:
        kind = str(json.loads(config.read_bytes())["model_type"])
    except (OSError, LookupError, TypeError, ValueError):
        return
    command = f"firstword distill asr --teacher {shlex.quote(str(model))} --train AUDIO --out run"
    how = f"make it stream with `{command} --recipe convert`"
    if not kind.startswith("parakeet"):
        how = f"if it has a CTC head, train a streaming student of it with `{command}`"
    raise FirstwordError(f"{model}: an offline {kind} checkpoint, not a firstword model; {how}, and give --model run")


def is_hub_name(name: str | Path) -> bool:
    """True for `owner/name`, unless `owner` is a folder here: a mistyped path must not be sent to the hub."""
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not Path(name).parent.is_dir()
