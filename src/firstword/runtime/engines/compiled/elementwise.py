"""Norms, activations and rounding of one frame, in vector code."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.engines.compiled import vectors as v
from firstword.runtime.engines.compiled.machine import inlined
from firstword.runtime.engines.compiled.vectors import LENGTH, Vector
from firstword.runtime.samples import Floats

_LOG2_E = 1 / math.log(2)
_LIMIT = 80.0
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(5, -1, -1))
_ONE, _EPSILON = np.float32(1), np.float32(1e-5)


@inlined
def _exp2(powers: Vector) -> Vector:
    """2 ** powers, to 4 parts in a million between -80 and 80, and level beyond.

    The C library's takes one value at a time.
    """
    powers = v.smaller(v.larger(powers, v.broadcast(-_LIMIT)), v.broadcast(_LIMIT))
    whole = v.rounded(powers)
    rest = v.subtract(powers, whole)
    series = v.broadcast(_TAYLOR[0])
    for coefficient in _TAYLOR[1:]:
        series = v.multiply_add(series, rest, v.broadcast(coefficient))
    return v.times(series, v.power_of_two(whole))


@inlined
def gated(values: Vector, gates: Vector) -> Vector:
    """values * sigmoid(gates): GLU; and SiLU, if the values are their own gates."""
    return v.divide(values, v.add(v.broadcast(1), _exp2(v.times(gates, v.broadcast(-_LOG2_E)))))


@inlined
def layer_norm(values: Floats, norm: Floats, out: Floats) -> None:
    """Write one frame's layer norm to `out`.

    `norm` is (2, width): weight and bias. `out` must not be `values`, or the loops run a value at a time.
    """
    width = norm.shape[1]
    mean, variance = np.float32(0), np.float32(0)
    for i in range(width):
        mean += values[i]
    mean /= np.float32(width)
    for i in range(width):
        variance += (values[i] - mean) * (values[i] - mean)
    scale = _ONE / np.sqrt(variance / np.float32(width) + _EPSILON)
    for i in range(width):
        out[i] = (values[i] - mean) * scale * norm[0, i] + norm[1, i]


@inlined
def to_int8(values: Floats, out: NDArray[np.int8], count: int) -> tuple[np.float32, np.int32]:
    """Round the first `count`, which are whole vectors; return what 1 stands for, and the integers' sum."""
    peaks, sums = v.broadcast(1e-20), v.broadcast(0)
    for at in range(0, count, LENGTH):
        peaks = v.larger(peaks, v.absolute(v.load(values, at)))
    peak = v.largest(peaks)
    inverse = v.broadcast(np.float32(127) / peak)
    for at in range(0, count, LENGTH):
        whole = v.rounded(v.times(v.load(values, at), inverse))
        v.store(out, at, whole)
        sums = v.add(sums, whole)
    return peak * np.float32(1 / 127), np.int32(v.total(sums))


@inlined
def exponentials(values: Floats, count: int, out: Floats) -> tuple[np.float32, np.float32]:
    """Set `out` to exp(value - the peak) for the first `count`; return the peak and the sum.

    Both arrays must have room for whole vectors, and the rest of the last one is written over.
    """
    for i in range(count, count + -count % LENGTH):
        values[i] = -1e30
    peaks, sums = v.load(values, 0), v.broadcast(0)
    for at in range(LENGTH, count, LENGTH):
        peaks = v.larger(peaks, v.load(values, at))
    peak = v.largest(peaks)
    for at in range(0, count, LENGTH):
        powers = _exp2(v.times(v.subtract(v.load(values, at), v.broadcast(peak)), v.broadcast(_LOG2_E)))
        v.store(out, at, powers)
        sums = v.add(sums, powers)
    return peak, v.total(sums)
