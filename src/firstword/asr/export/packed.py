"""The tensors of a recogniser's file of packed weights."""

from __future__ import annotations

import torch
from torch import Tensor

from firstword.asr.models.network import Network
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.runtime.packed import HEAD, FrontName, Part


def packed_tensors(step: Network | StreamingParakeet) -> dict[str, Tensor]:
    """Of a network that was lowered to int8."""
    tensors = step.encoder.state_dict(prefix="encoder.") | step.head.state_dict(prefix=f"{HEAD}.")
    return tensors | _front_tensors(step) if isinstance(step, Network) else tensors


def _front_tensors(step: Network) -> dict[str, Tensor]:
    """As `runtime.compiled.filterbank.Front` describes them."""
    layers = step.subsampling
    first = layers.get_submodule("first.product").state_dict()
    tensors: dict[str, Tensor] = {
        FrontName.MEL_WEIGHTS: step.filterbank.mel_weights,
        FrontName.NORM: torch.stack([step.norm.mean, step.norm.scale]),
        FrontName.FIRST: torch.cat([first["matrix"], first["bias"][None]]),
        **layers.get_submodule("second.product").state_dict(prefix=f"{FrontName.SECOND}."),
        **layers.project.state_dict(prefix=f"{FrontName.PROJECT}."),
    }
    for name in f"{FrontName.PROJECT}.{Part.SCALES}", f"{FrontName.PROJECT}.{Part.BIAS}":
        tensors[name] = tensors[name] * step.config.encoder.width**0.5  # the gain that `Network.forward` applies
    return tensors
