"""`adapters.safetensors`: what a conversion trained. With the base weights, it gives the whole network."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from firstword.runtime.building.rounding import rounded_by_row
from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.samples import Floats

_FORMAT = {"format_version": "2"}
"""It covers the units in adapted.py, which give the numbers meaning. Format 1 is for another normalisation."""
_SCALE = ".scale"
_SHORTEST_ROW = 256  # shorter rows share one scale


def write_adapters(path: Path, state: Mapping[str, Floats], trained: Collection[str]) -> None:
    """Write the `trained` tensors as int8, with a scale for each row, and the others as they are."""
    tensors: dict[str, Any] = dict(state)
    for name in trained:
        tensor = state[name]
        rows = len(tensor) if tensor[0].size >= _SHORTEST_ROW else 1
        integers, tensors[name + _SCALE] = rounded_by_row(tensor.reshape(rows, -1))
        tensors[name] = integers.reshape(tensor.shape)
    whole = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    path.write_bytes(safetensors.numpy.save(whole, _FORMAT))


def read_adapters(path: Path) -> dict[str, Floats]:
    """Read what `write_adapters` wrote: the state dict of an adapted network."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            stored = file.metadata()
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (OSError, safetensors.SafetensorError) as error:
        raise FirstwordError(f"{path}: missing or damaged ({first_line(error)})") from error
    if stored not in (_FORMAT, {"format_version": "1"}):
        raise FirstwordError(f"{path}: not adapters that this firstword reads; they may be from a later one")
    for name in [name.removesuffix(_SCALE) for name in tensors if name.endswith(_SCALE)]:
        scale = tensors.pop(name + _SCALE)
        tensors[name] = (tensors[name].reshape(len(scale), -1) * scale).reshape(tensors[name].shape)
    return tensors
