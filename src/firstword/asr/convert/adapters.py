"""Trainable changes to a frozen network: low-rank for its matrices, whole for everything else.

Each change is in units of the weights that it changes. Parakeet's differ in size by a thousand times, and so one
learning rate serves them all.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize

from firstword.asr.models.conformer import WindowTaps
from firstword.asr.models.transducer import Predictor

_DOWN_INIT_STD = 0.5
_PACE, _TAP_PACE = 0.3, 1.0


class FrozenLinear(nn.Module):
    """The product with a matrix that is neither trained nor saved."""

    weight: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.detach(), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows, self.weight)


class LowRank(nn.Module):
    """A linear layer with a low-rank adapter (LoRA): a frozen matrix plus `(up * unit).T @ down`."""

    unit: Tensor

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = FrozenLinear(linear.weight)
        self.register_buffer("unit", _row_rms(linear.weight).T / rank**0.5, persistent=False)
        self.down = nn.Parameter(torch.randn(rank, linear.in_features) * _DOWN_INIT_STD)
        self.up = nn.Parameter(torch.zeros(rank, linear.out_features))
        self.bias = linear.bias

    def forward(self, frames: Tensor) -> Tensor:
        rows = frames.flatten(0, -2)
        out = self.frozen(rows).add_(self.bias)
        out = out.addmm_(F.linear(rows, self.down), (self.up * self.unit).to(out.dtype))
        return out.unflatten(0, frames.shape[:-1])

    def merged(self) -> nn.Linear:
        """A plain linear layer with the adapter folded in.

        It writes over the frozen matrix, so that no second copy of a large model is needed.
        """
        return _linear(self.frozen.weight.addmm_((self.up * self.unit).T, self.down), self.bias)


class Unmerged(nn.Module):
    """A linear layer as it was, from the same layer with its adapter merged in: a low-rank product takes that out."""

    def __init__(self, merged: nn.Module, adapter: LowRank, bias: Tensor) -> None:
        super().__init__()
        self.shared = merged
        self.down = _linear(adapter.down, torch.zeros(len(adapter.down)))
        self.up = _linear(-(adapter.up * adapter.unit).T, bias - merged.get_parameter("bias"))

    def forward(self, frames: Tensor) -> Tensor:
        return self.shared(frames) + self.up(self.down(frames))


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight), device="meta")
    linear.weight, linear.bias = nn.Parameter(weight, False), nn.Parameter(bias, False)
    return linear


class _Change(nn.Module):
    """A parametrisation that trains a change to the frozen `base`, in multiples of `unit`, starting from zeros."""

    base: Tensor
    unit: Tensor

    def __init__(self, base: Tensor, unit: Tensor) -> None:
        super().__init__()
        self.register_buffer("base", base, persistent=False)
        self.register_buffer("unit", unit, persistent=False)

    def forward(self, change: Tensor) -> Tensor:
        return torch.addcmul(self.base, change, self.unit)

    def right_inverse(self, value: Tensor) -> Tensor:
        return torch.zeros_like(value)


def adapt(network: nn.Module, rank: int | None) -> None:
    """Make the changes the network's only parameters. With no `rank`, matrices change whole too."""
    predictors = [layer for layer in network.modules() if isinstance(layer, Predictor)]
    of_text = {layer for predictor in predictors for layer in predictor.modules()}  # they hear no audio
    for parent, child_name, layer in layers_of(network):
        weights = {name: parameter.detach() for name, parameter in layer.named_parameters(recurse=False)}
        # The position table stays as it is. So do the subsampling's kernels, whose gradients are slow.
        stays = isinstance(layer, nn.Conv2d) or (isinstance(layer, nn.Linear) and layer.bias is None)
        if layer in of_text or (rank and stays):
            for name, base in weights.items():
                delattr(layer, name)
                layer.register_buffer(name, base, persistent=False)
            continue
        if rank and isinstance(layer, nn.Linear):
            layer = LowRank(layer, rank)
            weights = {"bias": weights["bias"]}
            setattr(parent, child_name, layer)
        for name, base in weights.items():
            setattr(layer, name, nn.Parameter(base.float().clone()))
            parametrize.register_parametrization(layer, name, _Change(base, _unit(layer, name, base)), unsafe=True)


@torch.no_grad()
def merge(network: nn.Module) -> None:
    """Fold the changes into the weights, which leaves a plain network."""
    for _, _, layer in layers_of(network):
        for name in list(getattr(layer, "parametrizations", {})):
            parametrize.remove_parametrizations(layer, name)
    for parent, name, layer in layers_of(network):
        if isinstance(layer, LowRank):
            setattr(parent, name, layer.merged())
    network.requires_grad_(False)


def layers_of(network: nn.Module) -> list[tuple[nn.Module, str, nn.Module]]:
    """Every layer, after its parent and its name there."""
    return [(parent, name, layer) for parent in network.modules() for name, layer in parent.named_children()]


def _unit(layer: nn.Module, name: str, base: Tensor) -> Tensor:
    if isinstance(layer, WindowTaps):  # they have lost half of their inputs, and have the furthest to go
        return _TAP_PACE * (_row_rms(base) if name == "weight" else torch.ones(()))
    return _PACE * (_row_rms(base) if base.ndim > 1 else base.abs() / 2 + _row_rms(base[None])[0] / 2)


def _row_rms(weight: Tensor) -> Tensor:
    """The root mean square of each row."""
    sizes = torch.linalg.vector_norm(
        weight.detach(), dim=list(range(1, weight.ndim)), keepdim=True, dtype=torch.float32
    )
    return sizes / weight[0].numel() ** 0.5
