"""A network's weights on disk, as safetensors, which runs no code."""

from __future__ import annotations

from pathlib import Path

import safetensors.torch
from torch import nn

from firstword.runtime.errors import FirstwordError, first_line


def save_network(network: nn.Module, weights: Path) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    weights.write_bytes(safetensors.torch.save(tensors))  # save_file makes it readable by its owner only


def load_weights(network: nn.Module, weights: Path) -> None:
    try:
        network.load_state_dict(safetensors.torch.load_file(weights))
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise FirstwordError(f"{weights}: missing or damaged ({first_line(error)})") from error
