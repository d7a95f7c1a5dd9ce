"""A whole recogniser: front end, Conformer, CTC head and attention decoder."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor, nn

from firstword.asr.models.attention import Chunking
from firstword.asr.models.conformer import BlockState, Conformer, EncoderState
from firstword.asr.models.decoder import Decoder
from firstword.asr.models.frontend import Filterbank, GlobalNorm, Subsampling
from firstword.runtime.networks import NetworkConfig


class Output(NamedTuple):
    """What a recogniser's forward pass gives: CTC log-probabilities, encoded frames and what they add to the state."""

    log_probs: Tensor
    """(B, T, C), float32."""
    encoded: Tensor
    """(B, T, width)"""
    added: list[BlockState]
    """For `EncoderState.after`."""


class Network(nn.Module):
    """Our own recogniser, student or teacher: front end, Conformer, CTC head and an optional attention decoder."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.filterbank = Filterbank()
        self.norm = GlobalNorm()
        self.subsampling = Subsampling(config.encoder.subsampling_channels, config.encoder.width)
        self.encoder = Conformer(config.encoder)
        self.head = nn.Linear(config.encoder.width, config.classes)
        self.decoder = Decoder(config) if config.decoder.blocks else None

    def features(self, samples: Tensor) -> Tensor:
        """(B, N) samples, margins included, to normalised features (B, 4T + 3, 80)."""
        return self.norm(self.filterbank(samples))

    def forward(
        self,
        features: Tensor,
        chunking: Chunking | None = None,
        lengths: Tensor | None = None,
        state: EncoderState | None = None,
    ) -> Output:
        """Run the encoder and the CTC head on normalised features. The other arguments are `Conformer.forward`'s."""
        frames = self.subsampling(features) * self.config.encoder.width**0.5
        encoded, added = self.encoder(frames, chunking, lengths, state)
        return Output(self.head(encoded).float().log_softmax(-1), encoded, added)
