"""`packed.safetensors`: a model's weights as whole numbers, which the compiled engine and the int8 graph both read.

The names and constants here are a stored format. A file with no version is from before there was one, and is version 1.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike, NDArray
from safetensors import SafetensorError, safe_open

from firstword.runtime.errors import FirstwordError, first_line

VERSION = 1
GROUP = 128
"""This many weights of a recogniser's output share a scale, and so do this many inputs of a frame."""
ZERO_POINT = 128
"""The stored byte of a recogniser's weight of 0."""

WeightBits = Literal[6, 8]
"""The range that the whole numbers keep to. Either way each takes a byte of the file."""

_VERSION_KEY, _BITS_KEY = "format_version", "weight_bits"


class TensorPart(StrEnum):
    """Which of a layer's tensors is meant. It ends the tensor's name, after the layer's and a dot."""

    INTEGERS = "integers"
    SCALES = "scales"
    WEIGHT = "weight"
    BIAS = "bias"


class BlockName(StrEnum):
    """The stored name of a Conformer block's layer or tensor. It is its PyTorch attribute's path, too."""

    BEFORE_NORM = "before.norm"
    BEFORE_EXPAND = "before.expand"
    BEFORE_OUTPUT = "before.output"
    ATTENTION_NORM = "attention_norm"
    QUERY_KEY_VALUE = "attention.query_key_value"
    CONTENT_BIAS = "attention.content_bias"
    POSITION_BIAS = "attention.positions.bias"
    POSITIONS = "attention.positions.project.table"
    ATTENTION_OUTPUT = "attention.output"
    CONVOLUTION_NORM = "convolution_norm"
    CONVOLUTION_EXPAND = "convolution.expand"
    TAPS = "convolution.depthwise.taps"
    KERNEL = "convolution.depthwise.weight"
    TAP_BIAS = "convolution.depthwise.bias"
    INNER_NORM = "convolution.norm"
    CONVOLUTION_OUTPUT = "convolution.output"
    AFTER_NORM = "after.norm"
    AFTER_EXPAND = "after.expand"
    AFTER_OUTPUT = "after.output"
    NORM = "norm"

    def of(self, block: int) -> str:
        return f"encoder.blocks.{block}.{self}"


class FrontName(StrEnum):
    """The stored name of a layer or tensor before the first block. A converted model has only mel weights."""

    MEL_WEIGHTS = "front.mel_weights"
    NORM = "front.norm"
    FIRST = "front.first"
    SECOND = "front.second"
    PROJECT = "front.project"


class SpotterName(StrEnum):
    """The stored name of a keyword student's layer or tensor. `of` numbers those that each block has."""

    MEL_PLACES = "front.mel_places"
    LEVELS = "front.levels"
    SMOOTHING = "smoothing"
    PATCHES = "patches"
    STEM = "stem"
    TAPS = "taps"
    EXPAND = "expand"
    PROJECT = "project"
    CONVOLUTION = "convolution"
    DILATIONS = "dilations"

    def of(self, block: int) -> str:
        return f"blocks.{block}.{self}"


class Correction(StrEnum):
    """The parts of one of the offline model's linear layers. The file has the shared one under the streaming name."""

    SHARED = "shared"
    DOWN = "down"
    UP = "up"


HEAD = "head"
OFFLINE = "offline."
"""Begins the names of the offline model's own tensors."""


def write_packed(path: Path, tensors: Mapping[str, NDArray[Any]], weight_bits: WeightBits) -> None:
    whole = {str(name): np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    metadata = {_VERSION_KEY: str(VERSION), _BITS_KEY: str(weight_bits)}
    path.touch()
    usual = path.stat().st_mode
    safetensors.numpy.save_file(whole, path, metadata)  # `save` would hold two more copies in memory
    path.chmod(usual)  # it makes the file readable by its owner only


class Packed:
    """An open file of packed weights."""

    def __init__(self, path: Path, file: Any) -> None:
        self._file = file
        metadata = file.metadata() or {}
        if (version := int(metadata.get(_VERSION_KEY, 1))) > VERSION:
            raise FirstwordError(f"{path}: version {version} is from a later release; upgrade firstword")
        self.weight_bits = int(metadata.get(_BITS_KEY, 8))
        if self.weight_bits not in (6, 8):
            raise ValueError(f"weights of {self.weight_bits} bits")

    def tensor(self, name: str, *shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """Read a tensor. Kernels check no index, so it must have exactly the shape that the manifest implies."""
        array: NDArray[Any] = self._file.get_tensor(name)
        if (array.shape, array.dtype) != (shape, dtype) or not array.size:
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
        return array


@contextmanager
def open_packed(path: Path) -> Iterator[Packed]:
    """Open a file of packed weights. Whatever goes wrong inside it is reported as damage to the file."""
    try:
        with safe_open(path, "numpy", backend="pread") as file:  # mapped, all that was read would count as memory
            yield Packed(path, file)
    except FirstwordError:
        raise
    except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
        raise FirstwordError(f"{path}: damaged, or not this model's ({first_line(error)})") from error
