"""Chooses the number type that is faster on a device."""

from __future__ import annotations

import time
from functools import cache

import torch

_WORTHWHILE_SPEED_UP = 1.5


def use_bfloat16(precision: str, device_type: str) -> bool:
    """Whether to compute in bfloat16, by a recipe's `train.precision`; "auto" takes the faster type."""
    return bfloat16_is_faster(device_type) if precision == "auto" else precision == "bfloat16"


@cache
def bfloat16_is_faster(device_type: str) -> bool:
    """Whether bfloat16 is worth using on this kind of device.

    Measured on a CPU, where bfloat16 products run several times faster or slower, by its instructions.
    """
    if device_type != "cpu":
        return device_type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return _product_seconds(torch.float32) > _WORTHWHILE_SPEED_UP * _product_seconds(torch.bfloat16)


def _product_seconds(dtype: torch.dtype) -> float:
    matrix = torch.ones(512, 512, dtype=dtype)
    times = []
    for _ in range(10):
        start = time.perf_counter()
        torch.mm(matrix, matrix)
        times.append(time.perf_counter() - start)
    return min(times)
