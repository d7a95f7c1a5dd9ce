"""A network's weights on disk, as safetensors, which runs no code."""

from __future__ import annotations

from pathlib import Path

import safetensors.torch

from firstword.models.config import NetworkConfig
from firstword.models.network import Network
from firstword.runtime.errors import FirstwordError, first_line


def save_network(network: Network, weights: Path) -> None:
    weights.write_bytes(safetensors.torch.save(network.state_dict()))  # save_file makes it readable by its owner only


def load_network(config: NetworkConfig, weights: Path) -> Network:
    network = Network(config)
    try:
        network.load_state_dict(safetensors.torch.load_file(weights))
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise FirstwordError(f"{weights}: missing or damaged ({first_line(error)})") from error
    return network.eval()
