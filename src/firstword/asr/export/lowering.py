"""Rewrites a recogniser's layers into forms that can run only one step, and that ONNX Runtime runs faster.

Apart from rounding, the arithmetic stays the same, and `parity` checks each export against the original network.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.asr.export.transducer import rounded_transducer
from firstword.asr.models.attention import Chunking, RelativePositions, lay_out
from firstword.asr.models.conformer import Convolution, FrozenBatchNorm, WindowTaps
from firstword.asr.models.frontend import HOP, WINDOW, Framing, Spectrum, Subsampling
from firstword.asr.models.network import Network
from firstword.asr.models.parakeet import EmphasisedSpectrum, SeparableSubsampling, StreamingParakeet
from firstword.depthwise import Depthwise
from firstword.export.rounding import GroupProduct, in_whole_groups
from firstword.runtime.packed import WeightBits

Recogniser = TypeVar("Recogniser", Network, StreamingParakeet)

MakeProduct = Callable[[Tensor, Tensor], nn.Module]
"""Makes a linear layer from its weight and bias."""


class MatMulLinear(nn.Module):
    """A linear layer whose weight is stored as MatMul takes it."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.matrix = nn.Parameter(weight.detach().T.contiguous())
        self.bias = nn.Parameter(bias.detach())

    def forward(self, frames: Tensor) -> Tensor:
        return frames @ self.matrix + self.bias


class PatchProduct(nn.Module):
    """An unpadded 2-D convolution as a product over its patches, which can be int8.

    With `grouped`, each row of a patch is padded to whole groups, as the compiled engine has it.
    """

    def __init__(self, convolution: nn.Conv2d, make_product: MakeProduct, grouped: bool = False) -> None:
        super().__init__()
        assert convolution.bias is not None
        self.kernel = convolution.kernel_size[0]
        self.stride = convolution.stride[0]
        self.grouped = grouped
        self.product = make_product(self._flat(convolution.weight.permute(0, 2, 3, 1).flatten(2)), convolution.bias)

    def forward(self, image: Tensor) -> Tensor:
        batch, channels, height, width = image.shape
        pixel_indices = torch.arange(height * width).view(height, width)
        patches = pixel_indices.unfold(0, self.kernel, self.stride).unfold(1, self.kernel, self.stride)
        rows, columns = patches.shape[:2]
        pixels = image.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, patches.flatten())
        pixels = self._flat(pixels.view(batch, rows * columns, self.kernel, self.kernel * channels))
        # The first stays float32, where a flat product takes its bias in the same node.
        mixed = self.product(pixels.flatten(0, 1) if channels == 1 else pixels)
        return mixed.view(batch, rows, columns, -1).permute(0, 3, 1, 2)

    def _flat(self, patch_rows: Tensor) -> Tensor:
        return (in_whole_groups(patch_rows) if self.grouped else patch_rows).flatten(-2)


class TapSum(nn.Module):
    """A depthwise convolution of one window as a weighted sum. A frozen batch norm after it is folded in."""

    def __init__(self, convolution: Convolution, window: int) -> None:
        super().__init__()
        layer = convolution.depthwise
        if isinstance(layer, WindowTaps):
            taps, bias = layer.weight.permute(2, 1, 0), layer.bias.data
        else:
            assert isinstance(layer, Depthwise) and layer.bias is not None
            taps = torch.stack([F.pad(layer.weight, (place, window - 1 - place)).T for place in range(window)])
            bias = layer.bias.expand(window, -1)
        if isinstance(convolution.norm, FrozenBatchNorm):
            taps, bias = taps * convolution.norm.weight, convolution.norm(bias)
        self.taps, self.bias = nn.Parameter(taps.contiguous()), nn.Parameter(bias.contiguous())

    def forward(self, frames: Tensor) -> Tensor:
        return (frames[:, None] * self.taps).sum(2) + self.bias


class ConstantPositions(nn.Module):
    """A constant in place of the projection of the positions, which are the same at every step."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(table)

    def forward(self, _: Tensor) -> Tensor:
        return self.table


class RunFraming(nn.Module):
    """`Framing` that copies samples in runs. ONNX Runtime's Gather would take them one by one."""

    def forward(self, samples: Tensor) -> Tensor:
        run = math.gcd(WINDOW, HOP)
        runs = samples[:, : samples.shape[1] // run * run].unflatten(1, (-1, run))
        run_indices = torch.arange(runs.shape[1]).unfold(0, WINDOW // run, HOP // run)
        return runs.index_select(1, run_indices.flatten()).view(samples.shape[0], len(run_indices), WINDOW)


class SpectrumProduct(nn.Module):
    """The spectrum as one float32 product, which is several times faster than ONNX Runtime's DFT."""

    def __init__(self, spectrum: Spectrum | EmphasisedSpectrum) -> None:
        super().__init__()
        self.basis = nn.Parameter(torch.cat(spectrum(torch.eye(spectrum.size, dtype=torch.float64)), 1).float())

    def forward(self, windows: Tensor) -> tuple[Tensor, ...]:
        return (windows @ self.basis).split(self.basis.shape[1] // 2, -1)


@torch.no_grad()
def lowered(network: Recogniser, chunking: Chunking, weight_bits: WeightBits | None = None) -> Recogniser:
    """A copy for single steps, in float32 unless it is given bits. It shares the weights that it does not replace."""
    network = copy.deepcopy(network, {id(parameter): parameter for parameter in network.parameters()}).eval()
    make_product: MakeProduct = partial(GroupProduct, bits=weight_bits) if weight_bits else MatMulLinear
    window = torch.zeros(1, chunking.window_frames, network.config.encoder.width)
    positions = lay_out(window, chunking, None, None).positions

    def rewritten(parent: nn.Module, layer: nn.Module) -> nn.Module:
        if isinstance(parent, RelativePositions):
            return ConstantPositions(layer(positions))
        if isinstance(layer, nn.Linear):
            return make_product(layer.weight, layer.bias)
        if isinstance(layer, Depthwise | WindowTaps):
            assert isinstance(parent, Convolution)
            return TapSum(parent, chunking.window_frames)
        if isinstance(layer, FrozenBatchNorm):  # its convolution, which comes first, has taken it in
            return nn.Identity()
        if isinstance(layer, nn.Conv2d):
            is_first = isinstance(parent, Subsampling) and layer is parent.first
            return (
                PatchProduct(layer, MatMulLinear) if is_first else PatchProduct(layer, make_product, bool(weight_bits))
            )
        if isinstance(layer, Spectrum | EmphasisedSpectrum):
            return SpectrumProduct(layer)
        return RunFraming() if isinstance(layer, Framing) else layer

    parts: list[nn.Module] = [network.filterbank, network.encoder]
    if isinstance(network, Network):  # a converted model's is a small share of the step, and stays in float32
        parts.append(network.subsampling)
    for parent in [network, *(module for part in parts for module in part.modules())]:
        for name, layer in parent.named_children():
            setattr(parent, name, rewritten(parent, layer))
    if isinstance(network, StreamingParakeet):
        network.subsampling = with_matmuls(network.subsampling)
        if weight_bits and network.transducer:
            network.transducer = rounded_transducer(network.transducer)
    return network


def with_matmuls(subsampling: SeparableSubsampling) -> SeparableSubsampling:
    """A copy whose matrices are as its graph will have them, so that the graph can point into the packed file."""
    rewritten = copy.deepcopy(subsampling)
    for name, layer in subsampling.named_modules():
        if isinstance(layer, nn.Linear):
            rewritten.set_submodule(name, MatMulLinear(layer.weight, layer.bias))
    return rewritten
