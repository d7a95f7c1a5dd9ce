"""Quantises PyTorch's weights for an export."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.runtime.building.rounding import rounded_by_group, rounded_by_row
from firstword.runtime.packed import GROUP, WeightBits

_LARGE_PARAMETERS = 20_000_000  # from about here, a step waits for weights that no cache holds


def default_weight_bits(parameters: int) -> WeightBits:
    return 6 if parameters >= _LARGE_PARAMETERS else 8


def as_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    """As `rounded_by_row`."""
    integers, scale = rounded_by_row(weight.detach().numpy())
    return torch.from_numpy(integers), torch.from_numpy(scale)


def in_whole_groups(rows: Tensor) -> Tensor:
    """Pad each row with zeros to a whole number of quantisation groups."""
    return F.pad(rows, (0, missing)) if (missing := -rows.shape[-1] % GROUP) else rows


class GroupProduct(nn.Module):
    """A recogniser's linear layer in int8, as ONNX Runtime's MatMulNBits. It can only be traced.

    Every 128 weights of an output, and every 128 inputs of one frame, have a scale of their own. That holds Parakeet's
    outliers, which a single scale cannot; it needs no calibration audio; and no stream depends on its batch.
    """

    integers: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, bits: WeightBits) -> None:
        super().__init__()
        integers, scales = map(torch.from_numpy, rounded_by_group(weight.detach().numpy(), bits))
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
