"""A bundle's file of packed weights."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from firstword.runtime.compiled.machine import GROUP, zeros
from firstword.runtime.compiled.product import Matrices, empty_matrices, pack, padded
from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.samples import Floats


class Stored:
    """Kernels check no index, so every tensor must have exactly the shape that the manifest implies."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def tensor(self, name: str, *shape: int, dtype: Any = np.float32) -> NDArray[Any]:
        with safe_open(self._path, "numpy") as file:  # while it is open, all that was read of it counts as memory
            array = file.get_tensor(name)
        if (array.shape, array.dtype) != (shape, dtype) or not array.size:
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
        return array

    def matrices(self, layers: list[str], inputs: int, outputs: int) -> Matrices:
        matrices, groups = empty_matrices(len(layers), inputs, outputs), padded(inputs) // GROUP
        for index, layer in enumerate(layers):
            integers = self.tensor(f"{layer}.integers", outputs, groups, GROUP, dtype=np.uint8)
            scales, bias = self.tensor(f"{layer}.scales", outputs, groups), self.tensor(f"{layer}.bias", outputs)
            pack(matrices, index, integers, scales, bias)
        return matrices


@contextmanager
def open_stored(path: Path) -> Iterator[Stored]:
    try:
        yield Stored(path)
    except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
        raise FirstwordError(f"{path}: damaged, or not this model's ({first_line(error)})") from error


def widened(rows: Floats, length: int) -> Floats:
    """A copy that starts at a cache line, with zeros after each row."""
    wide = zeros(*rows.shape[:-1], length)
    wide[..., : rows.shape[-1]] = rows
    return wide
