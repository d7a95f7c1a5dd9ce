"""Norms, activations and rounding of one frame, as loops that the compiler turns into vector code."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.compiled.machine import from_bits, inlined, to_bits
from firstword.runtime.samples import Floats

_LOG2_E, _LN_2 = np.float32(1 / np.log(2)), np.float32(np.log(2))
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (120, 24, 6, 2, 1, 1))
_ONE, _EPSILON, _LIMIT = np.float32(1), np.float32(1e-5), np.float32(60)
_ROUNDER = np.float32(3 * 2**22)  # a sum with this has no fraction, and its last bits are the integer
_ROUNDER_BITS = _ROUNDER.view(np.int32)


@inlined
def exp(value: np.float32) -> np.float32:
    """To 4 parts in a million between -60 and 60, and level beyond. The C library's would take one value at a time."""
    value = min(max(value, -_LIMIT), _LIMIT)
    doublings = np.rint(value * _LOG2_E)
    rest, series = value - doublings * _LN_2, np.float32(0)
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * from_bits((np.int32(doublings) + 127) << 23)


@inlined
def gated(value: np.float32, gate: np.float32) -> np.float32:
    """GLU; and SiLU, if a value is its own gate."""
    return value / (_ONE + exp(-gate))


@inlined
def layer_norm(values: Floats, norm: Floats, out: Floats) -> None:
    """`norm` is (2, width): weight and bias. `out` must not be `values`, or the loops run a value at a time."""
    width, mean, variance = norm.shape[1], np.float32(0), np.float32(0)
    for i in range(width):
        mean += values[i]
    mean /= np.float32(width)
    for i in range(width):
        variance += (values[i] - mean) * (values[i] - mean)
    scale = _ONE / np.sqrt(variance / np.float32(width) + _EPSILON)
    for i in range(width):
        out[i] = (values[i] - mean) * scale * norm[0, i] + norm[1, i]


@inlined
def _in_order(bits: np.int32) -> np.int32:
    """A float's bits as an integer that sorts as it does, and back. Only a maximum of integers becomes vector code."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@inlined
def to_int8(values: Floats, out: NDArray[np.int8], count: int) -> tuple[np.float32, np.int32]:
    """Round the first `count`; return what 1 stands for, and the integers' sum."""
    peak_bits = np.int32(0)
    for i in range(count):
        peak_bits = max(peak_bits, to_bits(abs(values[i])))
    step = max(from_bits(peak_bits), np.float32(1e-20)) / np.float32(127)
    inverse, total = _ONE / step, np.int32(0)
    for i in range(count):
        whole = np.int32(to_bits(values[i] * inverse + _ROUNDER) - _ROUNDER_BITS)
        out[i] = whole
        total = np.int32(total + whole)
    return step, total


@inlined
def exponentials(values: Floats, out: Floats) -> tuple[np.float32, np.float32]:
    """Set `out` to exp(values - their peak); return the peak and the sum."""
    highest, total = np.int32(-(2**31)), np.float32(0)
    for i in range(len(values)):
        highest = max(highest, _in_order(to_bits(values[i])))
    peak = from_bits(_in_order(highest))
    for i in range(len(values)):
        out[i] = exp(values[i] - peak)
        total += out[i]
    return peak, total
