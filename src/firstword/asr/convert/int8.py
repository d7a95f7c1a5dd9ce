"""Multiplies by a conversion's frozen matrices in int8, forwards and backwards, with the runtime's compiled product.

Those products are most of a training step on a CPU. The adapters beside them stay in floating point.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from firstword.asr.convert.adapters import FrozenLinear, layers_of
from firstword.export.rounding import in_whole_groups
from firstword.runtime.building.rounding import rounded_by_group
from firstword.runtime.engines.compiled.linear import CompiledLinear
from firstword.runtime.packed import WeightBits


class _Matrix:
    """An (outputs, inputs) matrix, rounded."""

    def __init__(self, weight: Tensor, bits: WeightBits) -> None:
        self._layer = CompiledLinear(*rounded_by_group(weight.detach().float().contiguous().numpy(), bits), bits)
        self._outputs = len(weight)

    def __call__(self, frames: Tensor) -> Tensor:
        rows = in_whole_groups(frames.detach().flatten(0, -2).float()).contiguous()
        out = torch.empty(len(rows), self._layer.outputs)
        self._layer.multiply(rows.numpy(), out.numpy(), torch.get_num_threads())
        return out[:, : self._outputs].unflatten(0, frames.shape[:-1]).detach()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, frames: Tensor, matrix: _Matrix, transposed: _Matrix) -> Tensor:
        context.transposed = transposed
        return matrix(frames)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradient), None, None


class Int8Linear(nn.Module):
    """A frozen linear layer in int8. Its gradient goes through the transposed matrix, which is rounded by itself."""

    bias: Tensor | None

    def __init__(self, matrices: tuple[_Matrix, _Matrix], bias: Tensor | None) -> None:
        super().__init__()
        self._matrices = matrices
        self.register_buffer("bias", bias if bias is not None and bias.any() else None, persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        out = _Product.apply(frames, *self._matrices)
        out = out if self.bias is None else out.add_(self.bias)
        return out.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else out


def multiply_in_int8(networks: list[nn.Module], block_bits: WeightBits) -> None:
    """Replace the frozen linear layers of networks that share their matrices. This frees the floating-point ones.

    The Conformer blocks' weights get `block_bits`, and the few others 8.
    """
    rounded: dict[int, tuple[_Matrix, _Matrix]] = {}
    for network in networks:
        in_blocks = set(network.get_submodule("encoder").modules())
        for parent, name, layer in layers_of(network):
            if isinstance(layer, nn.Linear | FrozenLinear) and not layer.weight.requires_grad:
                if (key := layer.weight.data_ptr()) not in rounded:
                    bits = block_bits if layer in in_blocks else 8
                    rounded[key] = _Matrix(layer.weight, bits), _Matrix(layer.weight.T, bits)
                setattr(parent, name, Int8Linear(rounded[key], getattr(layer, "bias", None)))
