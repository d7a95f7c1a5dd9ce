"""A network in the int8 form that the compiled engine reads.

Every 128 weights of a column, and every 128 inputs of one frame, have a scale of their own. That holds Parakeet's
outliers, which a single scale cannot; it needs no calibration audio; and no stream depends on its batch. It is also
the form of ONNX Runtime's MatMulNBits.
"""

from __future__ import annotations

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.export.builder import as_int8
from firstword.export.lowering import SpectrumProduct
from firstword.models.attention import Chunking, RelativePositions, lay_out
from firstword.models.conformer import Conformer, Convolution, Depthwise, FrozenBatchNorm, WindowTaps
from firstword.models.network import Network

_GROUP = 128


def _in_whole_groups(weight: Tensor) -> Tensor:
    return F.pad(weight, (0, -weight.shape[-1] % _GROUP))


class GroupProduct(nn.Module):
    """A linear layer as MatMulNBits. It can only be traced."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        groups = _in_whole_groups(weight).unflatten(1, (-1, _GROUP))
        integers, scales = as_int8(groups.flatten(0, 1))
        self.register_buffer("integers", (integers.short() + 128).to(torch.uint8).view(groups.shape))
        self.register_buffer("scales", scales.view(groups.shape[:2]))
        self.bias, self._sizes = nn.Parameter(bias), {"K": weight.shape[1], "N": len(weight)}

    def forward(self, frames: Tensor) -> Tensor:
        inputs: Any = frames, self.integers, self.scales, None, None, self.bias
        return torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            inputs,
            {**self._sizes, "bits": 8, "block_size": _GROUP, "accuracy_level": 4},
            dtype=frames.dtype,
            shape=(*frames.shape[:-1], self._sizes["N"]),
            version=1,
        )


class _TapSum(nn.Module):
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


class _Table(nn.Module):
    """The projected positions, which are the same at every step."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(table)

    def forward(self, _: Tensor) -> Tensor:
        return self.table


@torch.no_grad()
def for_one_window(encoder: Conformer, head: nn.Linear, chunking: Chunking, int8: bool = True) -> nn.ModuleDict:
    """`encoder` and `head`, able to run single steps only. They share the weights that they do not replace."""
    parts = nn.ModuleDict({"encoder": encoder, "head": head})
    parts = copy.deepcopy(parts, {id(parameter): parameter for parameter in parts.parameters()})
    positions = lay_out(torch.zeros(1, chunking.window_frames, encoder.config.width), chunking, None, None).positions
    for parent in list(parts.modules()):
        for name, layer in parent.named_children():
            if isinstance(parent, RelativePositions):
                setattr(parent, name, _Table(layer(positions)))
            elif isinstance(layer, nn.Linear) and int8:
                setattr(parent, name, GroupProduct(layer.weight, layer.bias))
        if isinstance(parent, Convolution):
            parent.depthwise = _TapSum(parent, chunking.window_frames)
            if isinstance(parent.norm, FrozenBatchNorm):
                parent.norm = nn.Identity()
    return parts


@torch.no_grad()
def packed_student(network: Network, chunking: Chunking) -> nn.ModuleDict:
    """With its front end, as `runtime.compiled.filterbank.Front` describes it."""
    first, second, project = network.subsampling.first, network.subsampling.second, network.subsampling.project
    assert first.bias is not None and second.bias is not None
    front, gain = nn.Module(), network.config.encoder.width**0.5
    front.register_buffer("basis", SpectrumProduct(network.filterbank.spectrum).basis.data)
    front.register_buffer("mel_weights", network.filterbank.mel_weights)
    front.register_buffer("norm", torch.stack([network.norm.mean, network.norm.scale]))
    front.register_buffer("first", torch.cat([first.weight.flatten(1).T, first.bias[None]]))
    front.second = GroupProduct(_in_whole_groups(second.weight.permute(0, 2, 3, 1).flatten(2)).flatten(1), second.bias)
    front.project = GroupProduct(project.weight * gain, project.bias * gain)
    return nn.ModuleDict({"front": front, **for_one_window(network.encoder, network.head, chunking)})
