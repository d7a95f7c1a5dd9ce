"""Quantises weights: rounds them to whole numbers with scales."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.runtime.packed import GROUP, ZERO_POINT, WeightBits

_LARGE_PARAMETERS = 20_000_000  # from about here, a step waits for weights that no cache holds


def default_weight_bits(parameters: int) -> WeightBits:
    return 6 if parameters >= _LARGE_PARAMETERS else 8


def as_int8(weight: Tensor, bits: WeightBits = 8) -> tuple[Tensor, Tensor]:
    """Quantise a (rows, columns) matrix to signed whole numbers of so many bits, and a scale for each row."""
    scale = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
    return (weight / scale).round().to(torch.int8), scale


def in_whole_groups(rows: Tensor) -> Tensor:
    """Pad each row with zeros to a whole number of quantisation groups."""
    return F.pad(rows, (0, missing)) if (missing := -rows.shape[-1] % GROUP) else rows


def rounded_by_group(weight: Tensor, bits: WeightBits) -> tuple[Tensor, Tensor]:
    """An (outputs, inputs) matrix as a packed file has it: (outputs, groups, GROUP) bytes, and each group's scale."""
    groups = in_whole_groups(weight).contiguous().unflatten(1, (-1, GROUP))
    integers, scales = as_int8(groups.flatten(0, 1), bits)
    return (integers.short() + ZERO_POINT).to(torch.uint8).view(groups.shape), scales.view(groups.shape[:2])


class GroupProduct(nn.Module):
    """A recogniser's linear layer in int8, as ONNX Runtime's MatMulNBits. It can only be traced.

    Every 128 weights of an output, and every 128 inputs of one frame, have a scale of their own. That holds Parakeet's
    outliers, which a single scale cannot; it needs no calibration audio; and no stream depends on its batch.
    """

    integers: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, bits: WeightBits) -> None:
        super().__init__()
        integers, scales = rounded_by_group(weight, bits)
        self.register_buffer("integers", integers)
        self.register_buffer("scales", scales)
        self.bias = nn.Parameter(bias)
        self._sizes = {"K": weight.shape[1], "N": len(weight)}

    def forward(self, frames: Tensor) -> Tensor:
        inputs: Any = frames, self.integers, self.scales, None, None, self.bias
        return torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            inputs,
            {**self._sizes, "bits": 8, "block_size": GROUP, "accuracy_level": 4},
            dtype=frames.dtype,
            shape=(*frames.shape[:-1], self._sizes["N"]),
            version=1,
        )
