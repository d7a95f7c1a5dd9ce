"""The depthwise convolution that recognisers and keyword students share."""

from __future__ import annotations

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Depthwise(nn.Module):
    """An unpadded convolution of each channel over time: (B, T + kernel - 1, width) to (B, T, width)."""

    def __init__(self, width: int, kernel: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(width, kernel).uniform_(-1, 1) / kernel**0.5)
        self.bias = nn.Parameter(torch.zeros(width)) if bias else None

    def forward(self, frames: Tensor) -> Tensor:
        image = frames[:, None].permute(0, 3, 1, 2)  # as a channels-last image it needs no copy
        width = len(self.weight)
        # In bfloat16, PyTorch 2.13's CPU kernel compiler loops for ever on a long kernel at some of these widths.
        in_float32 = frames.is_cpu and (width < 64 or width % 32 != 0)
        with torch.autocast("cpu", enabled=False) if in_float32 else nullcontext():
            image = F.conv2d(
                image.float() if in_float32 else image, self.weight[:, None, None], self.bias, groups=width
            )
        return image.permute(0, 2, 3, 1)[:, 0]
