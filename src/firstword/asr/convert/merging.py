"""Merges a conversion's adapters into the offline network's weights, which gives the plain networks to export."""

from __future__ import annotations

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from firstword.asr.models.attention import Chunking
from firstword.asr.models.parakeet import OfflineParakeet, StreamingParakeet
from firstword.runtime.building.adapted import AdaptedWeights, LazyTensors
from firstword.runtime.samples import Floats


class Unmerged(nn.Module):
    """A linear layer as it was, from the same layer with its adapter merged in: a low-rank product takes that out."""

    def __init__(self, merged: nn.Module, correction: LazyTensors) -> None:
        super().__init__()
        self.shared = merged
        self.down, self.up = (
            _linear(correction[f"{name}.weight"](), correction[f"{name}.bias"]()) for name in ("down", "up")
        )

    def forward(self, frames: Tensor) -> Tensor:
        return self.shared(frames) + self.up(self.down(frames))


def _linear(weight: Floats, bias: Floats) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight), device="meta")
    linear.weight, linear.bias = (nn.Parameter(torch.from_numpy(each), False) for each in (weight, bias))
    return linear


def arrays_of(network: nn.Module) -> dict[str, Floats]:
    """A network's state dict in NumPy. On a CPU, it shares the network's memory."""
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def converted_network(
    offline: OfflineParakeet, chunking: Chunking, adapters: Mapping[str, Floats]
) -> StreamingParakeet:
    """A plain streaming network with the adapters merged in.

    The large matrices are written over, so that no second copy of the model is needed. `offline` shares them, and its
    layers then take the adapters out again.
    """
    network, base = StreamingParakeet.of(offline, chunking), arrays_of(offline)
    offline.subsampling, offline.transducer = copy.deepcopy((offline.subsampling, offline.transducer))  # they are small
    weights = AdaptedWeights({name: array.view for name, array in base.items()}, adapters, chunking.window_frames)
    merged = {}
    for layer in weights.shared_layers:
        offline.set_submodule(layer, Unmerged(network.get_submodule(layer), weights.correction(layer)))
        matrix = merged[f"{layer}.weight"] = base[f"{layer}.weight"]
        matrix[:] = weights.streaming[f"{layer}.weight"]()
    names = network.state_dict().keys() & weights.streaming.keys()
    merged |= {name: weights.streaming[name]() for name in names - merged.keys()}
    network.load_state_dict({name: torch.from_numpy(array) for name, array in merged.items()}, assign=True)
    return network.requires_grad_(False).eval()
