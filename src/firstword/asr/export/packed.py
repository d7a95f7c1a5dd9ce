"""The tensors of a recogniser's file of packed weights."""

from __future__ import annotations

import torch
from torch import Tensor

from firstword.asr.models.network import Network
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.runtime.packed import HEAD, FrontName, TensorPart

_ONLY_GRAPHS_READ = "subsampling.", "transducer."


def packed_tensors(step: Network | StreamingParakeet) -> dict[str, Tensor]:
    """The tensors to pack, by their stored names, of a network that was lowered to int8."""
    tensors = step.encoder.state_dict(prefix="encoder.") | step.head.state_dict(prefix=f"{HEAD}.")
    if isinstance(step, Network):
        return tensors | _front_tensors(step)
    return tensors | {name: each for name, each in step.state_dict().items() if name.startswith(_ONLY_GRAPHS_READ)}


def _front_tensors(network: Network) -> dict[str, Tensor]:
    """A new student's front end, as `runtime.engines.compiled.filterbank.Front` describes it."""
    layers = network.subsampling
    first = layers.get_submodule("first.product").state_dict()
    tensors: dict[str, Tensor] = {
        FrontName.MEL_WEIGHTS: network.filterbank.mel_weights,
        FrontName.NORM: torch.stack([network.norm.mean, network.norm.scale]),
        FrontName.FIRST: torch.cat([first["matrix"], first["bias"][None]]),
        **layers.get_submodule("second.product").state_dict(prefix=f"{FrontName.SECOND}."),
        **layers.project.state_dict(prefix=f"{FrontName.PROJECT}."),
    }
    for name in f"{FrontName.PROJECT}.{TensorPart.SCALES}", f"{FrontName.PROJECT}.{TensorPart.BIAS}":
        tensors[name] = tensors[name] * network.config.encoder.width**0.5  # the gain that `Network.forward` applies
    return tensors
