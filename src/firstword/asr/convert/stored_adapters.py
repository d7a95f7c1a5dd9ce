"""What a conversion trained, as one small file: with the base weights, it gives the whole network."""

from __future__ import annotations

import copy
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from firstword.asr.convert.adapters import LowRank, Unmerged, adapt, merge
from firstword.asr.models.attention import Chunking
from firstword.asr.models.parakeet import OfflineParakeet, StreamingParakeet
from firstword.export.rounding import as_int8
from firstword.runtime.errors import FirstwordError, first_line

_FORMAT = {"format_version": "2"}
"""It covers the units in adapters.py, which give the numbers meaning. Format 1 lacks the running norm's constants."""
_SCALE = ".scale"
_SHORTEST_ROW = 256  # shorter rows share one scale


def save_adapters(student: nn.Module, path: Path) -> None:
    """Write the trained tensors as int8, with a scale for each row, and the normalisation's statistics as they are."""
    tensors = dict(student.state_dict())
    for name, parameter in student.named_parameters():
        rows = len(parameter) if parameter[0].numel() >= _SHORTEST_ROW else 1
        integers, tensors[name + _SCALE] = as_int8(parameter.detach().reshape(rows, -1))
        tensors[name] = integers.view(parameter.shape)
    path.write_bytes(safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()}, _FORMAT))


def read_adapters(path: Path) -> dict[str, Tensor]:
    """Read what `save_adapters` wrote, as the state dict of an adapted network."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            stored = file.metadata()
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except (OSError, safetensors.SafetensorError) as error:
        raise FirstwordError(f"{path}: missing or damaged ({first_line(error)})") from error
    if stored not in (_FORMAT, {"format_version": "1"}):
        raise FirstwordError(f"{path}: not adapters that this firstword reads; they may be from a later one")
    for name in [name.removesuffix(_SCALE) for name in tensors if name.endswith(_SCALE)]:
        scale = tensors.pop(name + _SCALE)
        tensors[name] = (tensors[name].view(len(scale), -1) * scale).view(tensors[name].shape)
    return tensors


@torch.no_grad()
def converted_network(
    offline: OfflineParakeet, chunking: Chunking, rank: int | None, state: dict[str, Tensor]
) -> StreamingParakeet:
    """A plain network with the changes merged in.

    Low-rank changes are merged into the matrices that it shares with `offline`, whose layers then take them out again.
    """
    network = StreamingParakeet.of(offline, chunking)
    offline.subsampling, offline.transducer = copy.deepcopy((offline.subsampling, offline.transducer))  # they are small
    adapt(network, rank)
    network.load_state_dict(state, assign=True)
    adapters = {name: layer for name, layer in network.named_modules() if isinstance(layer, LowRank)}
    merge(network)
    for name, adapter in adapters.items():
        if name.startswith(("encoder.", "head")):
            offline.set_submodule(
                name, Unmerged(network.get_submodule(name), adapter, offline.get_parameter(f"{name}.bias"))
            )
    return network.eval()
