"""int8 matrix products. Each frame is scaled by itself and the sums are whole numbers, so no batch changes a bit."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.compiled.elementwise import to_int8
from firstword.runtime.compiled.machine import GROUP, TILE_COLUMNS, add_group, inlined, inner, zeros
from firstword.runtime.samples import Floats

ONLY: Any = np.int64(0)
"""The block of a layer that belongs to none. For a plain 0, Numba would compile each function once more."""

_ZERO = 128  # the stored byte of a weight of 0


def padded(size: int) -> int:
    """Rows are whole groups long, and end in zeros."""
    return -(-size // GROUP) * GROUP


class Matrices(NamedTuple):
    """One linear layer of every block, in the order in which `multiply` reads it."""

    integers: NDArray[np.uint32]
    """(blocks, panels, groups, GROUP / 4, TILE_COLUMNS)"""
    scales: Floats
    """(blocks, panels, groups, TILE_COLUMNS)"""
    bias: Floats
    """(blocks, panels, TILE_COLUMNS)"""


def empty_matrices(blocks: int, inputs: int, outputs: int) -> Matrices:
    panels, groups = padded(outputs) // TILE_COLUMNS, padded(inputs) // GROUP
    return Matrices(
        zeros(blocks, panels, groups, GROUP // 4, TILE_COLUMNS, dtype=np.uint32),
        zeros(blocks, panels, groups, TILE_COLUMNS),
        zeros(blocks, panels, TILE_COLUMNS),
    )


def pack(matrices: Matrices, block: int, integers: NDArray[np.uint8], scales: Floats, bias: Floats) -> None:
    """From (outputs, groups, GROUP), (outputs, groups) and (outputs,)."""
    for target, source in zip(matrices, (integers.view(np.uint32), scales, bias), strict=True):
        if missing := -len(source) % GROUP:
            source = np.concatenate([source, np.zeros((missing, *source.shape[1:]), source.dtype)])
        target[block] = np.moveaxis(source.reshape(-1, TILE_COLUMNS, *source.shape[1:]), 1, -1)


class Quantised(NamedTuple):
    """Frames as a product's input."""

    integers: NDArray[np.int8]
    """(groups, rows, GROUP)"""
    steps: Floats
    """(groups, rows): what 1 stands for."""
    starts: NDArray[np.int32]
    """(groups, rows): takes away what the weights' offset adds to a sum."""


def empty_quantised(rows: int, size: int) -> Quantised:
    shape = padded(size) // GROUP, rows
    return Quantised(zeros(*shape, GROUP, dtype=np.int8), zeros(*shape), zeros(*shape, dtype=np.int32))


@inlined
def quantise_group(values: Floats, out: Quantised, group: int, row: int) -> None:
    """The first GROUP of `values`."""
    step, total = to_int8(values, out.integers[group, row], GROUP)
    out.steps[group, row], out.starts[group, row] = step, -_ZERO * total


@inner
def quantise(frames: Floats, out: Quantised) -> None:
    for row in range(len(frames)):
        for group in range(frames.shape[1] // GROUP):
            quantise_group(frames[row, group * GROUP :], out, group, row)


@inner
def multiply_panel(frames: Quantised, matrices: Matrices, block: int, panel: int, sums: Floats) -> None:
    """Set (rows, TILE_COLUMNS) `sums` to one panel of the layer's output."""
    bias = matrices.bias[block, panel]
    for group in range(matrices.scales.shape[2]):
        inputs, steps, starts = frames.integers[group], frames.steps[group], frames.starts[group]
        weights, scales = matrices.integers[block, panel, group], matrices.scales[block, panel, group]
        add_group(inputs, steps, starts, weights, scales, sums, bias[: 0 if group else TILE_COLUMNS])


@inner
def multiply(frames: Quantised, matrices: Matrices, block: int, sums: Floats, out: Floats, share: float) -> None:
    """Set `out` to the layer's output; or, with a `share` over 0, add that share of it. `sums` is for working."""
    weight = np.float32(share)
    for panel in range(matrices.scales.shape[1]):
        multiply_panel(frames, matrices, block, panel, sums)
        for row in range(len(sums)):
            target = out[row, panel * TILE_COLUMNS :]
            if share:
                for column in range(TILE_COLUMNS):
                    target[column] += weight * sums[row, column]
            else:
                for column in range(TILE_COLUMNS):
                    target[column] = sums[row, column]
