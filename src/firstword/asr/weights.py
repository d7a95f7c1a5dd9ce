"""Loads a recogniser's network from its weights file."""

from __future__ import annotations

from pathlib import Path

from firstword.asr.models.network import Network
from firstword.runtime.networks import NetworkConfig
from firstword.training.weights import load_weights


def load_network(config: NetworkConfig, weights: Path) -> Network:
    network = Network(config)
    load_weights(network, weights)
    return network.eval()
