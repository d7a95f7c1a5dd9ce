"""One linear layer on the compiled int8 product, for callers that are not kernels."""

from __future__ import annotations

from functools import partial

import numba
import numpy as np
from numpy.typing import NDArray

from firstword.runtime.engines.compiled.machine import ZERO, kernel
from firstword.runtime.engines.compiled.product import (
    Matrices,
    Quantised,
    empty_matrices,
    multiply,
    padded,
    quantise,
    set_matrix,
)
from firstword.runtime.engines.compiled.team import COUNTERS, Team
from firstword.runtime.engines.compiled.tiles import PANEL
from firstword.runtime.packed import GROUP
from firstword.runtime.samples import Floats

_LEAST_ROWS = 12  # for each thread
_MOST_ROWS = 96  # at a time; with more, their sums and inputs leave the core's own cache


class CompiledLinear:
    """A matrix of rounded weights, laid out for this CPU."""

    def __init__(self, integers: NDArray[np.uint8], scales: Floats, weight_bits: int) -> None:
        """The weights are as a packed file has them: (outputs, groups, GROUP), and a scale for each group."""
        outputs, inputs = len(integers), integers[0].size
        self.inputs, self.outputs = inputs, padded(outputs)
        self._weight_bits = weight_bits
        self._matrices = empty_matrices(1, inputs, outputs, weight_bits)
        set_matrix(self._matrices, 0, integers, scales, np.zeros(outputs, np.float32))

    def multiply(self, rows: Floats, out: Floats, threads: int) -> None:
        """Set (N, outputs) `out` to the product with (N, inputs) `rows`. Both are contiguous, in whole groups."""
        if rows.shape[1] != self.inputs or out.shape != (len(rows), self.outputs):  # the kernel checks no index
            raise ValueError(f"cannot multiply {rows.shape} by ({self.inputs}, {self.outputs}) into {out.shape}")
        if not len(rows):
            return
        threads = max(min(threads, numba.config.NUMBA_NUM_THREADS, len(rows) // _LEAST_ROWS), 1)
        turns = -(-len(rows) // (threads * _MOST_ROWS))
        height = -(-len(rows) // (threads * turns))
        if threads == 1:
            _multiply_rows(rows, *self._matrices, self._weight_bits, height, out)
        else:
            numba.set_num_threads(threads)
            _multiply_shares(rows, *self._matrices, self._weight_bits, height, out, turns * height)


@partial(kernel, _nrt=True)
def _multiply_rows(
    rows: Floats, integers: NDArray[np.uint32], scales: Floats, bias: Floats, bits: int, height: int, out: Floats
) -> None:
    """Multiply the rows `height` at a time, by the `Matrices` whose parts are given."""
    groups = scales.shape[2]
    shape = groups, height
    rounded = Quantised(
        np.empty((*shape, GROUP), np.int8), np.empty(shape, np.float32), np.empty(shape, np.int32), bits
    )
    sums = np.empty((height, PANEL), np.float32)
    alone = Team(1, np.zeros(COUNTERS, np.int64), np.zeros(COUNTERS, np.int64))
    for first in range(0, len(rows), height):
        count = min(height, len(rows) - first)
        for row in range(count):
            quantise(rows[first + row], rounded, row, ZERO, groups)
        multiply(rounded, Matrices(integers, scales, bias), ZERO, sums[:count], out[first:], 0.0, alone)


@partial(kernel, _nrt=True, parallel=True)
def _multiply_shares(
    rows: Floats,
    integers: NDArray[np.uint32],
    scales: Floats,
    bias: Floats,
    bits: int,
    height: int,
    out: Floats,
    share: int,
) -> None:
    """Give each thread `share` rows.

    Where Numba runs on OpenMP, these are PyTorch's own threads. Any others would compete with them, as they spin
    between its operations.
    """
    for thread in numba.prange(-(-len(rows) // share)):
        first = np.int64(thread) * share
        _multiply_rows(rows[first : first + share], integers, scales, bias, bits, height, out[first : first + share])
