"""Trainable changes to a frozen network: low-rank for its matrices, whole for everything else.

`runtime.building.adapted` gives the units that they are in.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize

from firstword.asr.models.transducer import Predictor
from firstword.runtime.building.adapted import change_unit, low_rank_unit

_DOWN_INIT_STD = 0.5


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
        unit = low_rank_unit(linear.weight.detach().float().cpu().numpy(), rank)
        self.register_buffer("unit", torch.from_numpy(unit), persistent=False)
        self.down = nn.Parameter(torch.randn(rank, linear.in_features) * _DOWN_INIT_STD)
        self.up = nn.Parameter(torch.zeros(rank, linear.out_features))
        self.bias = linear.bias

    def forward(self, frames: Tensor) -> Tensor:
        rows = frames.flatten(0, -2)
        out = self.frozen(rows).add_(self.bias)
        out = out.addmm_(F.linear(rows, self.down), (self.up * self.unit).to(out.dtype))
        return out.unflatten(0, frames.shape[:-1])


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
    paths = {layer: path for path, layer in network.named_modules()}
    for parent, child_name, layer in layers_of(network):
        path = paths[layer]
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
            unit = torch.from_numpy(change_unit(f"{path}.{name}", base.float().cpu().numpy()))
            parametrize.register_parametrization(layer, name, _Change(base, unit), unsafe=True)


def layers_of(network: nn.Module) -> list[tuple[nn.Module, str, nn.Module]]:
    """Every layer, after its parent and its name there."""
    return [(parent, name, layer) for parent in network.modules() for name, layer in parent.named_children()]
