"""Quantises weights: rounds them to whole numbers with scales."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.packed import GROUP, ZERO_POINT, WeightBits
from firstword.runtime.samples import Floats

TRANSDUCER_BITS: WeightBits = 8
"""Whatever the encoder's matrices have: the predictor's and the joint network's are few, and choose every token."""


def rounded_by_row(weight: Floats, bits: WeightBits = 8) -> tuple[NDArray[np.int8], Floats]:
    """Quantise a (rows, columns) matrix to signed whole numbers of so many bits, and a (rows, 1) scale."""
    scale = np.abs(weight).max(1, keepdims=True).clip(min=1e-12) / np.float32(2 ** (bits - 1) - 1)
    return np.rint(weight / scale).astype(np.int8), scale


def rounded_by_group(weight: Floats, bits: WeightBits) -> tuple[NDArray[np.uint8], Floats]:
    """An (outputs, inputs) matrix as a packed file has it: (outputs, groups, GROUP) bytes, and each group's scale."""
    groups = np.pad(weight, ((0, 0), (0, -weight.shape[1] % GROUP))).reshape(-1, GROUP)
    integers, scales = rounded_by_row(groups, bits)
    stored = integers.view(np.uint8) + np.uint8(ZERO_POINT)  # wraps round, as two's complement does
    return stored.reshape(len(weight), -1, GROUP), scales.reshape(len(weight), -1)
