"""Fills in a converted model's file of packed weights, one tensor at a time, at the places that a header gives."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.building.adapted import AdaptedWeights, LazyTensors
from firstword.runtime.building.rounding import TRANSDUCER_BITS, rounded_by_group
from firstword.runtime.packed import OFFLINE, FrontName, TensorPart, WeightBits
from firstword.runtime.samples import Floats


def read_header(file: BinaryIO) -> bytes:
    """The JSON at the start of a safetensors file: each tensor's type, shape and place among the bytes after it."""
    return file.read(int.from_bytes(file.read(8), "little"))


def write_to_header(path: Path, header: bytes, offline: LazyTensors, adapted: AdaptedWeights, window: int) -> None:
    """Write the packed file that has this header. The bundle's graphs point into it by those places."""
    entries = json.loads(header)
    bits: WeightBits = json.loads(entries.pop("__metadata__")["weight_bits"])
    sources = adapted.streaming | {OFFLINE + name: tensor for name, tensor in offline.items()}
    sources[OFFLINE + FrontName.MEL_WEIGHTS] = adapted.streaming["filterbank.mel_weights"]
    for layer in adapted.shared_layers:
        sources |= {f"{OFFLINE}{layer}.{name}": tensor for name, tensor in adapted.correction(layer).items()}
    with path.open("wb") as file:
        start = file.write(len(header).to_bytes(8, "little") + header)
        for wanted, entry in entries.items():
            for name, tensor in _tensors(wanted, entry["shape"], sources, bits, window):
                first, last = entries[name]["data_offsets"]
                if (list(tensor.shape), tensor.nbytes) != (entries[name]["shape"], last - first):
                    raise ValueError(f"{name} came out as {tensor.dtype} of shape {tensor.shape}")
                file.seek(start + first)
                file.write(np.ascontiguousarray(tensor).data)


def _tensors(
    name: str, shape: list[int], sources: LazyTensors, bits: WeightBits, window: int
) -> Iterator[tuple[str, NDArray[Any]]]:
    """The packed tensor of this name. A matrix's scales come with its whole numbers."""
    layer, _, part = name.rpartition(".")
    if part == TensorPart.INTEGERS:
        own_bits = TRANSDUCER_BITS if "transducer." in layer else bits
        integers, scales = rounded_by_group(sources[f"{layer}.weight"](), own_bits)
        yield name, integers
        yield f"{layer}.{TensorPart.SCALES}", scales
    elif part in ("taps", "matrix"):
        yield name, sources[f"{layer}.weight"]().T
    elif part == "table":
        nearest = -(shape[0] // 2) if name.startswith(OFFLINE) else 1 - window
        yield name, _sinusoids(nearest, *shape) @ sources[f"{layer}.weight"]().T
    elif part != TensorPart.SCALES:
        yield name, sources[name]()


def _sinusoids(nearest: int, count: int, width: int) -> Floats:
    """Those of the distances from key to query, from `nearest` up."""
    angles = np.arange(nearest, nearest + count)[:, None] * 10000.0 ** (-np.arange(0, width, 2) / width)
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(count, width).astype(np.float32)
